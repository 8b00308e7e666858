"""Bringing samples of more than eight bits down to bytes."""

import io
import sys

import numpy as np
from PIL import Image, ImageFile

from cbirdb.arrays import Array
from cbirdb.errors import ImageError

_CONTAINED_DEPTHS = (8, 10, 12, 14, 16)
_OTHER_BYTE_ORDER = {"RGB;16B": "RGB;16L", "RGB;16L": "RGB;16B"}
_OTHER_BYTE_ORDER["RGB;16N"] = "RGB;16B" if sys.byteorder == "little" else "RGB;16L"


def eight_bit(samples: Array) -> Array:
    """Scale samples to bytes.

    Files seldom say how many bits of a wide container are in use, so white is the smallest usual depth that
    holds the brightest sample. Floats up to 1 are fractions of white. Anything else is stretched to fit.
    """
    if samples.dtype == np.uint8:
        return samples
    values = samples.astype(np.float32)
    black, brightest = min(float(values.min()), 0.0), float(values.max())
    if not np.isfinite([black, brightest]).all():
        raise ImageError("the image has pixels that are NaN or infinite")
    whites = [2**depth - 1 for depth in _CONTAINED_DEPTHS]
    if samples.dtype.kind in "bf":
        whites.insert(0, 1)
    white = next((white for white in whites if brightest <= white), brightest)
    scaled: Array = np.rint((values - black) * (255 / (white - black))).astype(np.uint8)
    return scaled


def restore_deep_color(image: ImageFile.ImageFile, content: bytes) -> None:
    """Rescale a newly opened 16-bit RGB image in place. Any other image is left alone.

    Pillow keeps the high byte of each sample, which leaves a 12-bit photo almost black. Decoding again in the
    other byte order gives the low bytes.
    """
    swapped = []
    for tile in image.tile:
        mode = tile.args[0] if isinstance(tile.args, tuple) else tile.args
        if mode not in _OTHER_BYTE_ORDER:
            return
        other = _OTHER_BYTE_ORDER[mode]
        swapped.append(tile._replace(args=(other, *tile.args[1:]) if isinstance(tile.args, tuple) else other))
    if swapped:
        with Image.open(io.BytesIO(content)) as low:
            low.tile = swapped
            samples = np.asarray(image).astype(np.uint16) << 8 | np.asarray(low)
        image.paste(Image.fromarray(eight_bit(samples)))
