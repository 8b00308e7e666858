"""The spots, lines and edges of a few planes, at several scales and in any direction.

The forms follow the basic image features of Crosier and Griffin, 2010, and the patterns are the
rotation-invariant uniform ones of Ojala, Pietikainen and Maenpaa, 2002.

Each plane gets a frame in which the weights are zero. A band of its rows can then be read as one line.
"""

import numpy as np

from cbirdb.arrays import Array, Mask, Vector, frozen
from cbirdb.jit import inner_kernel, kernel, simd_kernel

f32 = np.float32

SCALES = 4  # each half the size of the one before
FORMS, PATTERNS = 6, 10
SCALE_SIZE = 3 * FORMS + 2 + PATTERNS
STRUCTURE_SIZE = SCALES * SCALE_SIZE
_FAINT = 1e-4  # a response below this is rounding
_FRAME = 2
_BOX = 8  # the side of a box for local coherence, and the height of a band


def structure(planes: Array, region: Mask) -> Vector:
    """By plane and scale: the forms' strengths, peakedness and shares, two coherences, the patterns."""
    return _structure(frozen(planes), frozen(region)).reshape(-1)


@kernel
def _structure(planes: Array, region: Mask) -> Array:
    values = np.empty((len(planes), SCALES, SCALE_SIZE), f32)
    areas = region.astype(f32)
    weights = [_framed(areas)]
    for _ in range(1, SCALES):
        areas = pooled(areas)
        weights.append(_framed(areas))
    for which in range(len(planes)):
        level = _framed(planes[which])
        for scale in range(SCALES):
            smooth = _smoothed(level)
            _measure(level, smooth, weights[scale], values[which, scale])
            level = _halved(smooth)
    return values


@kernel
def _framed(plane: Array) -> Array:
    result = np.zeros((plane.shape[0] + 2 * _FRAME, plane.shape[1] + 2 * _FRAME), f32)
    for y in range(plane.shape[0]):
        for x in range(plane.shape[1]):
            result[y + _FRAME, x + _FRAME] = plane[y, x]
    return result


@kernel
def _halved(framed: Array) -> Array:
    """Every second row and column, framed again."""
    height, width = (framed.shape[0] + 1) // 2 - _FRAME, (framed.shape[1] + 1) // 2 - _FRAME
    result = np.empty((height + 2 * _FRAME, width + 2 * _FRAME), f32)
    for y in range(height):
        for x in range(width):
            result[y + _FRAME, x + _FRAME] = framed[2 * y + _FRAME, 2 * x + _FRAME]
    return result


@inner_kernel
def _repeat_edges(framed: Array) -> None:
    height, width = framed.shape
    for y in range(_FRAME, height - _FRAME):
        for x in range(_FRAME):
            framed[y, x], framed[y, width - 1 - x] = framed[y, _FRAME], framed[y, width - 1 - _FRAME]
    for y in range(_FRAME):
        for x in range(width):
            framed[y, x], framed[height - 1 - y, x] = framed[_FRAME, x], framed[height - 1 - _FRAME, x]


