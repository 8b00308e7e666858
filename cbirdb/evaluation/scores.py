"""How good each query's ranking is, and the means of that. A hit is a result that shares a label."""

from typing import NamedTuple

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.evaluation.ranking import NOTHING

FIGURES = ("precision_at_1", "precision_at_5", "precision_at_10", "recall_at_10", "map")
HEADLINE = FIGURES.index("precision_at_10")
SHOWN = 10  # the results that the headline counts
SCOPES = (1, 2, 3, 4, 5, 7, 10, 15, 20, 30, 40, 50, 70, 100)
RECALL_PERCENTS = np.array([1, 2, *range(5, 101, 5)])


class Scores(NamedTuple):
    """A row for each query."""

    figures: Array  # x FIGURES
    chance: Array  # x FIGURES: what a random order is expected to score
    by_scope: Array  # x SCOPES: precision
    by_recall: Array  # x RECALL_PERCENTS: precision at the first result that reaches that recall


def find_hits(asked: Array, held: Array, found: Ids) -> Array:
    """Query x place: whether the result there shares a label with its query."""
    shares_label = asked.astype(np.float32) @ held.T.astype(np.float32) > 0
    return np.asarray(np.take_along_axis(shares_label, found, axis=1) & (found != NOTHING))


def precision_at(hits: Array, found: Ids, k: int) -> Array:
    """The share of hits among the first k results, or among all of them if there are fewer."""
    return np.asarray(hits[:, :k].sum(axis=1) / np.maximum((found[:, :k] != NOTHING).sum(axis=1), 1))


def score(hits: Array, found: Ids) -> Scores:
    """From rankings of the whole gallery. A query with nothing to find scores 0 throughout."""
    relevant, size = hits.sum(axis=1), (found != NOTHING).sum(axis=1)
    average, by_recall = np.zeros(len(hits)), np.zeros((len(hits), len(RECALL_PERCENTS)))
    for query in np.flatnonzero(relevant):
        at_hits = np.arange(1, relevant[query] + 1) / (np.flatnonzero(hits[query]) + 1)
        average[query] = at_hits.mean()
        by_recall[query] = at_hits[(RECALL_PERCENTS * relevant[query] - 1) // 100]
    by_scope = np.column_stack([precision_at(hits, found, k) for k in SCOPES])
    recall = hits[:, :SHOWN].sum(axis=1) / np.maximum(relevant, 1)
    figures = np.column_stack([*(by_scope[:, SCOPES.index(k)] for k in (1, 5, SHOWN)), recall, average])
    return Scores(figures, _chance(relevant, np.maximum(size, 1)), by_scope, by_recall)


def _chance(relevant: Array, size: Array) -> Array:
    precision, recall = relevant / size, np.minimum(SHOWN / size, 1)
    # A hit at rank r has itself and this share of the r - 1 results before it, and every rank is as likely.
    others = (relevant - 1) / np.maximum(size - 1, 1)
    average = others + (1 - others) * np.cumsum(1 / np.arange(1, size.max() + 1))[size - 1] / size
    return np.asarray(np.column_stack([precision] * 3 + [recall, average]) * (relevant > 0)[:, None])


def class_mean(values: Array, labels: Array) -> Array:
    """The mean over classes of the mean over each class's rows."""
    present = labels[:, labels.any(axis=0)]
    return np.asarray((present / present.sum(axis=0)).mean(axis=1) @ values)
