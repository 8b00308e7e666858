"""Measuring a collection's metrics, by default on cases that nothing was learned from."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
import pyarrow as pa

from cbirdb.arrays import Array, Ids
from cbirdb.errors import CbirError
from cbirdb.evaluation.comparison import follow
from cbirdb.evaluation.findings import Findings, Outcome, confusion, extremes
from cbirdb.evaluation.ranking import NOTHING
from cbirdb.evaluation.scores import HEADLINE, SHOWN
from cbirdb.evaluation.splits import PAPER, UNSEEN, Split, check_protocol, make_splits, sampled
from cbirdb.evaluation.trial import SHORTLISTS, Answers, Scatter, answer, scatters
from cbirdb.learning.blas import single_threaded_blas
from cbirdb.learning.examples import Examples, Trained
from cbirdb.metadata.examples import load_examples
from cbirdb.metadata.table import find_column
from cbirdb.output.sheet import Block, Card
from cbirdb.progress import Progress, silent
from cbirdb.sqltext import identifier
from cbirdb.store import images
from cbirdb.store.database import Database
from cbirdb.store.frugal import frugal
from cbirdb.store.metrics import Metrics
from cbirdb.store.vectors import stored_features
from cbirdb.training.unmasked import without_masks

MOST_SUBSETS = 50
QUERIES_ON_SHEET = 3


class Evaluation(Findings):
    """The figures of each metric. It holds all it needs, and so outlives the connection."""

    def write_report(self, path: str | os.PathLike[str]) -> None:
        from cbirdb.evaluation.report import render  # matplotlib is slow to import

        Path(path).write_text(render(self), encoding="utf-8")


@single_threaded_blas()
def evaluate(
    db: Database,
    metrics: Sequence[str] | None = None,
    *,
    protocol: str = UNSEEN,
    folds: int = 5,
    queries: str | None = None,
    among: str | None = None,
    by: str | None = None,
    auto_masks: bool = False,
    progress: Progress = silent,
) -> Evaluation:
    check_protocol(protocol, folds)
    stored = Metrics(db)
    borrowing = _borrowing(db, stored)
    wanted = [metrics] if isinstance(metrics, str) else metrics or [n for n in stored if n not in borrowing]
    # `default` has a training of its own, so that the choice of the winner is made again too.
    names = list(dict.fromkeys(name if name in stored.trainings else stored.resolve(name) for name in wanted))
    if refused := [name for name in names or stored if name in borrowing]:
        raise CbirError(f"{borrowing[refused[0]]}: evaluate the trained metric instead.")
    targets = {stored.trainings[name].label for name in names if name in stored.trainings}
    label = targets.pop() if len(targets) == 1 else None
    if label is None and not db.count("cbir_labels"):
        raise CbirError(
            "no image has a label, so no result can be judged: "
            "name the diagnosis with `cbirdb metadata DB FILE --label COL`."
        )
    examples = load_examples(db, label=label)
    asking, searched = _meeting(db, examples, queries), _meeting(db, examples, among)
    taking_part = sampled(asking) | sampled(searched)
    examples = examples.take(taking_part).in_memory()
    splits = make_splits(
        examples, sampled(asking)[taking_part], sampled(searched)[taking_part], protocol, folds
    )
    asked = examples.take(np.concatenate([np.flatnonzero(split.queries) for split in splits]))
    subsets = {} if by is None else _subsets(db, by, asked.ids)

    with frugal(db):
        outcomes = _run(db, stored, names, examples, splits, asked, auto_masks, progress)

    notes = [
        _method(protocol, splits),
        *_choices(stored, names, label, queries, among, auto_masks),
        *(f"{reason}, so it is left out." for reason in borrowing.values() if not metrics),
        *_cautions(db, asked, asking, searched, outcomes),
    ]
    return Evaluation(protocol, notes, asked.classes, asked.ids, asked.labels, asked.cases, subsets, outcomes)


def _borrowing(db: Database, stored: Metrics) -> dict[str, str]:
    """Metrics defined by hand on a derived feature, with the reason why no fold can be kept from them."""
    derived = {name for name, feature in stored_features(db).items() if feature.inputs}
    return {
        name: f"'{name}' uses {min(used)}, which was learned from the images that would judge it"
        for name, metric in stored.items()
        if name not in stored.trainings and (used := metric.features() & derived)
    }


def _meeting(db: Database, examples: Examples, condition: str | None) -> Array:
    if condition is None:
        return np.ones(len(examples), bool)
    rows = np.isin(examples.ids, images.matching_ids(db, condition))
    if not rows.any():
        raise CbirError(f"no labelled image meets the condition {condition!r}: widen it.")
    return rows


def _subsets(db: Database, by: str, ids: Ids) -> dict[str, Array]:
    columns = db.columns("cbir_metadata")
    column = find_column(by, columns)
    if not column:
        raise CbirError(f"there is no column '{by}' to split the figures by: use {', '.join(columns)}.")
    name = f"m.{identifier(column)}"
    with db.lend(pa.table({"cbir_id": ids})) as asked:
        groups = db.rows(
            f"SELECT {name}::VARCHAR, list(m.cbir_id) FROM cbir_metadata m SEMI JOIN {asked} USING (cbir_id) "
            f"GROUP BY {name} ORDER BY {name} NULLS LAST"
        )
    if len(groups) > MOST_SUBSETS:
        raise CbirError(
            f"'{column}' has {len(groups):,} values, too many to split the figures by: "
            f"use a column with at most {MOST_SUBSETS}."
        )
    return {
        f"{column} is NULL" if value is None else f"{column} = {value}": np.isin(ids, members)
        for value, members in groups
    }


def _run(
    db: Database,
    stored: Metrics,
    names: Sequence[str],
    examples: Examples,
    splits: Sequence[Split],
    asked: Examples,
    auto_masks: bool,
    progress: Progress,
) -> dict[str, Outcome]:
    smallest = min(split.gallery.sum() for split in splits)
    sweep = [size for size in SHORTLISTS if size <= smallest]
    shortlists = {name: sweep if stored[stored.resolve(name)].branches else [] for name in names}
    parts: dict[str, list[Answers]] = {name: [] for name in names}
    plots: dict[str, list[Scatter]] = {}
    done, total = 0, len(asked) * len(names)
    progress("Evaluating", done, total)
    for split in splits:
        queries, gallery = examples.take(split.queries), examples.take(split.gallery)
        training = gallery if split.training is split.gallery else examples.take(split.training)
        if auto_masks:
            queries = without_masks(db, queries, training)
        for name in names:
            trained, voters = _refit(db, stored, name, training, gallery, progress)
            for block in answer(trained, queries, voters, gallery.labels, shortlists[name]):
                parts[name].append(block)
                done += len(block.found)
                progress("Evaluating", done, total)
            if name not in plots:
                plots[name] = list(scatters(trained, queries))

    def outcome(name: str) -> Outcome:
        answers = Answers.joined(parts[name])
        mix = confusion(asked.labels, answers.found, examples.ids, examples.labels)
        best, worst = (_sheet(db, examples, asked, answers, best) for best in (True, False))
        return Outcome(answers, shortlists[name], plots[name], mix, best, worst)

    return {name: outcome(name) for name in names}


def _refit(
    db: Database, stored: Metrics, name: str, training: Examples, gallery: Examples, progress: Progress
) -> tuple[Trained, Examples]:
    """The metric as these images alone would have taught it, and the gallery with the labels that vote."""
    if name not in stored.trainings:
        return Trained(stored[name]), gallery
    how = stored.trainings[name]
    if how.label is not None:
        other = load_examples(db, label=how.label)
        taught = other.take(np.isin(other.ids, training.ids))
        training, gallery = replace(taught, read=training.read), _relabelled(gallery, other)
    if how.condition is not None:
        training = training.take(np.isin(training.ids, images.matching_ids(db, how.condition)))
    try:
        trained = follow(
            how.recipe, training, name, lambda stage, *steps: progress(f"{name}: {stage}", *steps)
        )
    except CbirError as error:
        raise CbirError(f"'{name}' cannot be trained again on {len(training):,} images: {error}") from error
    return trained, gallery


def _relabelled(gallery: Examples, other: Examples) -> Examples:
    _, rows, other_rows = np.intersect1d(gallery.ids, other.ids, return_indices=True)
    labels = np.zeros((len(gallery), len(other.classes)), bool)
    labels[rows] = other.labels[other_rows]
    return replace(gallery, labels=labels, classes=other.classes)


def _sheet(db: Database, examples: Examples, asked: Examples, answers: Answers, best: bool) -> list[Block]:
    blocks = []
    for row in extremes(answers, asked.labels, QUERIES_ON_SHEET, best):
        ids = [int(asked.ids[row]), *(int(image) for image in answers.found[row] if image != NOTHING)]
        # The labels that judge, which for a second target are not the collection's own.
        judging = examples.labels[np.searchsorted(examples.ids, ids)]
        names = [list(compress(examples.classes, labels)) for labels in judging]
        (query, own), *results = zip(images.read_thumbnails(db, ids), names, strict=True)
        cards = [
            Card(jpeg, f"#{rank}", "✓" if set(labels) & set(own) else "", ", ".join(labels))
            for rank, (jpeg, labels) in enumerate(results, start=1)
        ]
        heading = f"cbir_id {ids[0]}: precision at {SHOWN} is {answers.scores.figures[row, HEADLINE]:.1f}"
        blocks.append(Block(heading, Card(query, "Query", "", ", ".join(own)), cards))
    return blocks


def _method(protocol: str, splits: Sequence[Split]) -> str:
    count = sum(split.queries.sum() for split in splits)
    sizes = f"{count:,} queries searched {np.mean([split.gallery.sum() for split in splits]):,.0f} images"
    if protocol == PAPER:
        return (
            f"The paper's protocol: {sizes}, less their own case. Trained metrics learned from the very "
            "images that they are scored on, so their figures are too high for new cases."
        )
    if len(splits) == 1:
        return f"Unseen cases: {sizes} of other cases. Trained metrics learned from those alone."
    return (
        f"Unseen cases, in {len(splits)} folds: {sizes} on average. "
        "The cases queried were neither searched nor learned from."
    )


def _choices(
    stored: Metrics,
    names: Sequence[str],
    judge: str | None,
    queries: str | None,
    among: str | None,
    auto_masks: bool,
) -> Iterator[str]:
    if queries is not None:
        yield f"Queries: {queries}"
    if among is not None:
        yield f"Among: {among}"
    if auto_masks:
        yield "The queries were segmented automatically."
    for name in names:
        if name in stored.trainings and (label := stored.trainings[name].label):
            judged = "it" if judge else "the collection's labels"
            yield f"'{name}' learns from the column {label}, and is judged by {judged}."


def _cautions(
    db: Database,
    asked: Examples,
    asking: Array,
    searched: Array,
    outcomes: Mapping[str, Outcome],
) -> Iterator[str]:
    for side, rows in ("queries", asking), ("images to search", searched):
        if (kept := sampled(rows).sum()) < rows.sum():
            yield f"The {side} are a random sample: {kept:,} of {rows.sum():,}."
    if unlabelled := images.count_images(db) - len(asking):
        yield f"Images left out for want of a label or a feature: {unlabelled:,}."
    if not db.count("cbir_cases"):
        yield (
            "The collection has no case column, so each image counts as a case. If some are views of one "
            "lesion or patient, they inflate the figures: name the column with `cbirdb metadata --case COL`."
        )
    chance = next(iter(outcomes.values())).answers.scores.chance[:, HEADLINE]
    if (chance == 1).all():
        yield "Every image searched is a hit, as when there is one class, so any order scores the same."
    if (hopeless := chance == 0).any():
        classes = np.array(asked.classes)[asked.labels[hopeless].any(axis=0)]
        yield (
            f"Queries that score 0 because no other case searched has their label: {hopeless.sum():,} "
            f"({', '.join(classes[:10])}{', …' * (len(classes) > 10)})."
        )
