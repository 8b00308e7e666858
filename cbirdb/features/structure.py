"""The spots, lines and edges of one plane, at several scales and in any direction.

The forms are the basic image features of Crosier and Griffin, 2010, and the patterns are the rotation-invariant
uniform ones of Ojala, Pietikainen and Maenpaa, 2002.
"""

import numpy as np

from cbirdb.arrays import Array, Mask, Vector
from cbirdb.features.planes import kernel_input, padded
from cbirdb.jit import kernel, simd_kernel

f32 = np.float32

SCALES = 4  # each half the size of the one before
FORMS, PATTERNS = 6, 10
SCALE_SIZE = 3 * FORMS + 2 + PATTERNS
STRUCTURE_SIZE = SCALES * SCALE_SIZE
_FAINT = 1e-4  # a response below this is rounding


def structure(plane: Array, region: Mask) -> Vector:
    """For each scale: the forms' strengths, peakedness and shares, two coherences, and the patterns' shares."""
    return _structure(kernel_input(plane.astype(f32, copy=False)), kernel_input(region)).reshape(-1)


@kernel
def _structure(plane: Array, region: Mask) -> Array:
    values = np.zeros((SCALES, SCALE_SIZE), f32)
    level, weights = plane.copy(), region.astype(f32)
    for scale in range(SCALES):
        smooth = _smoothed(level)
        _forms(smooth, weights, values[scale])
        _patterns(level, weights, values[scale, SCALE_SIZE - PATTERNS :])
        level, weights = smooth[::2, ::2].copy(), pooled(weights)
    return values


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
def _smoothed(plane: Array) -> Array:
    """By 1 4 6 4 1 both ways, which is nearly a Gaussian of one pixel."""
    source, result = padded(plane, 2), np.empty_like(plane)
    line = np.empty(source.shape[1], f32)
    for y in range(len(plane)):
        a, b, c, d, e, out = source[y], source[y + 1], source[y + 2], source[y + 3], source[y + 4], result[y]
        for x in range(len(line)):
            line[x] = _binomial(a[x], b[x], c[x], d[x], e[x])
        for x in range(len(out)):
            out[x] = _binomial(line[x], line[x + 1], line[x + 2], line[x + 3], line[x + 4])
    return result


@kernel
def _binomial(a: f32, b: f32, c: f32, d: f32, e: f32) -> f32:
    return (a + e + f32(4) * (b + d) + f32(6) * c) * f32(1 / 16)


