"""Reading an image as a Picture: upright, in sRGB, at the working scale."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from cbirdb.arrays import Array, Pixels
from cbirdb.errors import ImageError
from cbirdb.picture import Picture
from cbirdb.read.common import loaded_frame
from cbirdb.read.decoding import checked_array, image_errors
from cbirdb.read.depth import image_of
from cbirdb.read.frame import Frame, Frames
from cbirdb.read.frames import file_content, open_frames
from cbirdb.read.orientation import to_upright, turned_size, whole_blocks
from cbirdb.read.scale import reduced_size
from cbirdb.read.srgb import split_alpha, to_srgb


def read_picture(source: Path | bytes | Array | Image.Image, side: int, frame: int = 0) -> Picture:
    """Read a file, its bytes, an array or a PIL image, reduced so that its long side is at most `side`.

    Frames are numbered from 0, as `read_frames` gives them. An ImageError gives the cause alone; the caller
    knows what to call the image.
    """
    with image_errors():
        if isinstance(source, np.ndarray):
            source = image_of(checked_array(source))
        if isinstance(source, Image.Image):
            frames: Frames = [partial(loaded_frame, source)]
        else:
            source = file_content(source)
            frames = open_frames(source, side)
        if not 0 <= frame < len(frames):
            raise ImageError(f"there is no frame {frame}: the frames are 0 to {len(frames) - 1}")
        return _picture(frames[frame](), side, source, frame)


def read_frames(content: bytes, side: int) -> Iterator[Picture]:
    """Each frame of a file that counts as an image, decoded when it is asked for."""
    with image_errors():
        for number, decode in enumerate(open_frames(content, side)):
            yield _picture(decode(), side, content, number)


def _picture(frame: Frame, side: int, source: bytes | Image.Image, number: int) -> Picture:
    orientation, full_side = frame.orientation or 1, max(frame.size)
    colors, alpha = split_alpha(frame.image)
    pixels = np.asarray(to_srgb(_fitted(colors, orientation, side), frame.profile))
    visible = None if alpha is None else np.asarray(_fitted(alpha, orientation, side)) >= 128
    return Picture(
        pixels,
        None if visible is None or visible.all() else visible,
        orientation=orientation,
        original_size=turned_size(frame.size, orientation),
        read_full=partial(_pixels, source, full_side, number) if full_side > side else None,
    )


def _pixels(source: bytes | Image.Image, side: int, frame: int) -> Pixels:
    return read_picture(source, side, frame).pixels


def _fitted(image: Image.Image, orientation: int, side: int) -> Image.Image:
    """The same pixels whichever way up the file stores them."""
    if max(image.size) <= side:
        return to_upright(image, orientation)
    size = reduced_size(image.size, side)
    # Turning a large image is slow, so blocks are averaged first. Each is at most a third of a final pixel.
    across, down = (max(length // (3 * wanted), 1) for length, wanted in zip(image.size, size, strict=True))
    if across * down > 1:
        image = image.reduce((across, down), whole_blocks(image.size, (across, down), orientation))
    return to_upright(image, orientation).resize(turned_size(size, orientation), Image.Resampling.BICUBIC)
