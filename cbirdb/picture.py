"""An image as the features see it."""

from dataclasses import dataclass

from cbirdb.arrays import Mask, Pixels


@dataclass(frozen=True)
class Picture:
    """Upright sRGB pixels at the working scale, and the regions known in them."""

    pixels: Pixels
    visible: Mask | None = None  # None: every pixel counts. Transparent ones do not.
    lesion: Mask | None = None
    skin: Mask | None = None
