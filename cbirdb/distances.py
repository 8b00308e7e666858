"""The distances: for each a kernel, the forms in which it is a metric, and the map back from those.

A kernel works in the precision of its arguments. Search screens in float32 and confirms in float64.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from cbirdb.arrays import Array
from cbirdb.errors import CbirError
from cbirdb.intrinsics import log_ratio
from cbirdb.jit import inner_kernel, kernel, simd_kernel

# Added to denominators, so that a bin empty on both sides adds 0 without a branch.
TINY = 1e-30
# Keeps the Bhattacharyya distance of histograms that share no bin finite, at 27.6.
LEAST_OVERLAP = 1e-12

# The forms: D, sqrt(D), sqrt(1 - exp(-D)) and sqrt(2 D).
PLAIN, ROOT, HELLINGER, CHORD = range(4)
EUCLIDEAN, INTERSECTION, JENSEN_SHANNON, CHI_SQUARE, BIN_DEVIATION, BHATTACHARYYA, GAUSSIAN, COSINE = range(8)


@dataclass(frozen=True)
class Distance:
    name: str
    kinds: tuple[str, ...]  # of the features that it can compare
    code: int  # its branch of `measure`
    metric_form: int  # obeys the triangle inequality
    hilbert_form: int  # embeds in Hilbert space, as the simplex bound needs


DISTANCES = (
    Distance("euclidean", ("histogram", "vector"), EUCLIDEAN, PLAIN, PLAIN),
    Distance("intersection", ("histogram",), INTERSECTION, PLAIN, ROOT),
    Distance("jensen_shannon", ("histogram",), JENSEN_SHANNON, ROOT, ROOT),
    Distance("chi_square", ("histogram",), CHI_SQUARE, ROOT, ROOT),
    Distance("bin_deviation", ("histogram",), BIN_DEVIATION, PLAIN, ROOT),
    Distance("bhattacharyya", ("histogram",), BHATTACHARYYA, HELLINGER, HELLINGER),
    Distance("bhattacharyya", ("gaussian",), GAUSSIAN, HELLINGER, HELLINGER),
    Distance("cosine", ("histogram", "vector"), COSINE, CHORD, CHORD),
)


def distance_for(name: str, kind: str) -> Distance:
    """The distance of this name between features of this kind."""
    fitting = {distance.name: distance for distance in DISTANCES if kind in distance.kinds}
    if name not in fitting:
        raise CbirError(f"there is no distance '{name}' for a {kind} feature: use {', '.join(fitting)}.")
    return fitting[name]


@inner_kernel
def _euclidean(p: Array, q: Array) -> Any:
    """sqrt(sum (p - q)^2)"""
    total = q.dtype.type(0)
    for i in range(len(p)):
        total += (p[i] - q[i]) * (p[i] - q[i])
    return math.sqrt(total)


@inner_kernel
def _intersection(p: Array, q: Array) -> Any:
    """1 - sum min(p, q), taken as sum |p - q| / 2, which is exactly 0 for equal histograms."""
    total = q.dtype.type(0)
    for i in range(len(p)):
        total += abs(p[i] - q[i])
    return total / 2


@inner_kernel
def _jensen_shannon(p: Array, q: Array) -> Any:
    """The divergence in nats, not its root: sum (p ln(p / m) + q ln(q / m)) / 2, with m = (p + q) / 2."""
    total, half, tiny = q.dtype.type(0), q.dtype.type(0.5), q.dtype.type(TINY)
    for i in range(len(p)):
        mean = (p[i] + q[i]) * half + tiny
        total += p[i] * log_ratio(p[i], mean) + q[i] * log_ratio(q[i], mean)
    return total / 2


@inner_kernel
def _chi_square(p: Array, q: Array) -> Any:
    """sum (p - q)^2 / (p + q)"""
    total, tiny = q.dtype.type(0), q.dtype.type(TINY)
    for i in range(len(p)):
        total += (p[i] - q[i]) * (p[i] - q[i]) / (p[i] + q[i] + tiny)
    return total


@inner_kernel
def _bin_deviation(p: Array, q: Array) -> Any:
    """sum |p - q| / ((p + q) / 2)"""
    total, tiny = q.dtype.type(0), q.dtype.type(TINY)
    for i in range(len(p)):
        total += abs(p[i] - q[i]) / (p[i] + q[i] + tiny)
    return 2 * total


@inner_kernel
def _bhattacharyya(p: Array, q: Array) -> Any:
    """-ln sum sqrt(p q)"""
    total = q.dtype.type(0)
    for i in range(len(p)):
        total += np.sqrt(p[i] * q[i])
    return -math.log(max(total, LEAST_OVERLAP))


@inner_kernel
def _pooled(p: Array, q: Array) -> tuple[float, float]:
    """The determinant of S, the two Gaussians' mean covariance, and m' S^-1 m for their means' difference."""
    a, b, c = (np.float64(p[3]) + q[3]) / 2, (np.float64(p[4]) + q[4]) / 2, (np.float64(p[5]) + q[5]) / 2
    d, e, f = (np.float64(p[7]) + q[7]) / 2, (np.float64(p[8]) + q[8]) / 2, (np.float64(p[11]) + q[11]) / 2
    x, y, z = np.float64(p[0]) - q[0], np.float64(p[1]) - q[1], np.float64(p[2]) - q[2]
    xx, xy, xz = d * f - e * e, c * e - b * f, b * e - c * d
    yy, yz, zz = a * f - c * c, b * c - a * e, a * d - b * b
    determinant = a * xx + b * xy + c * xz
    spread = xx * x * x + yy * y * y + zz * z * z + 2 * (xy * x * y + xz * x * z + yz * y * z)
    return determinant, spread / determinant


