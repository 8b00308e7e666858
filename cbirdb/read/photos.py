"""Reading one ordinary image as a Picture: upright, in sRGB, at the working scale."""

import io
import struct
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from cbirdb.arrays import Array
from cbirdb.errors import ImageError
from cbirdb.picture import Picture
from cbirdb.read.depth import eight_bit, restore_deep_color
from cbirdb.read.scale import reduced_size
from cbirdb.read.srgb import split_alpha, to_srgb

# Pillow knows many more, and hands some of them to outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP")
_DECODER_ERRORS = (OSError, ValueError, SyntaxError, EOFError, TypeError, struct.error)
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def read_picture(source: Path | bytes | Array | Image.Image, side: int) -> Picture:
    """Read a file, its bytes, an array or a PIL image, reduced so that its long side is at most `side`.

    An ImageError gives the cause alone; the caller knows what to call the image.
    """
    try:
        if isinstance(source, np.ndarray):
            return _picture(_from_array(source), side)
        if isinstance(source, Image.Image):
            return _picture(source, side)
        return _decode(source if isinstance(source, bytes) else source.read_bytes(), side)
    except UnidentifiedImageError as error:
        raise ImageError(f"the file is not an image in a known format ({', '.join(_FORMATS)})") from error
    except Image.DecompressionBombError as error:
        limit = 2 * (Image.MAX_IMAGE_PIXELS or 0)
        raise ImageError(f"the image is past the limit of {limit:,} pixels; reduce or tile it") from error
    except _DECODER_ERRORS as error:
        if isinstance(error, OSError) and error.strerror:
            raise ImageError(f"the file cannot be read: {error.strerror.lower()}") from error
        raise ImageError(f"the image is damaged: {error}") from error


def _decode(content: bytes, side: int) -> Picture:
    if not content:
        raise ImageError("the file is empty")
    with Image.open(io.BytesIO(content), formats=_FORMATS) as image:
        size = reduced_size(image.size, side)
        # A JPEG decodes much faster at 1/2, 1/4 or 1/8 scale. Twice the target leaves the last step to the
        # same filter as every other format, so that texture does not depend on the decoder.
        image.draft(None, (2 * size[0], 2 * size[1]))
        restore_deep_color(image, content)
        return _picture(image, side)


def _from_array(array: Array) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    shaped = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (2, 3, 4))
    if not shaped or array.size == 0 or array.dtype.kind not in "biuf":
        raise ImageError(
            f"an array of {array.dtype} with shape {array.shape} is not an image; "
            "give numbers as height x width, with up to four channels last"
        )
    return Image.fromarray(eight_bit(array))


def _picture(image: Image.Image, side: int) -> Picture:
    if 0 in image.size:
        raise ImageError("the image has no pixels")
    image.load()  # first, as loading a TIFF turns it upright and drops the tag
    turn = _turn_to_upright(image)
    colors, alpha = split_alpha(image)
    pixels = np.asarray(to_srgb(_fitted(colors, turn, side), image.info.get("icc_profile")))
    if alpha is None:
        return Picture(pixels)
    visible = np.asarray(_fitted(alpha, turn, side)) >= 128
    return Picture(pixels, None if visible.all() else visible)


def _turn_to_upright(image: Image.Image) -> Image.Transpose | None:
    try:
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except _DECODER_ERRORS:  # damaged EXIF is no reason to lose the pixels
        return None


def _fitted(image: Image.Image, turn: Image.Transpose | None, side: int) -> Image.Image:
    # Turning first makes the pixels the same whichever way up the file stores them.
    if turn is not None:
        image = image.transpose(turn)
    if max(image.size) > side:
        image = image.resize(reduced_size(image.size, side), Image.Resampling.BICUBIC, reducing_gap=3.0)
    return image
