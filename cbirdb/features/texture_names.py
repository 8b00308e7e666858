"""The layout of the `texture` vector, and the named values that it offers for selection."""

from functools import cache
from itertools import product

import numpy as np

from cbirdb.arrays import Array

# The axes, from the one that varies slowest. Only the first two regions are stored.
REGIONS = ("lesion", "skin", "difference", "ratio")
SPACES = ("rgb", "hsv", "lab")
CHANNELS = ("11", "22", "33", "12", "13", "23")
DISTANCES = (5, 10, 15, 20, 25, 30)
LEVELS = (64, 128, 256)
STATISTICS = (
    "energy",
    "contrast",
    "correlation",
    "entropy",
    "homogeneity",
    "inverse_difference_moment",
    "cluster_shade",
    "cluster_prominence",
    "max_probability",
    "autocorrelation",
    "dissimilarity",
    "variance",
)

REGION_SIZE = len(SPACES) * len(CHANNELS) * len(DISTANCES) * len(LEVELS) * len(STATISTICS)
TEXTURE_SIZE = 2 * REGION_SIZE
SMALLEST_DIVISOR = 2.0**-20  # a skin value nearer to zero counts as zero, and the ratio is then 1


@cache
def candidate_names() -> tuple[str, ...]:
    """The name of each column of `candidates`, such as `lesion_rgb_12_d5_l64_energy`."""
    axes = product(REGIONS, SPACES, CHANNELS, DISTANCES, LEVELS, STATISTICS)
    return tuple("{}_{}_{}_d{}_l{}_{}".format(*parts) for parts in axes)


def candidates(texture: Array, which: Array | None = None) -> Array:
    """For each texture vector, all 15,552 values as float32, or those at the positions in `which`."""
    if which is None:
        return np.concatenate(_by_region(texture[..., :REGION_SIZE], texture[..., REGION_SIZE:]), axis=-1)
    region, place = np.divmod(np.asarray(which, np.intp), REGION_SIZE)
    return np.asarray(np.choose(region, _by_region(texture[..., place], texture[..., REGION_SIZE + place])))


def _by_region(lesion: Array, skin: Array) -> tuple[Array, ...]:
    lesion, skin = np.asarray(lesion, np.float32), np.asarray(skin, np.float32)
    ratio = np.divide(lesion, skin, out=np.ones_like(lesion), where=np.abs(skin) >= SMALLEST_DIVISOR)
    return lesion, skin, lesion - skin, ratio
