"""Choosing the images that all others are measured against."""

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.distances import Distance, crossed

PIVOTS = 64


def separated(code: int, vectors: Array, count: int) -> Ids:
    """Rows that are maximally separated: each is the one furthest from those before it."""
    chosen = [0]
    gaps = np.full(len(vectors), np.inf)
    while len(chosen) < count:
        gaps = np.minimum(gaps, crossed(code, vectors, vectors[chosen[-1:]])[:, 0])
        gaps[chosen] = -1
        chosen.append(int(gaps.argmax()))
    return np.array(chosen)


def choose_pivots(distance: Distance, sample: Array) -> Ids:
    """Rows of a shuffled sample. The simplex bound does best on pivots where the images are: random ones.

    The triangle bound reads only the first half, and is given outlying ones.
    """
    if distance.metric_form == distance.hilbert_form:
        return np.arange(PIVOTS)
    apart = separated(distance.code, sample, PIVOTS // 2)
    return np.concatenate([apart, np.setdiff1d(np.arange(PIVOTS), apart)])[:PIVOTS]
