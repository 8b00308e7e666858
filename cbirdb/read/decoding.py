"""A plain cause for each way in which reading a picture or a mask fails."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image

from cbirdb.arrays import Array
from cbirdb.errors import ImageError

# On damaged bytes, the decoders raise all of these.
DECODER_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    TypeError,
    RuntimeError,
    LookupError,
    ArithmeticError,
    struct.error,
    Image.DecompressionBombError,
)


@contextmanager
def image_errors() -> Iterator[None]:
    """Raise what goes wrong in reading and decoding as an ImageError."""
    try:
        yield
    except MemoryError as error:
        raise ImageError("the image does not fit in memory; reduce or tile it") from error
    except DECODER_ERRORS as error:
        if isinstance(error, OSError) and error.strerror:
            raise ImageError(f"the file cannot be read: {error.strerror.lower()}") from error
        raise ImageError(f"the image is damaged: {' '.join(str(error).split())}") from error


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
