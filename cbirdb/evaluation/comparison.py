"""Choosing among metrics by their precision on cases that they were not trained on."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cbirdb.arrays import Array
from cbirdb.evaluation.ranking import Ranker, Ranking, feature_vectors
from cbirdb.evaluation.scores import SHOWN, class_mean, find_hits, precision_at
from cbirdb.learning.calibration import Calibration, nearest_by_class, own_scores
from cbirdb.learning.examples import Examples, Trained
from cbirdb.learning.recipes import Recipe
from cbirdb.metric import Metric
from cbirdb.progress import Progress, silent

FIXED, BEST = "fixed", "best"  # recipes that take a metric as it is, and the winner of a comparison
FOLDS = 4
MOST_IMAGES, MOST_QUERIES = 8000, 500  # in all, and in each fold
# A candidate this far behind after any fold cannot win, so a choice need not go on measuring it.
OUT_OF_REACH = 0.08
ENOUGH_QUERIES = 300  # for the figure and the calibration of such a candidate


class Answers(NamedTuple):
    """A row for each query."""

    labels: Array
    precision: Array
    nearest: Array  # this and the rest as calibration takes them
    scores: Array
    cases: Array

    def class_mean(self) -> float:
        return float(class_mean(self.precision, self.labels))


@dataclass(frozen=True)
class Standing:
    precision: float  # at 10, as a mean over classes
    per_image: float
    queries: int
    calibration: Calibration


def fixed(metric: Metric) -> Recipe:
    return Recipe(FIXED, {"metric": asdict(metric)})


def best_of(candidates: Mapping[str, Recipe]) -> Recipe:
    return Recipe(BEST, {name: asdict(recipe) for name, recipe in candidates.items()})


def follow(recipe: Recipe, examples: Examples, name: str, progress: Progress = silent) -> Trained:
    """As `Recipe.fit`. The best of several is chosen from these examples alone, as `train` chooses it."""
    if recipe.method == FIXED:
        return Trained(Metric.from_plain(recipe.options["metric"]))
    if recipe.method != BEST:
        return recipe.fit(examples, name, progress)
    candidates = {candidate: Recipe(**plain) for candidate, plain in recipe.options.items()}
    winner, standings = compare(candidates, examples, progress, losers_too=False)
    trained = follow(candidates[winner], examples, name, progress)
    calibration = asdict(standings[winner].calibration) if standings else None
    return replace(trained, notes={**trained.notes, "winner": winner, "calibration": calibration})


def compare(
    candidates: Mapping[str, Recipe], examples: Examples, progress: Progress, losers_too: bool = True
) -> tuple[str, dict[str, Standing]]:
    """The winner, and how each did. A tie goes to the earlier. With one case, nothing can be measured.

    With `losers_too`, a candidate that falls out of reach is measured on until it can be calibrated.
    """
    examples = _at_most(examples, MOST_IMAGES).in_memory()
    folds = [held for held in examples.folds(FOLDS) if held.any() and not held.all()]
    answers: dict[str, list[Answers]] = {name: [] for name in candidates}
    in_reach, unasked, asked = list(candidates), examples.labels.any(axis=0), 0
    for number, held in enumerate(folds):
        gallery, queries = examples.take(~held), _at_most(examples.take(held), MOST_QUERIES)
        everyone = losers_too and (asked < ENOUGH_QUERIES or unasked.any())
        asked, unasked = asked + len(queries), unasked & ~queries.labels.any(axis=0)
        for place, name in enumerate(candidates):
            progress("comparing", number * len(candidates) + place, len(folds) * len(candidates))
            if everyone or name in in_reach:
                answers[name].append(answer(follow(candidates[name], gallery, name), queries, gallery))
        so_far = {name: _joined(answers[name]).class_mean() for name in in_reach}
        in_reach = sorted(in_reach, key=lambda name: (-so_far[name], list(candidates).index(name)))
        in_reach = [name for name in in_reach if so_far[name] >= so_far[in_reach[0]] - OUT_OF_REACH]
    progress("comparing", 1, 1)
    measured = (name for name in candidates if answers[name])
    return in_reach[0], {name: _standing(_joined(answers[name]), examples.classes) for name in measured}


def answer(trained: Trained, queries: Examples, gallery: Examples) -> Answers:
    ranker = Ranker(trained, queries, gallery)
    scores = own_scores(trained.metric, partial(feature_vectors, trained, queries), queries.labels.shape)

    def block_answers(ranking: Ranking) -> Answers:
        block, [found] = ranking.block, ranker.reranked(ranking, SHOWN)
        labels = queries.labels[block]
        precision = precision_at(find_hits(labels, gallery.labels, found), found, SHOWN)
        nearest = nearest_by_class(ranking.distances, gallery.labels)
        return Answers(labels, precision, nearest, scores[block], queries.cases[block])

    return _joined(list(ranker.each_block(block_answers, exact=SHOWN)))


def _joined(parts: list[Answers]) -> Answers:
    return Answers(*map(np.concatenate, zip(*parts, strict=True)))


def _standing(answers: Answers, classes: tuple[str, ...]) -> Standing:
    calibration = Calibration.fit(answers.nearest, answers.scores, answers.labels, answers.cases, classes)
    return Standing(answers.class_mean(), float(answers.precision.mean()), len(answers.labels), calibration)


def _at_most(examples: Examples, count: int) -> Examples:
    """A uniform sample, since the shares must keep the classes' true proportions."""
    return examples.take(np.sort(np.random.default_rng(0).permutation(len(examples))[:count]))
