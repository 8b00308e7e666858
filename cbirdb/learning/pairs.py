"""The distances between all pairs of two sets of vectors, with the work shared among the pairs."""

import math

import numpy as np

from cbirdb import distances
from cbirdb.arrays import Array
from cbirdb.intrinsics import log_ratio
from cbirdb.jit import inner_kernel, simd_kernel

# `all_pairs` is off by less than this, times 1 plus the largest distance in the row.
ROUNDING = 4e-6
_LANES, _BINS = 128, 64  # a tile of images and bins, which stays in the processor's cache for all of `left`
_ONE = np.float32(1)


def all_pairs(code: int, left: Array, right: Array) -> Array:
    """As `distances.crossed`, and within ROUNDING of what that gives in float64."""
    left, right = np.ascontiguousarray(left, np.float32), np.ascontiguousarray(right, np.float32)
    if code == distances.JENSEN_SHANNON:
        return _jensen_shannon(left, right)
    if code not in (distances.EUCLIDEAN, distances.COSINE, distances.BHATTACHARYYA):
        return distances.crossed(code, left, right)
    left, right = left.astype(np.float64), right.astype(np.float64)
    if code == distances.EUCLIDEAN:
        left, right = left - right[:1], right - right[:1]  # far from the origin, the squares would cancel
        found = np.sqrt(np.abs(_squares(left)[:, None] + _squares(right) - 2 * left @ right.T))
    elif code == distances.COSINE:
        found = 1 - left @ right.T / np.outer(np.sqrt(_squares(left)), np.sqrt(_squares(right)))
    else:
        found = -np.log(np.maximum(np.sqrt(left) @ np.sqrt(right).T, distances.LEAST_OVERLAP))
    return np.asarray(np.maximum(found, 0))


def _squares(rows: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))


def _jensen_shannon(left: Array, right: Array) -> Array:
    """Twice it is the sum of f(p) + f(q) - f(p + q) + (p + q) ln 2: a logarithm a bin, and none if p = 0."""
    found = _jensen_shannon_sums(left, right, np.flatnonzero(left.any(axis=0)))
    found += np.add.outer(*(rows.sum(axis=1, dtype=np.float64) * math.log(2) for rows in (left, right)))
    return np.asarray(np.maximum(found / 2, 0))


@inner_kernel
def _x_log_x(x: np.float32) -> np.float32:
    return np.float32(x * log_ratio(x, _ONE))


@inner_kernel
def _add_bin(sums: Array, p: np.float32, q: Array, of_q: Array) -> None:
    of_p = _x_log_x(p)
    for lane in range(len(sums)):
        sums[lane] += of_p + of_q[lane] - _x_log_x(p + q[lane])


@simd_kernel
def _jensen_shannon_sums(left: Array, right: Array, bins: Array) -> Array:
    """For each pair the sum of f(p) + f(q) - f(p + q) over `bins`, with f(x) = x ln x."""
    found = np.zeros((len(left), len(right)))
    q, of_q = np.zeros((_BINS, _LANES), np.float32), np.zeros((_BINS, _LANES), np.float32)
    sums = np.empty(_LANES, np.float32)
    for start in range(0, len(right), _LANES):
        count = min(_LANES, len(right) - start)
        for first in range(0, len(bins), _BINS):
            some = bins[first : first + _BINS]
            for lane in range(count):
                for place in range(len(some)):
                    q[place, lane] = right[start + lane, some[place]]
            for place in range(len(some)):
                for lane in range(_LANES):
                    of_q[place, lane] = _x_log_x(q[place, lane])
            for row in range(len(left)):
                sums[:] = 0
                for place in range(len(some)):
                    if left[row, some[place]] > 0:
                        _add_bin(sums, left[row, some[place]], q[place], of_q[place])
                for lane in range(count):
                    found[row, start + lane] += sums[lane]
    return found
