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
    sums, classes = np.zeros((values.shape[1], DRAWS)), np.zeros(DRAWS)
    for members in labels.T:
        weights = drawn[case_of[members]]
        images = weights.sum(axis=0)
        sums += values[members].T @ weights / np.maximum(images, 1)
        classes += images > 0
    low, high = np.percentile(sums / classes, [2.5, 97.5], axis=1)
    return Estimate(value, low, high)
