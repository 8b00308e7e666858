"""The most that one file may hold. Each limit lies above real use, and is checked before decoding."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image

from cbirdb.errors import ImageError

MAX_PIXELS = 300_000_000  # in one frame; the largest phone photos have 200 million
MAX_FRAMES = 10_000  # five minutes of ultrasound at 30 frames a second are 9,000
MAX_FILE_SIZE = 4_000_000_000  # bytes; a whole slide is never read at once, and has no limit
_PILLOW_LOCK = threading.Lock()


def check_pixels(width: int, height: int, share: float = 1) -> None:
    if width * height > (limit := int(MAX_PIXELS * share)):
        raise _too_many_pixels(limit)


@contextmanager
def our_pixel_limit() -> Iterator[None]:
    """Wrap the reading of a header. Pillow's own limit is process-wide, and too low for some phones."""
    with _PILLOW_LOCK:
        theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
        try:
            yield
        except Image.DecompressionBombError as error:
            raise _too_many_pixels(MAX_PIXELS) from error
        finally:
            Image.MAX_IMAGE_PIXELS = theirs


def _too_many_pixels(limit: int) -> ImageError:
    return ImageError(f"the image is past the limit of {limit:,} pixels; reduce or tile it")


def check_frames(count: int) -> None:
    if count > MAX_FRAMES:
        raise ImageError(f"the file is past the limit of {MAX_FRAMES:,} frames; split it")


def check_file_size(size: int) -> None:
    if size > MAX_FILE_SIZE:
        raise ImageError(
            f"the file of {size:,} bytes is past the limit of {MAX_FILE_SIZE:,} bytes; compress or split it"
        )
