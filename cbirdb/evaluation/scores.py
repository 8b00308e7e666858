"""How good each query's ranking is, and the means of that. A hit is a result that shares a label."""

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.evaluation.ranking import NOTHING, rank
from cbirdb.learning.examples import Examples, Trained


def class_mean_precision(trained: Trained, queries: Examples, gallery: Examples, k: int = 10) -> float:
    """Precision at k, averaged over each class's queries and then over the classes that have any."""
    if not len(queries):
        return 0.0
    precisions = [
        precision_at(find_hits(queries.labels[block], gallery.labels, found), found, k)
        for block, found in rank(trained, queries, gallery, depth=k)
    ]
    return float(class_mean(np.concatenate(precisions), queries.labels))


def find_hits(asked: Array, held: Array, found: Ids) -> Array:
    """Query x place: whether the result there shares a label with its query."""
    if not len(held):
        return np.zeros(found.shape, bool)
    shares_label = asked.astype(np.float32) @ held.T.astype(np.float32) > 0
    return np.asarray(np.take_along_axis(shares_label, found, axis=1) & (found != NOTHING))


def precision_at(hits: Array, found: Ids, k: int) -> Array:
    """The share of hits among the first k results, or among all of them if there are fewer."""
    return np.asarray(hits[:, :k].sum(axis=1) / np.maximum((found[:, :k] != NOTHING).sum(axis=1), 1))


def class_mean(values: Array, labels: Array) -> Array:
    """The mean over classes of the mean over each class's rows."""
    present = labels[:, labels.any(axis=0)]
    return np.asarray((present / present.sum(axis=0)).mean(axis=1) @ values)
