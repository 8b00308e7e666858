"""Relevance feedback: moving a query's vector towards the images liked, and away from the others."""

import numpy as np

from cbirdb.arrays import Array, Vector

PULL, PUSH = 0.75, 0.25
DOUBT = 1e-3  # no one mark rules a class out altogether


def moved(kind: str, query: Vector, more: Array, less: Array) -> Vector:
    """Rocchio's rule, kept within what a feature of this kind can be. The marked have a row each.

    A learned metric's class scores move by a rule of their own.
    """
    if kind == "scores":
        return _updated_scores(query, more, less)
    point = query + PULL * (more.mean(axis=0) - query) if len(more) else query
    if not len(less) or kind == "gaussian":  # a covariance pushed away need not be one any more
        return point
    pushed = point + PUSH * (point - less.mean(axis=0))
    if kind == "vector":
        return np.asarray(pushed if pushed.any() else point)
    pushed = np.maximum(pushed, 0)
    return np.asarray(pushed * point.sum() / pushed.sum())


def _updated_scores(scores: Vector, more: Array, less: Array) -> Vector:
    """Bayes's rule, where a mark says that the image has the query's class, or that it has not."""
    if not len(more) and not len(less):
        return scores
    logs = np.log(scores + 1e-9) + np.log(more + DOUBT).sum(axis=0) + np.log(1 - less + DOUBT).sum(axis=0)
    odds = np.exp(logs - logs.max())
    return np.asarray(odds / odds.sum())
