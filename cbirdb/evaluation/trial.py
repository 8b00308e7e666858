"""One metric put to the test: what each query found and scored."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.evaluation.ranking import NOTHING, Ranker, Ranking, feature_vectors, in_classes
from cbirdb.evaluation.scores import SCOPES, SHOWN, Scores, find_hits, precision_at, score
from cbirdb.learning.examples import Examples, Trained

SHORTLISTS = (10, 20, 50, 100, 200, 500, 1000)


class Answers(NamedTuple):
    """A row for each query."""

    scores: Scores
    found: Ids  # the cbir_ids of the first SHOWN results, or NOTHING
    by_shortlist: Array  # precision at SHOWN for each K tried

    @classmethod
    def joined(cls, parts: Sequence["Answers"]) -> "Answers":
        scores, found, by_shortlist = zip(*parts, strict=True)
        whole = Scores(*map(np.concatenate, zip(*scores, strict=True)))
        return cls(whole, np.concatenate(found), np.concatenate(by_shortlist))


class Scatter(NamedTuple):
    """The first two values that a node selected, for the images that it has to tell apart."""

    classes: tuple[str, ...]  # of its branch; none at the root
    names: Sequence[str]
    points: Array
    labels: Array


def answer(
    trained: Trained, queries: Examples, gallery: Examples, labels: Array, shortlists: Sequence[int]
) -> Iterator[Answers]:
    """Block by block. The gallery's own labels vote. `labels`, in the queries' classes, decide the hits."""
    ranker = Ranker(trained, queries, gallery)

    def answer_block(ranking: Ranking) -> Answers:
        asked, [found] = queries.labels[ranking.block], ranker.reranked(ranking)
        tops = ranker.reranked(ranking, SHOWN, shortlists)
        swept = [precision_at(find_hits(asked, labels, top), top, SHOWN) for top in tops]
        first, shown = np.full((len(found), SHOWN), NOTHING), found[:, :SHOWN]
        first[:, : shown.shape[1]] = np.where(shown == NOTHING, NOTHING, gallery.ids[shown])
        scores = score(find_hits(asked, labels, found), found)
        return Answers(scores, first, np.reshape(swept, (len(swept), len(found))).T)

    return ranker.each_block(answer_block, exact=max(*SCOPES, *shortlists))


def scatters(trained: Trained, queries: Examples) -> Iterator[Scatter]:
    classes_of = {
        term.feature: branch.classes
        for node in trained.metric.nodes()
        for branch in node.branches
        for term in branch.metric.terms
    }
    for node in trained.notes.get("nodes", ()):
        if len(node["values"]) < 2:
            continue
        at_root = any(term.feature == node["feature"] for term in trained.metric.terms)
        classes = () if at_root else classes_of.get(node["feature"], ())
        rows = in_classes(queries, classes)
        if not rows.any():  # the root, or a metric that learned from another column
            rows = np.ones(len(queries), bool)
        points = feature_vectors(trained, queries, node["feature"])[rows, :2]
        yield Scatter(classes, node["values"][:2], points, queries.labels[rows])
