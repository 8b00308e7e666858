"""Skin under a neutral light: the colours of the lesion and the skin, and the structure in them.

Finlayson and Trezzi, "Shades of gray and colour constancy", 2004.
"""

import numpy as np

from cbirdb.arrays import Array, Mask, Pixels, Vector
from cbirdb.features.planes import kernel_input, mixed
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
_LOGARITHMS = np.log(np.arange(256) + DARKEST).astype(np.float32)


def constancy(picture: Picture) -> Vector:
    """The spread of colour in the lesion, the skin and the whole picture, then the lesion's less the skin's."""
    visible, lesion = subject(picture, None), subject(picture, picture.lesion)
    planes = _opponents(picture.pixels)
    light = _light(picture.pixels, visible)[:, None]
    inside, outside, whole = (
        spread(sampled(planes, region) - light) for region in (lesion, skin_or(picture, visible), visible)
    )
    return np.concatenate([inside, outside, whole, inside[:21] - outside[3:21:7].repeat(7)])


def pigment(picture: Picture) -> Vector:
    """The structure of each opponent plane in the lesion. In logarithms, the light's colour cancels."""
    lesion = subject(picture, picture.lesion)
    return np.concatenate([structure(plane, lesion) for plane in _opponents(picture.pixels)])


def _opponents(pixels: Pixels) -> Array:
    return mixed(kernel_input(pixels), _LOGARITHMS, np.array(OPPONENTS, np.float32))


def _light(pixels: Pixels, visible: Mask) -> Array:
    """The opponent values of the light, whose colour is each channel's Minkowski mean."""
    colors = sampled(np.moveaxis(pixels, 2, 0), visible) + np.float64(DARKEST)
    return np.asarray(OPPONENTS @ np.log((colors**NORM).mean(axis=1)) / NORM, np.float32)
