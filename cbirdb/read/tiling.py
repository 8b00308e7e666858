"""How a collection cuts its slides, and which parts of them are blank glass."""

from dataclasses import dataclass

import numpy as np

from cbirdb.arrays import Mask, Pixels
from cbirdb.errors import CbirError, ImageError

Rect = tuple[int, int, int, int]  # x, y, width and height, in level-0 pixels

FINEST_MPP, COARSEST_MPP = 0.01, 20.0
SMALLEST_TILE, LARGEST_TILE = 32, 2048
LEAST_TISSUE = 0.1  # the share of a tile


@dataclass(frozen=True)
class Tiling:
    mpp: float = 0.5  # microns per pixel of a tile
    tile_size: int = 256  # pixels
    assumed_mpp: float | None = None  # of the slides that record no scale

    def __post_init__(self) -> None:
        for option, mpp in ("--mpp", self.mpp), ("--assume-mpp", self.assumed_mpp):
            if mpp is not None and not FINEST_MPP <= mpp <= COARSEST_MPP:
                raise CbirError(
                    f"{option} is in microns per pixel, from {FINEST_MPP:g} to {COARSEST_MPP:g}, "
                    f"but this is {mpp}: 0.5 is a 20x scan."
                )
        if self.tile_size not in range(SMALLEST_TILE, LARGEST_TILE + 1):
            raise CbirError(
                f"--tile-size is in pixels, from {SMALLEST_TILE} to {LARGEST_TILE}, "
                f"but this is {self.tile_size}."
            )

    def span(self, slide_mpp: float | None) -> int:
        """A tile's side in the level-0 pixels of a slide of this scale."""
        if (slide_mpp := slide_mpp or self.assumed_mpp) is None:
            raise ImageError(
                "the slide records no scale; ingest with --assume-mpp and its microns per pixel, "
                "about 0.5 for a 20x scan and 0.25 for 40x"
            )
        factor = self.mpp / slide_mpp
        if factor < 0.25:
            raise ImageError(
                f"the slide has {slide_mpp:.3g} microns per pixel, too coarse for tiles at {self.mpp:g}; "
                "ingest it into a collection with a larger --mpp"
            )
        # Scanners miss their nominal scale by a little, and resampling by so little only blurs.
        return round(self.tile_size * (round(factor) if abs(round(factor) / factor - 1) < 0.03 else factor))


def is_tissue(pixels: Pixels) -> Mask:
    """Stained or dark. Glass is pale and grey, and some scanners fill what they skip with black."""
    red, green, blue = np.moveaxis(pixels, 2, 0)
    most, least = np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)
    tissue: Mask = ((most - least >= 12) | (most < 170)) & (most > 25)
    return tissue