@simd_kernel
def pooled(plane: Array) -> Array:
    """The sums of boxes of 2 x 2."""
    height, width = plane.shape
    result = np.zeros(((height + 1) // 2, (width + 1) // 2), f32)
    for y in range(height):
        row, out = plane[y], result[y // 2]
        for x in range(width // 2):
            out[x] += row[2 * x] + row[2 * x + 1]
        if width % 2:
            out[width // 2] += row[width - 1]
    return result


@kernel
def _smoothed(framed: Array) -> Array:
    """By 1 4 6 4 1 both ways, which is nearly a Gaussian of one pixel. Fills the frames of both planes."""
    _repeat_edges(framed)
    stride, result = framed.shape[1], np.empty_like(framed)
    line = np.empty(framed.size - 4 * stride, f32)
    _binomial(framed.reshape(-1), stride, line)
    _binomial(line, 1, result.reshape(-1)[2 * stride + 2 : -2 * stride - 2])
    _repeat_edges(result)
    return result


@kernel
def _binomial(line: Array, step: int, out: Array) -> None:
    a, b, c, d, e = line, line[step:], line[2 * step :], line[3 * step :], line[4 * step :]
    for i in range(len(out)):
        out[i] = (a[i] + e[i] + f32(4) * (b[i] + d[i]) + f32(6) * c[i]) * f32(1 / 16)


@simd_kernel
def _measure(level: Array, smooth: Array, weights: Array, out: Array) -> None:
    height, stride = level.shape
    forms, patterns, tensor = np.zeros((3, FORMS)), np.zeros(PATTERNS), np.zeros(3)
    columns, area = np.empty((2, stride - 2 * _FRAME), f32), 0.0
    for top in range(_FRAME, height - _FRAME, _BOX):
        start, end = top * stride + _FRAME, min(top + _BOX, height - _FRAME) * stride - _FRAME
        band, corner = weights.reshape(-1)[start:end], start - stride - 1
        covered = f32(0)
        for i in range(len(band)):
            covered += band[i]
        if covered:
            area += np.float64(covered)
            _add_forms(smooth.reshape(-1)[corner:], stride, band, forms)
            _add_tensor(smooth.reshape(-1)[corner:], stride, band, columns, tensor)
            _add_patterns(level.reshape(-1)[corner:], stride, band, patterns)
    for form in range(FORMS):
        mean = forms[0, form] / area + _FAINT
        out[form] = np.log(mean)
        out[FORMS + form] = np.log((np.sqrt(forms[1, form] / area) + _FAINT) / mean)
        out[2 * FORMS + form] = np.sqrt(forms[2, form] / area)
    # How far the gradients share a direction: within boxes, and over the whole region.
    energy = forms[1, 0] + area * _FAINT**2
    out[3 * FORMS], out[3 * FORMS + 1] = tensor[2] / energy, np.hypot(tensor[0], tensor[1]) / energy
    for pattern in range(PATTERNS):
        out[3 * FORMS + 2 + pattern] = np.sqrt(patterns[pattern] / area)


@inner_kernel
def _add_forms(above: Array, stride: int, weights: Array, sums: Array) -> None:
    """Edge, dark spot, bright spot, dark line, bright line and saddle. `above` starts at the top left."""
    level, below, zero = above[stride:], above[2 * stride :], f32(0)
    edges = dark_spots = bright_spots = dark_lines = bright_lines = saddles = (zero, zero, zero)
    for x in range(len(weights)):
        across, down = level[x + 2] - level[x], below[x + 1] - above[x + 1]
        xx = level[x + 2] + level[x] - f32(2) * level[x + 1]
        yy = below[x + 1] + above[x + 1] - f32(2) * level[x + 1]
        xy = f32(0.5) * (below[x + 2] - below[x] - above[x + 2] + above[x])
        gap = np.sqrt((xx - yy) * (xx - yy) + xy * xy)
        high, low = xx + yy + gap, xx + yy - gap  # twice the Hessian's eigenvalues
        edge = f32(0.5) * np.sqrt(across * across + down * down)
        dark_spot, bright_spot, saddle = max(low, zero), max(-high, zero), max(min(high, -low), zero)
        dark_line, bright_line = f32(0.5) * max(high - abs(low), zero), f32(0.5) * max(-low - abs(high), zero)
        best, weight = (
            max(f32(_FAINT), edge, dark_spot, bright_spot, dark_line, bright_line, saddle),
            weights[x],
        )
        edges = _tallied(edges, edge, best, weight)
        dark_spots = _tallied(dark_spots, dark_spot, best, weight)
        bright_spots = _tallied(bright_spots, bright_spot, best, weight)
        dark_lines = _tallied(dark_lines, dark_line, best, weight)
        bright_lines = _tallied(bright_lines, bright_line, best, weight)
        saddles = _tallied(saddles, saddle, best, weight)
    for form, tally in enumerate((edges, dark_spots, bright_spots, dark_lines, bright_lines, saddles)):
        for part in range(3):
            sums[part, form] += tally[part]


@inner_kernel
def _tallied(tally: tuple[f32, f32, f32], response: f32, best: f32, weight: f32) -> tuple[f32, f32, f32]:
    """The sums of responses, of their squares, and of wins."""
    weighted, won = weight * response, weight if response >= best else f32(0)
    return tally[0] + weighted, tally[1] + weighted * response, tally[2] + won


@inner_kernel
def _add_tensor(smooth: Array, stride: int, weights: Array, columns: Array, sums: Array) -> None:
    """Add each box's sum of squared gradients, as complex numbers: both parts, and the magnitude."""
    straight, slanted, width = columns[0], columns[1], columns.shape[1]
    for x in range(width):
        straight[x] = slanted[x] = 0
    for start in range(0, len(weights), stride):
        above, level, below = smooth[start:], smooth[start + stride :], smooth[start + 2 * stride :]
        weight = weights[start:]
        for x in range(width):
            across, down = level[x + 2] - level[x], below[x + 1] - above[x + 1]
            straight[x] += f32(0.25) * weight[x] * (across * across - down * down)
            slanted[x] += f32(0.5) * weight[x] * across * down
    for start in range(0, width, _BOX):
        a = b = 0.0
        for x in range(start, min(start + _BOX, width)):
            a, b = a + straight[np.uint64(x)], b + slanted[np.uint64(x)]
        sums[0], sums[1], sums[2] = sums[0] + a, sums[1] + b, sums[2] + np.sqrt(a * a + b * b)


@inner_kernel
def _add_patterns(above: Array, stride: int, weights: Array, sums: Array) -> None:
    """How many of the eight neighbours are higher, if those lie in one arc. The rest share the last bin."""
    level, below, zero = above[stride:], above[2 * stride :], f32(0)
    n0 = n1 = n2 = n3 = n4 = n5 = n6 = n7 = n8 = n9 = zero  # as an array, they would not vectorise
    for x in range(len(weights)):
        limit, w = level[x + 1] + f32(_FAINT), weights[x]
        a, b, c = _over(above[x], limit), _over(above[x + 1], limit), _over(above[x + 2], limit)
        g, f, e = _over(below[x], limit), _over(below[x + 1], limit), _over(below[x + 2], limit)
        h, d = _over(level[x], limit), _over(level[x + 2], limit)
        higher = a + b + c + d + e + f + g + h
        arcs = higher - (b * (a + c) + d * (c + e) + f * (e + g) + h * (g + a))
        code = higher if arcs <= f32(1) else f32(PATTERNS - 1)
        n0 += w if code == f32(0) else zero
        n1 += w if code == f32(1) else zero
        n2 += w if code == f32(2) else zero
        n3 += w if code == f32(3) else zero
        n4 += w if code == f32(4) else zero
        n5 += w if code == f32(5) else zero
        n6 += w if code == f32(6) else zero
        n7 += w if code == f32(7) else zero
        n8 += w if code == f32(8) else zero
        n9 += w if code == f32(9) else zero
    for pattern, total in enumerate((n0, n1, n2, n3, n4, n5, n6, n7, n8, n9)):
        sums[pattern] += total


@inner_kernel
def _over(value: f32, limit: f32) -> f32:
    return f32(1) if value > limit else f32(0)
