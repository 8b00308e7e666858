"""One image of a file, as its decoder hands it over."""

from collections.abc import Callable
from dataclasses import dataclass

from PIL import Image


@dataclass(frozen=True)
class Frame:
    image: Image.Image  # the way up that it is stored
    size: tuple[int, int]  # as stored; the decoder may have given the image at a fraction of it
    orientation: int | None = None  # the EXIF orientation, if the file states one
    profile: bytes | None = None  # ICC


Frames = list[Callable[[], Frame]]  # never empty; each is decoded when it is called
