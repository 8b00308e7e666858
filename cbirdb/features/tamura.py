"""Tamura's texture histogram: coarseness, contrast and direction at every pixel.

Tamura, Mori and Yamawaki, "Textural features corresponding to visual perception", 1978.
"""

import math

import numpy as np

from cbirdb.arrays import Array, Pixels
from cbirdb.features.planes import luminance, padded, sobel_gradient
from cbirdb.jit import kernel

SCALES = 5  # windows of 2, 4 .. 32 pixels
CONTRAST_WINDOW = 11
CONTRAST_EDGES = (2.0, 3.0, 4.5, 7.0, 11.0, 17.0, 26.0)  # in grey levels

_REACH = 2**SCALES
_LANES = 16  # rows are widened to a multiple of this, as a loop's scalar tail costs more than its body
_AREA = float(CONTRAST_WINDOW**2)
_CONTRAST_LIMITS = tuple((edge * _AREA) ** 4 for edge in CONTRAST_EDGES)
_DIRECTION_SLOPES = tuple(np.float32(math.tan((step + 0.5) * math.pi / 8)) for step in range(4))


@kernel
def tamura_bins(pixels: Pixels) -> Array:
    """64 x coarseness + 8 x contrast + direction."""
    gray = luminance(pixels)
    bins = _direction(gray)
    _add_contrast(gray, bins)
    _add_coarseness(gray, bins)
    return bins


@kernel
def _direction(gray: Array) -> Array:
    """The gradient's angle to the nearest eighth of a half turn, found by comparing slopes."""
    across, down = sobel_gradient(gray)
    bins = np.empty(gray.shape, np.uint16)
    dxs, dys, out = across.reshape(-1), down.reshape(-1), bins.reshape(-1)
    for i in range(out.size):
        dx, dy = np.float32(dxs[i]), np.float32(dys[i])
        steps = 0
        for slope in _DIRECTION_SLOPES:
            steps += int(abs(dy) > slope * abs(dx))
        out[i] = (-steps if dx * dy < np.float32(0) else steps) & 7
    return bins


@kernel
def _add_contrast(gray: Array, bins: Array) -> None:
    """Bin variance / (fourth central moment)^(1/4), from the window's sums of four powers."""
    source = padded(gray, CONTRAST_WINDOW // 2)
    width = gray.shape[1]
    levels = np.empty(_widened(width), np.int32)
    # Sums down each column. They are whole numbers, so sliding the window loses nothing, and only the fourth
    # powers outgrow 32 bits.
    narrow, fourth = np.zeros((3, levels.size + _LANES), np.int32), np.zeros(levels.size + _LANES)
    first, second, third = narrow[0], narrow[1], narrow[2]
    for y in range(source.shape[0]):
        entering, leaving = source[y], source[max(y - CONTRAST_WINDOW, 0)]
        full = 255 if y >= CONTRAST_WINDOW else 0
        for x in range(source.shape[1]):
            new, old = np.int32(entering[x]), np.int32(leaving[x] & full)
            new_square, old_square = np.int32(new * new), np.int32(old * old)
            first[x] += new - old
            second[x] += new_square - old_square
            third[x] += new_square * new - old_square * old
            fourth[x] += np.float64(new_square - old_square) * np.float64(new_square + old_square)
        if y < CONTRAST_WINDOW - 1:
            continue
        for x in range(levels.size):
            s1, s2, s3, s4 = first[x], second[x], third[x], fourth[x]
            for step in range(1, CONTRAST_WINDOW):
                s1 += first[x + step]
                s2 += second[x + step]
                s3 += third[x + step]
                s4 += fourth[x + step]
            levels[x] = _contrast_level(_real(s1), _real(s2), _real(s3), s4)
        out = bins[y - CONTRAST_WINDOW + 1]
        for x in range(width):
            out[x] += 8 * levels[x]


@kernel
def _real(total: int) -> float:
    """Passing through 32 bits tells the compiler that the sum before it needs no more."""
    return float(np.int32(total))


@kernel
def _contrast_level(s1: float, s2: float, s3: float, s4: float) -> int:
    # The moments are scaled by powers of the area, and the edges raised to the fourth, to avoid roots.
    variance = _AREA * s2 - s1 * s1
    moment = _AREA**3 * s4 - s1 * (4 * _AREA**2 * s3 - s1 * (6 * _AREA * s2 - 3 * s1 * s1))
    square = variance * variance
    contrast = square * square / max(moment, 1.0)
    level = 0
    for limit in _CONTRAST_LIMITS:
        level += contrast >= limit
    return level


@kernel
def _add_coarseness(gray: Array, bins: Array) -> None:
    """Find the window whose mean differs most between opposite sides of the pixel. Ties go to the finer."""
    table = _summed_area(padded(gray, _REACH))
    height, width = gray.shape
    best = np.empty(_widened(width), np.int32)
    for y in range(height):
        for x in range(best.size):
            best[x] = 0
        for scale in range(SCALES):
            side, weight = 2 << scale, 8 * 4 ** (SCALES - 1 - scale)
            row, half = y + _REACH, side // 2
            top, bottom = table[row - half], table[row + half]
            above, level, below = table[row - side], table[row], table[row + side]
            for x in range(best.size):
                at = np.uint64(x + _REACH)
                left, right = at - np.uint64(side), at + np.uint64(side)
                across = np.int32(
                    bottom[right] - top[right] - 2 * (bottom[at] - top[at]) + bottom[left] - top[left]
                )
                left, right = at - np.uint64(half), at + np.uint64(half)
                down = np.int32(
                    below[right] - below[left] - 2 * (level[right] - level[left]) + above[right] - above[left]
                )
                difference = max(np.int32(abs(across)), np.int32(abs(down)))
                # The low three bits carry the scale, so that one maximum finds both.
                best[x] = max(best[x], np.int32(difference * weight + 7 - scale))
        for x in range(width):
            bins[y, x] += 64 * (7 - (best[x] & 7))


@kernel
def _summed_area(plane: Array) -> Array:
    """Sums over all rectangles from the top left. They may wrap round; a window's sum is still right."""
    height, width = plane.shape
    table = np.zeros((height + 1, _widened(width) + _LANES), np.int32)
    for y in range(height):
        source, above, out = plane[y], table[y], table[y + 1]
        total = 0
        for x in range(width):
            total += source[x]
            out[x + 1] = above[x + 1] + total
    return table


@kernel
def _widened(width: int) -> int:
    return (width + _LANES - 1) // _LANES * _LANES
