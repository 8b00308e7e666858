"""Skin under a neutral light: the colours of the lesion and the skin, and the structure in them.

Finlayson and Trezzi, "Shades of gray and colour constancy", 2004.
"""

import numpy as np

from cbirdb.arrays import Array, Pixels, Vector, frozen
from cbirdb.features.planes import mixed
from cbirdb.features.regions import skin_or, subject
from cbirdb.features.spread import sampled, spread, spread_size
from cbirdb.features.structure import STRUCTURE_SIZE, structure
from cbirdb.picture import Picture

NORM = 6
DARKEST = 8  # added to each byte, so that noise in black stays small
# Of the logarithms of R, G and B: lightness, red against green (blood), and yellow against blue (melanin).
OPPONENTS = ((1 / 3, 1 / 3, 1 / 3), (1.0, -1.0, 0.0), (0.0, 1.0, -1.0))
SETTINGS = {"norm": NORM, "darkest": DARKEST, "opponents": OPPONENTS}
CONSTANCY_SIZE = 3 * spread_size(3) + 21
PIGMENT_SIZE = 3 * STRUCTURE_SIZE
_LOGARITHMS = frozen(np.log(np.arange(256) + DARKEST).astype(np.float32))
_POWERS = frozen((np.arange(256.0) + DARKEST).astype(np.float32) ** NORM)


def constancy(picture: Picture) -> Vector:
    """The spread of colour in the lesion, the skin and the picture, then the lesion's less the skin's."""
    visible, lesion = subject(picture, None), subject(picture, picture.lesion)
    samples = [sampled(picture.pixels, region) for region in (lesion, skin_or(picture, visible), visible)]
    light = _light(samples[-1])[:, None, None]
    inside, outside, whole = (spread(_opponents(sample) - light) for sample in samples)
    return np.concatenate([inside, outside, whole, inside[:21] - outside[3:21:7].repeat(7)])


def pigment(picture: Picture) -> Vector:
    """The structure of each opponent plane in the lesion. In logarithms, the light's colour cancels."""
    lesion = subject(picture, picture.lesion)
    return structure(_opponents(picture.pixels), lesion)


def _opponents(pixels: Pixels) -> Array:
    return mixed(frozen(pixels), _LOGARITHMS, np.array(OPPONENTS, np.float32))


def _light(pixels: Pixels) -> Array:
    """The opponent values of the light, whose colour is each channel's Minkowski mean."""
    powers = mixed(pixels, _POWERS, np.eye(3, dtype=np.float32)).mean(axis=(1, 2), dtype=np.float64)
    return np.asarray(OPPONENTS @ np.log(powers) / NORM, np.float32)
