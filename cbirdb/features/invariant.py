"""The invariant feature histogram: a colour histogram of a rotation-invariant local average.

Siggelkow, "Feature histograms for content-based image retrieval", 2002.
"""

import numpy as np

from cbirdb.arrays import Array, Pixels
from cbirdb.features.planes import padded
from cbirdb.jit import kernel

ROTATIONS = 36
NEAR_RADIUS = 4
FAR_RADIUS = 8

_QUARTER = ROTATIONS // 4
_BLOCK = 2048  # pixels per pass, so that what it reads stays in the first-level cache


def _arc(radius: int, start: float) -> Array:
    """The (down, right) offset of the nearest pixel at each rotation of the first quarter turn."""
    angles = start + np.arange(_QUARTER) * 2 * np.pi / ROTATIONS
    return np.array([(round(radius * np.sin(angle)), round(radius * np.cos(angle))) for angle in angles])


_NEAR = _arc(NEAR_RADIUS, 0)
_FAR = _arc(FAR_RADIUS, np.pi / 2)


@kernel
def invariant_bins(pixels: Pixels) -> Array:
    """Eight levels per channel of the mean over rotations of sqrt(X(4, 0) X(0, 8)); red varies slowest."""
    height, width = pixels.shape[:2]
    bins = np.zeros((height, width), np.uint16)
    plane = np.empty((height, width), np.uint8)
    levels = plane.reshape(-1)
    for channel in range(3):
        rgb = pixels.reshape(-1)[channel:]
        for i in range(levels.size):
            levels[i] = rgb[3 * i]
        eighths = _mean_eighths(padded(plane, FAR_RADIUS))
        for y in range(height):
            for x in range(width):
                bins[y, x] = 8 * bins[y, x] + eighths[y, x]
    return bins


@kernel
def _mean_eighths(source: Array) -> Array:
    """Each pixel's mean, as 0 to 7. The result has the padded shape, with the image at its top left."""
    stride, levels = source.shape[1], source.reshape(-1)
    roots = np.empty(levels.size, np.float32)
    for i in range(levels.size):
        roots[i] = np.sqrt(np.float32(levels[i]))

    # The rows are treated as one line, in which a rotation is a pair of fixed offsets.
    centre = FAR_RADIUS * stride + FAR_RADIUS
    eighths = np.empty(source.shape, np.uint8)
    sums = np.empty(_BLOCK, np.float32)
    for start in range(0, levels.size - 2 * centre, _BLOCK):
        count = min(_BLOCK, levels.size - 2 * centre - start)
        for i in range(count):
            sums[i] = ROTATIONS / 2  # rounds the mean, or a flat 32 could fall just short of its bin
        # The other quarters turn the axes, so the compiler can unroll one arc and share its repeated pixels.
        down, right = stride, 1
        for _ in range(4):
            for i in range(count):
                total, at = sums[i], start + centre + i
                for turn in range(_QUARTER):
                    near = np.uint64(at + _NEAR[turn, 0] * down + _NEAR[turn, 1] * right)
                    far = np.uint64(at + _FAR[turn, 0] * down + _FAR[turn, 1] * right)
                    total += roots[near] * roots[far]
                sums[i] = total
            down, right = -right, down
        out = eighths.reshape(-1)[start:]
        for i in range(count):
            out[i] = np.int32(sums[i] * np.float32(1 / (32 * ROTATIONS)))
    return eighths
