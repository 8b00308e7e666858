"""Co-occurrence texture of the lesion and of the healthy skin. texture_names.py gives the layout."""

import numpy as np

from cbirdb.arrays import Array, Mask, Pixels, Vector, frozen
from cbirdb.features.color_spaces import to_hsv, to_precise_lab
from cbirdb.features.cooccurrence import cooccurrence_values
from cbirdb.features.regions import skin_or, subject
from cbirdb.jit import kernel
from cbirdb.picture import Picture

# A level is floor(scale x channel + shift). The cut in hue falls in cyan, and a grey lies mid-level in Lab.
# HSV's channels are ratios of small integers: the nudge keeps one that lies on an edge from rounding down.
_NUDGE = 0.0003
_HSV_SCALES, _HSV_SHIFTS = (256.0, 256.0, 256.0), (128 + _NUDGE, _NUDGE, _NUDGE)
_LAB_SCALES, _LAB_SHIFTS = (255.0, 100.0, 100.0), (0.5, 128.5, 128.5)


def texture(picture: Picture) -> Vector:
    """The lesion's values, or else the visible pixels'. Then the skin's, or else the same again."""
    lesion = subject(picture, picture.lesion)
    skin, values = skin_or(picture, lesion), _region_values(picture.pixels, lesion)
    return np.concatenate([values, values if skin is lesion else _region_values(picture.pixels, skin)])


def _region_values(pixels: Pixels, region: Mask) -> Vector:
    colors = frozen(pixels.reshape(-1, 3).compress(region.reshape(-1), axis=0))
    levels = np.empty((3, 3, len(colors)), np.uint8)
    levels[0] = colors.T
    _quantise(to_hsv(colors), _HSV_SCALES, _HSV_SHIFTS, levels[1])
    _quantise(to_precise_lab(colors), _LAB_SCALES, _LAB_SHIFTS, levels[2])
    return cooccurrence_values(levels, frozen(region)).reshape(-1)


@kernel
def _quantise(planes: Array, scales: tuple[float, ...], shifts: tuple[float, ...], levels: Array) -> None:
    for channel in range(3):
        values, out, scale, shift = planes[channel], levels[channel], scales[channel], shifts[channel]
        for i in range(len(values)):
            out[i] = min(np.int32(values[i] * scale + shift), np.int32(255))
