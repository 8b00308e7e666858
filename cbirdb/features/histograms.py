"""Counting pixels into bins, and the four histograms that need at most a 3 x 3 neighbourhood.

A histogram is defined by a kernel that gives each pixel its bin.
"""

import numpy as np

from cbirdb.arrays import Array, Pixels, Vector, frozen
from cbirdb.features.invariant import invariant_bins
from cbirdb.features.planes import luminance, padded, sobel_gradient
from cbirdb.features.regions import counted
from cbirdb.features.tamura import tamura_bins
from cbirdb.jit import kernel
from cbirdb.picture import Picture

SOBEL_BIN_WIDTH = 2
NAMES = ("gray", "color", "lbp", "sobel", "tamura", "invariant")
SIZES = (256, 512, 256, 256, 512, 512)
_EVERYWHERE = np.empty(0, np.intp)


def histograms(picture: Picture) -> tuple[Vector, ...]:
    """For each of NAMES, the share of the visible pixels that falls in each bin."""
    region = counted(picture)
    return _histograms(frozen(picture.pixels), _EVERYWHERE if region is None else np.flatnonzero(region))


@kernel
def _histograms(pixels: Pixels, places: Array) -> tuple[Vector, ...]:
    """All in one call, since a thread queues for the GIL after each."""
    gray = luminance(pixels)
    return (
        _shares(gray, places, SIZES[0]),
        _shares(color_bins(pixels), places, SIZES[1]),
        _shares(lbp_bins(gray), places, SIZES[2]),
        _shares(sobel_bins(gray), places, SIZES[3]),
        _shares(tamura_bins(pixels), places, SIZES[4]),
        _shares(invariant_bins(pixels), places, SIZES[5]),
    )


@kernel
def _shares(plane: Array, places: Array, size: int) -> Vector:
    """Over the pixels at these places, or over all if there are none."""
    bins = plane.reshape(-1)
    if len(places):
        every, bins = bins, np.empty(len(places), plane.dtype)
        for i in range(len(places)):
            bins[i] = every[places[i]]
    # Neighbours often share a bin. With four tallies, an increment does not wait for the one before.
    tallies = np.zeros((4, size), np.uint32)
    for group in range(bins.size // 4):
        for lane in range(4):
            tallies[lane, bins[4 * group + lane]] += 1
    for i in range(bins.size - bins.size % 4, bins.size):
        tallies[0, bins[i]] += 1
    shares = np.empty(size, np.float32)
    for i in range(size):
        shares[i] = (tallies[0, i] + tallies[1, i] + tallies[2, i] + tallies[3, i]) / bins.size
    return shares


@kernel
def color_bins(pixels: Pixels) -> Array:
    """Eight levels each of red, green and blue; red varies slowest."""
    bins = np.empty(pixels.shape[:2], np.uint16)
    rgb, out = pixels.reshape(-1), bins.reshape(-1)
    for i in range(out.size):
        out[i] = (rgb[3 * i] >> 5 << 6) | (rgb[3 * i + 1] >> 5 << 3) | (rgb[3 * i + 2] >> 5)
    return bins


@kernel
def lbp_bins(plane: Array) -> Array:
    """A bit for each neighbour that is brighter than the centre, clockwise from the top left."""
    gray = padded(plane, 1)
    height, width = plane.shape
    bins = np.empty((height, width), np.uint8)
    for y in range(height):
        above, level, below = gray[y], gray[y + 1], gray[y + 2]
        for x in range(width):
            centre = level[x + 1]
            bins[y, x] = (
                (above[x] > centre)
                | (above[x + 1] > centre) << 1
                | (above[x + 2] > centre) << 2
                | (level[x + 2] > centre) << 3
                | (below[x + 2] > centre) << 4
                | (below[x + 1] > centre) << 5
                | (below[x] > centre) << 6
                | (level[x] > centre) << 7
            )
    return bins


@kernel
def sobel_bins(gray: Array) -> Array:
    """The gradient's magnitude in 256 equal bins; the last one takes everything steeper."""
    across, down = sobel_gradient(gray)
    bins = np.empty(across.shape, np.uint8)
    dxs, dys, out = across.reshape(-1), down.reshape(-1), bins.reshape(-1)
    for i in range(out.size):
        dx, dy = np.float32(dxs[i]), np.float32(dys[i])
        out[i] = np.int32(min(np.sqrt(dx * dx + dy * dy) / np.float32(SOBEL_BIN_WIDTH), np.float32(255)))
    return bins