@simd_kernel
def _forms(smooth: Array, weights: Array, out: Array) -> None:
    height, width = smooth.shape
    source = padded(smooth, 1)
    responses, best = np.empty((FORMS, width), f32), np.empty(width, f32)
    tensors = np.zeros((3, (height + 7) // 8, width), f32)
    sums = np.zeros((3, FORMS))
    edge, dark_spot, bright_spot = responses[0], responses[1], responses[2]
    dark_line, bright_line, saddle = responses[3], responses[4], responses[5]
    across, down = np.empty(width, f32), np.empty(width, f32)
    high, low = np.empty(width, f32), np.empty(width, f32)
    for y in range(height):
        above, level, below, weight = source[y], source[y + 1], source[y + 2], weights[y]
        for x in range(width):
            across[x] = f32(0.5) * (level[x + 2] - level[x])
            down[x] = f32(0.5) * (below[x + 1] - above[x + 1])
        for x in range(width):
            xx = level[x + 2] + level[x] - f32(2) * level[x + 1]
            yy = below[x + 1] + above[x + 1] - f32(2) * level[x + 1]
            xy = f32(0.5) * (below[x + 2] - below[x] - above[x + 2] + above[x])
            gap = np.sqrt((xx - yy) * (xx - yy) + xy * xy)
            high[x], low[x] = xx + yy + gap, xx + yy - gap  # twice the Hessian's eigenvalues
        for x in range(width):
            edge[x] = np.sqrt(across[x] * across[x] + down[x] * down[x])
        for x in range(width):
            dark_spot[x], bright_spot[x] = max(low[x], f32(0)), max(-high[x], f32(0))
        for x in range(width):
            dark_line[x] = f32(0.5) * max(high[x] - abs(low[x]), f32(0))
            bright_line[x] = f32(0.5) * max(-low[x] - abs(high[x]), f32(0))
        for x in range(width):
            saddle[x] = max(min(high[x], -low[x]), f32(0))
        for x in range(width):
            best[x] = max(edge[x], f32(_FAINT))
        for form in range(1, FORMS):
            response = responses[form]
            for x in range(width):
                best[x] = max(best[x], response[x])
        for form in range(FORMS):
            response, total, squares, wins = responses[form], f32(0), f32(0), f32(0)
            for x in range(width):
                total += weight[x] * response[x]
                squares += weight[x] * response[x] * response[x]
                wins += weight[x] * f32(response[x] >= best[x])
            sums[0, form] += total
            sums[1, form] += squares
            sums[2, form] += wins
        energy, straight, slanted = tensors[0, y // 8], tensors[1, y // 8], tensors[2, y // 8]
        for x in range(width):
            energy[x] += weight[x] * edge[x] * edge[x]
        for x in range(width):
            straight[x] += weight[x] * (across[x] * across[x] - down[x] * down[x])
            slanted[x] += weight[x] * f32(2) * across[x] * down[x]
    area = _total(weights.reshape(-1))
    for form in range(FORMS):
        mean = sums[0, form] / area + _FAINT
        out[form] = np.log(mean)
        out[FORMS + form] = np.log((np.sqrt(sums[1, form] / area) + _FAINT) / mean)
        out[2 * FORMS + form] = np.sqrt(sums[2, form] / area)
    out[3 * FORMS], out[3 * FORMS + 1] = _coherences(tensors, area * _FAINT**2)


@simd_kernel
def _total(values: Array) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total


@simd_kernel
def _coherences(tensors: Array, floor: float) -> tuple[float, float]:
    """How far the gradients share a direction: within boxes of 8 x 8, and over the whole region."""
    local = straight = slanted = 0.0
    for y in range(tensors.shape[1]):
        for start in range(0, tensors.shape[2], 8):
            a = b = 0.0
            for x in range(start, min(start + 8, tensors.shape[2])):
                a, b = a + tensors[1, y, x], b + tensors[2, y, x]
            local, straight, slanted = local + np.sqrt(a * a + b * b), straight + a, slanted + b
    energy = _total(tensors[0].reshape(-1)) + floor
    return local / energy, np.sqrt(straight * straight + slanted * slanted) / energy


@simd_kernel
def _patterns(plane: Array, weights: Array, out: Array) -> None:
    """How many of the eight neighbours are higher, if those lie in one arc. The rest share the last bin."""
    source, width = padded(plane, 1), plane.shape[1]
    bins, sums = np.empty(plane.shape, np.uint8), np.zeros(PATTERNS)
    for y in range(len(plane)):
        above, level, below, row = source[y], source[y + 1], source[y + 2], bins[y]
        for x in range(width):
            limit = level[x + 1] + f32(_FAINT)
            a, b, c, d = above[x] > limit, above[x + 1] > limit, above[x + 2] > limit, level[x + 2] > limit
            e, f, g, h = below[x + 2] > limit, below[x + 1] > limit, below[x] > limit, level[x] > limit
            higher = np.uint8(a + b + c + d + e + f + g + h)
            changes = np.uint8((a ^ b) + (b ^ c) + (c ^ d) + (d ^ e) + (e ^ f) + (f ^ g) + (g ^ h) + (h ^ a))
            row[x] = higher if changes <= 2 else PATTERNS - 1
    codes, weight = bins.reshape(-1), weights.reshape(-1)
    for pattern in range(PATTERNS):
        total, code = f32(0), np.uint8(pattern)
        for i in range(len(codes)):
            total += weight[i] * f32(codes[i] == code)
        sums[pattern] = total
    area = _total(sums)
    for pattern in range(PATTERNS):
        out[pattern] = np.sqrt(sums[pattern] / area)
