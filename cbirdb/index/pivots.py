"""Choosing the images that all others are measured against."""

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.distances import crossed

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


def choose_pivots(code: int, sample: Array) -> Ids:
    """Rows of a shuffled sample: half of them far apart, then half as they come.

    The triangle bound reads the first half, and does best on outlying pivots. The simplex bound reads all,
    and needs pivots where the images are.
    """
    apart = separated(code, sample, PIVOTS // 2)
    return np.concatenate([apart, np.setdiff1d(np.arange(PIVOTS), apart)])[:PIVOTS]
