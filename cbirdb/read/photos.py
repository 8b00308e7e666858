"""Reading one ordinary image as a Picture: upright, in sRGB, at the working scale."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from cbirdb.arrays import Array
from cbirdb.picture import Picture
from cbirdb.read.decoding import checked_array, image_errors, open_image
from cbirdb.read.depth import eight_bit, restore_deep_color
from cbirdb.read.orientation import load_orientation, to_upright, turned_size
from cbirdb.read.scale import reduced_size
from cbirdb.read.srgb import split_alpha, to_srgb


def read_picture(source: Path | bytes | Array | Image.Image, side: int, frame: int = 0) -> Picture:
    """Read a file, its bytes, an array or a PIL image, reduced so that its long side is at most `side`.

    An ImageError gives the cause alone; the caller knows what to call the image.
    """
    with image_errors():
        if isinstance(source, np.ndarray):
            source = Image.fromarray(eight_bit(checked_array(source)))
        if isinstance(source, Image.Image):
            picture = _picture(source, side, source.size)
        else:
            source = source if isinstance(source, bytes) else source.read_bytes()
            picture = _decode(source, side)
    if (full_side := max(picture.full_size)) <= side:
        return picture
    return replace(picture, read_full=lambda: read_picture(source, full_side).pixels)


def _decode(content: bytes, side: int) -> Picture:
    with open_image(content) as image:
        original, size = image.size, reduced_size(image.size, side)
        # A JPEG decodes much faster at 1/2, 1/4 or 1/8 scale. Twice the target leaves the last step to the
        # same filter as every other format, so that texture does not depend on the decoder.
        image.draft(None, (2 * size[0], 2 * size[1]))
        restore_deep_color(image, content)
        return _picture(image, side, original)


def _picture(image: Image.Image, side: int, size: tuple[int, int]) -> Picture:
    orientation, pending = load_orientation(image)
    colors, alpha = split_alpha(image)
    pixels = np.asarray(to_srgb(_fitted(colors, pending, side), image.info.get("icc_profile")))
    visible = None if alpha is None else np.asarray(_fitted(alpha, pending, side)) >= 128
    return Picture(
        pixels,
        None if visible is None or visible.all() else visible,
        orientation=orientation or 1,
        original_size=turned_size(size, pending),
    )


def _fitted(image: Image.Image, orientation: int, side: int) -> Image.Image:
    # Turning first makes the pixels the same whichever way up the file stores them.
    image = to_upright(image, orientation)
    if max(image.size) > side:
        image = image.resize(reduced_size(image.size, side), Image.Resampling.BICUBIC, reducing_gap=3.0)
    return image


def read_frames(content: bytes, side: int) -> Iterator[Picture]:
    yield read_picture(content, side)