@inner_kernel
def _gaussian_bhattacharyya(p: Array, q: Array) -> float:
    """m' S^-1 m / 8 + ln(det S / sqrt(det P det Q)) / 2. Each side is a mean (3), then a covariance (9)."""
    determinant, spread = _pooled(p, q)
    return spread / 8 + math.log(determinant * determinant / (_pooled(p, p)[0] * _pooled(q, q)[0])) / 4


@inner_kernel
def _cosine(p: Array, q: Array) -> Any:
    """1 - cos"""
    both = left = right = q.dtype.type(0)
    for i in range(len(p)):
        both += p[i] * q[i]
        left += p[i] * p[i]
        right += q[i] * q[i]
    return 1 - both / math.sqrt(np.float64(left) * right)


@inner_kernel
def measure(code: int, p: Array, q: Array) -> float:
    """The distance with this code."""
    if code == JENSEN_SHANNON:
        distance = _jensen_shannon(p, q)
    elif code == EUCLIDEAN:
        distance = _euclidean(p, q)
    elif code == INTERSECTION:
        distance = _intersection(p, q)
    elif code == CHI_SQUARE:
        distance = _chi_square(p, q)
    elif code == BIN_DEVIATION:
        distance = _bin_deviation(p, q)
    elif code == BHATTACHARYYA:
        distance = _bhattacharyya(p, q)
    elif code == GAUSSIAN:
        distance = _gaussian_bhattacharyya(p, q)
    else:
        distance = _cosine(p, q)
    return 0.0 if distance <= 0 else float(distance)


@inner_kernel
def surely_beyond(code: int, p: Array, q: Array, reach: float) -> bool:
    """Whether a cheaper sum shows the distance to pass `reach`: Jensen-Shannon is at least chi-square / 4."""
    return code == JENSEN_SHANNON and bool(_chi_square(p, q) / 4 > reach)


@kernel
def squared_form(form: int, distance: Any) -> Any:
    """The square of a distance, or of an array of them, in one of its metric forms."""
    if form == HELLINGER:
        return 1 - np.exp(-distance)
    if form == PLAIN:
        return distance * distance
    return 2 * distance if form == CHORD else distance


@kernel
def to_form(form: int, distance: Any) -> Any:
    return np.sqrt(squared_form(form, distance))


@kernel
def from_form(form: int, length: float) -> float:
    """The map back: the distance whose form is `length`."""
    if form == ROOT:
        return length * length
    if form == HELLINGER:
        # Hellinger rounds to 1 for distant Gaussians, and would map back to infinity.
        return -math.log1p(-min(length * length, 1 - 1e-6))
    return length * length / 2 if form == CHORD else length


@kernel
def paired(code: int, left: Array, right: Array) -> Array:
    """The distance from each row of `left` to the same row of `right`."""
    distances = np.empty(len(left))
    for row in range(len(left)):
        distances[row] = measure(code, left[row], right[row])
    return distances


@kernel
def crossed(code: int, left: Array, right: Array) -> Array:
    """The distance from every row of `left` to every row of `right`."""
    distances = np.empty((len(left), len(right)))
    for row in range(len(left)):
        for column in range(len(right)):
            distances[row, column] = measure(code, left[row], right[column])
    return distances


def crossed_in_bulk(code: int, rows: Array, others: Array) -> Array:
    """`crossed` in float32, for many rows. A bin empty on both sides adds nothing, and most colours are."""
    if code == BHATTACHARYYA:
        overlaps = _overlaps(rows, np.sqrt(others.T, dtype=np.float64, order="C"))
        distances: Array = 0 - np.log(overlaps.clip(LEAST_OVERLAP, 1))
        return distances
    if code != GAUSSIAN:
        used = np.flatnonzero(rows.any(axis=0) | others.any(axis=0))
        # Filled up to whole SIMD registers.
        rows, others = (
            np.pad(side.take(used, axis=1), [(0, 0), (0, -len(used) % 32)]) for side in (rows, others)
        )
    return crossed(code, rows, others).astype(np.float32)


@simd_kernel
def _overlaps(rows: Array, roots: Array) -> Array:
    """sum sqrt(p q) over each row's filled bins. `roots` has a column for each q."""
    overlaps = np.empty((len(rows), roots.shape[1]), np.float32)
    filled, totals = np.empty(rows.shape[1], np.uint64), np.empty(roots.shape[1])
    for row in range(len(rows)):
        count, totals[:] = 0, 0
        for place in range(rows.shape[1]):
            filled[count] = place
            count += int(rows[row, place] > 0)
        for place in filled[:count]:
            root = math.sqrt(np.float64(rows[row, place]))
            for column in range(len(totals)):
                totals[column] += root * roots[place, column]
        for column in range(len(totals)):
            overlaps[row, column] = totals[column]
    return overlaps
