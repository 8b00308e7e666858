"""Laying one square of detail over another, by the affine warp that correlates them best.

A warp is 2 x 3. It takes (down, across, 1) in the part to a place in the whole; both run from -1 to 1.
The loops are kept short and apart, so that they vectorise.
"""

import numpy as np

from cbirdb.arrays import Array
from cbirdb.jit import inner_kernel, simd_kernel

STEPS = 12
LEAST_GAIN = 0.004  # of correlation, in a step
LEAST_OVERLAP = 0.5
# An overlay has a row of pixels for each of these. The first six are the slopes of what is seen of the
# whole, by each of the warp's numbers.
_DOWN, _ACROSS, _SEEN, _PART = 2, 5, 6, 7
_SKEW = 16  # rows that lie a power of two apart push one another out of the processor's cache


def points_of(side: int) -> Array:
    """Down and across, for each pixel of a square. The rim, which filters distort, is NaN."""
    line = (2 * np.arange(side, dtype=np.float32) + 1) / side - 1
    line[np.abs(line) > 15 / 16] = np.nan
    return np.stack(np.meshgrid(line, line, indexing="ij")).reshape(2, -1)


@simd_kernel
def align(part: Array, whole: Array, points: Array, warp: Array, hopeless: float) -> float:
    """Improve `warp` in place by Gauss-Newton steps, and give its correlation: 0 if it starts hopeless."""
    side, size = len(part), part.size
    corners, places, fetched = np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.int32)
    rows, sums = np.empty((8, size + _SKEW), np.float32), np.empty((8, 8))
    _pack_corners(whole.flatten(), side, corners)
    pixels, step, best = part.flatten(), np.zeros(6), 0.0
    for _ in range(STEPS):
        overlap = _locate(points, warp, step, side, places, rows[0], rows[1])
        _sample(corners, places, fetched, pixels, side, rows)
        _correlate(rows, size, _SEEN, 8, sums)
        match = sums[_SEEN, _PART] / np.sqrt(sums[_SEEN, _SEEN] * sums[_PART, _PART] + 1e-9)
        if overlap <= LEAST_OVERLAP * size or match < max(best + LEAST_GAIN, hopeless):
            break
        best = match
        for n in range(6):
            warp[n // 3, n % 3] += step[n]
        _spread_slopes(points, places, rows)
        _correlate(rows, size, 0, _SEEN, sums)
        _solve(sums, match, step)
    return best


@inner_kernel
def _pack_corners(pixels: Array, side: int, corners: Array) -> None:
    """Each pixel with the three to its right and below, so that a point between them takes one load."""
    right, below, beyond = pixels[1:], pixels[side:], pixels[side + 1 :]
    for n in range(len(beyond)):
        corners[n] = (pixels[n] & 255) | (right[n] & 255) << 8 | (below[n] & 255) << 16 | beyond[n] << 24
    corners[0] = 0  # for the points outside


@inner_kernel
def _locate(points: Array, warp: Array, step: Array, side: int, places: Array, ys: Array, xs: Array) -> int:
    """Each point's pixel of the whole, 0 if it has none, and how far past it it lies. Counts those inside."""
    real = np.float32
    half, middle, least, most = side / 2, (side - 1) / 2, real(side / 64), real(side * 63 / 64 - 1)
    y_down, y_across = real((warp[0, 0] + step[0]) * half), real((warp[0, 1] + step[1]) * half)
    x_down, x_across = real((warp[1, 0] + step[3]) * half), real((warp[1, 1] + step[4]) * half)
    y_start = real((warp[0, 2] + step[2]) * half + middle)
    x_start = real((warp[1, 2] + step[5]) * half + middle)
    downs, acrosses = points[0], points[1]
    for n in range(len(places)):
        y = y_down * downs[n] + y_across * acrosses[n] + y_start
        x = x_down * downs[n] + x_across * acrosses[n] + x_start
        inside = (least <= y) & (y < most) & (least <= x) & (x < most)
        y, x = (y if inside else real(0)), (x if inside else real(0))
        places[n] = np.int32(np.floor(y) * real(side) + np.floor(x))
        ys[n], xs[n] = y - np.floor(y), x - np.floor(x)
    count = 0
    for n in range(len(places)):
        count += places[n] != 0
    return count


@inner_kernel
def _sample(corners: Array, places: Array, fetched: Array, part: Array, side: int, rows: Array) -> None:
    """Interpolate the whole and its slopes. The first two rows hold the fractions from `_locate`."""
    real, half = np.float32, np.float32(side / 2)
    ys, xs, down, across, seen, shown = rows[0], rows[1], rows[_DOWN], rows[_ACROSS], rows[_SEEN], rows[_PART]
    for n in range(len(places)):
        fetched[n] = corners[np.uint32(places[n])]
    for n in range(len(places)):
        four, y, x = fetched[n], ys[n], xs[n]
        a, b = real(np.int8(four)), real(np.int8(four >> 8))
        c, d = real(np.int8(four >> 16)), real(np.int8(four >> 24))
        upper, lower = a + (b - a) * x, c + (d - c) * x
        down[n], across[n] = (lower - upper) * half, (b - a + (d - c - b + a) * y) * half
        seen[n] = upper + (lower - upper) * y
    for n in range(len(places)):
        shown[n] = real(part[n]) * real(places[n] != 0)


@inner_kernel
def _spread_slopes(points: Array, places: Array, rows: Array) -> None:
    for source in _DOWN, _ACROSS:
        for axis in range(2):
            slope, along, spread = rows[source], points[axis], rows[source - 2 + axis]
            for n in range(len(places)):
                value = slope[n] * along[n]
                spread[n] = value if places[n] else np.float32(0)


@inner_kernel
def _correlate(rows: Array, size: int, first: int, end: int, sums: Array) -> None:
    """The products of these rows with themselves and the later ones."""
    for i in range(first, end):
        for j in range(i, 8):
            left, right, total = rows[i], rows[j], np.float32(0)
            for n in range(size):
                total += left[n] * right[n]
            sums[i, j] = sums[j, i] = total


@inner_kernel
def _solve(sums: Array, match: float, step: Array) -> None:
    """The normal equations, by Gauss-Jordan. LAPACK's call would take longer than the whole step."""
    for i in range(6):
        step[i] = sums[i, _PART] - match * sums[i, _SEEN]
        sums[i, i] += 1  # stripes leave a direction open
    for i in range(6):
        for other in range(6):
            share = sums[other, i] / sums[i, i] * (other != i)
            step[other] -= share * step[i]
            for j in range(6):
                sums[other, j] -= share * sums[i, j]
    for i in range(6):
        step[i] /= sums[i, i]
