"""Bringing samples of more than eight bits down to bytes."""

import numpy as np
from PIL import Image

from cbirdb.arrays import Array
from cbirdb.errors import ImageError

_CONTAINED_DEPTHS = (8, 10, 12, 14, 16)
_BLOCK = 2**16  # samples; as floats they stay in the cache, and a large image needs no copy


def eight_bit(samples: Array) -> Array:
    """Scale samples to bytes.

    Files seldom say how many bits of a wide container are in use, so white is the smallest usual depth that
    holds the brightest sample. Floats up to 1 are fractions of white. Anything else is stretched to fit.
    """
    if samples.dtype == np.uint8:
        return samples
    black, brightest = min(float(samples.min()), 0.0), float(samples.max())
    if not np.isfinite([black, brightest]).all():
        raise ImageError("the image has pixels that are NaN or infinite")
    whites = [2**depth - 1 for depth in _CONTAINED_DEPTHS]
    if samples.dtype.kind in "bf":
        whites.insert(0, 1)
    white = next((white for white in whites if brightest <= white), brightest)
    return stretched(samples, black, white)


def stretched(samples: Array, black: float, white: float) -> Array:
    """Bytes that run from 0 at `black` to 255 at `white`."""
    scaled = np.empty(samples.shape, np.uint8)
    rows = max(_BLOCK * len(samples) // samples.size, 1)
    for top in range(0, len(samples), rows):
        values = samples[top : top + rows].astype(np.float32)
        values -= black
        values *= 255 / (white - black or 1)
        scaled[top : top + rows] = np.rint(values.clip(0, 255, out=values), out=values)
    return scaled


def image_of(samples: Array) -> Image.Image:
    """Grey or RGB samples of any depth. Alpha, if it comes last, may have a depth of its own."""
    if samples.dtype != np.uint8 and samples.ndim == 3 and samples.shape[2] in (2, 4):
        samples = np.dstack([eight_bit(samples[..., :-1]), eight_bit(samples[..., -1])])
    return Image.fromarray(eight_bit(samples))
