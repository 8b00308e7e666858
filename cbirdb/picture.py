"""An image as the features see it."""

from collections.abc import Callable
from dataclasses import dataclass

from cbirdb.arrays import Mask, Pixels


@dataclass(frozen=True)
class Picture:
    """Upright sRGB pixels at the working scale, and the regions known in them."""

    pixels: Pixels
    visible: Mask | None = None  # None: every pixel counts. Transparent ones do not.
    lesion: Mask | None = None
    skin: Mask | None = None
    orientation: int = 1  # the EXIF orientation that was undone
    original_size: tuple[int, int] | None = None  # upright width and height; None: that of the pixels
    read_full: Callable[[], Pixels] | None = None  # the pixels before they were reduced; None: they were not

    def full_pixels(self) -> Pixels:
        """What an encoder starts from, since it has a scale of its own."""
        return self.read_full() if self.read_full else self.pixels

    @property
    def full_size(self) -> tuple[int, int]:
        """The upright width and height before the picture was reduced."""
        return self.original_size or (self.pixels.shape[1], self.pixels.shape[0])
