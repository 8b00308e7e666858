"""Means with 95% intervals. The bootstrap draws whole cases, whose views succeed or fail together."""

from typing import NamedTuple

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.evaluation.scores import class_mean

DRAWS = 1000


class Estimate(NamedTuple):
    """A number for each column. The interval is NaN where there is only one case to draw."""

    value: Array
    low: Array
    high: Array


def estimate(values: Array, labels: Array, cases: Ids) -> Estimate:
    """The class mean of each column. With one class that holds every row, that is the plain mean."""
    value = class_mean(values, labels)
    distinct, case_of = np.unique(cases, return_inverse=True)
    count = len(distinct)
    if count < 2:
        return Estimate(value, *np.full((2, len(value)), np.nan))
    rng = np.random.default_rng(0)
    drawn = np.empty((count, DRAWS), np.float32)
    for draw in range(DRAWS):
        drawn[:, draw] = np.bincount(rng.integers(count, size=count), minlength=count)
    sums, present = np.zeros((values.shape[1], DRAWS)), labels[:, labels.any(axis=0)]
    for members in present.T:
        weights, own = drawn[case_of[members]], values[members].T
        images = weights.sum(axis=0)
        # A class that a draw misses keeps its mean. Small classes score low, so dropping them would flatter.
        sums += np.where(images > 0, own @ weights / np.maximum(images, 1), own.mean(axis=1, keepdims=True))
    low, high = np.percentile(sums / present.shape[1], [2.5, 97.5], axis=1)
    return Estimate(value, low, high)
