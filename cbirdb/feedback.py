"""Relevance feedback: moving a query's vector towards the images liked, and away from the others."""

import numpy as np

from cbirdb.arrays import Array, Vector

PULL, PUSH = 0.75, 0.25


def feedback_kind(feature: str, kind: str) -> str:
    """A learned metric's class scores move by a rule of their own."""
    return "scores" if feature.endswith("_scores") else kind


def moved(kind: str, query: Vector, more: Array, less: Array) -> Vector:
    """Rocchio's rule, kept within what a feature of this kind can be. `more` and `less` have a row an image."""
    point = query + PULL * (more.mean(axis=0) - query) if len(more) else query
    if not len(less) or kind == "gaussian":  # a covariance pushed away need not be one any more
        return point
    if kind == "scores":
        # Each class keeps the part of its score that the rejected images do not claim.
        pushed = point * (1 - less.mean(axis=0) / less.mean(axis=0).max()) ** 2 + 1e-3 * point
    else:
        pushed = point + PUSH * (point - less.mean(axis=0))
    if kind == "vector":
        return np.asarray(pushed if pushed.any() else point)
    pushed = np.maximum(pushed, 0)
    return np.asarray(pushed * point.sum() / pushed.sum())
