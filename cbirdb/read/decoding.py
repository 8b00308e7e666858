"""Opening pictures and masks, with a plain cause for each way in which that fails."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image, ImageFile, UnidentifiedImageError

from cbirdb.arrays import Array
from cbirdb.errors import ImageError

# Pillow knows many more, and hands some of them to outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP")
DECODER_ERRORS = (OSError, ValueError, SyntaxError, EOFError, TypeError, struct.error)


@contextmanager
def image_errors() -> Iterator[None]:
    """Raise what goes wrong in reading and decoding as an ImageError."""
    try:
        yield
    except UnidentifiedImageError as error:
        raise ImageError(f"the file is not an image in a known format ({', '.join(_FORMATS)})") from error
    except Image.DecompressionBombError as error:
        limit = 2 * (Image.MAX_IMAGE_PIXELS or 0)
        raise ImageError(f"the image is past the limit of {limit:,} pixels; reduce or tile it") from error
    except DECODER_ERRORS as error:
        if isinstance(error, OSError) and error.strerror:
            raise ImageError(f"the file cannot be read: {error.strerror.lower()}") from error
        raise ImageError(f"the image is damaged: {error}") from error


def open_image(content: bytes) -> ImageFile.ImageFile:
    if not content:
        raise ImageError("the file is empty")
    return Image.open(io.BytesIO(content), formats=_FORMATS)


def checked_array(array: Array) -> Array:
    """The array as height x width, or with two to four channels last."""
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    shaped = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (2, 3, 4))
    if not shaped or array.size == 0 or array.dtype.kind not in "biuf":
        raise ImageError(
            f"an array of {array.dtype} with shape {array.shape} is not an image; "
            "give numbers as height x width, with up to four channels last"
        )
    return array
