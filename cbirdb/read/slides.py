"""Reading whole slides through OpenSlide, a piece at a time. Only the scan is read, never its label."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image

from cbirdb.arrays import Pixels
from cbirdb.errors import CbirError, ImageError
from cbirdb.extras import needing
from cbirdb.picture import Picture
from cbirdb.read.decoding import DECODER_ERRORS
from cbirdb.read.photos import read_picture
from cbirdb.read.scale import WORKING_SIDE, reduced_size
from cbirdb.read.tiling import COARSEST_MPP, FINEST_MPP, LEAST_TISSUE, Rect, Tiling, is_tissue
from cbirdb.read.walk import SLIDE_EXTENSIONS

LARGEST_FLAT_PHOTO = 8192**2  # pixels. A larger tiled TIFF is a slide even without a pyramid.
BLOCK = 2048  # the side of the most that is read at once, in pixels of a level
SAMPLES = 16  # along a tile's side, when looking for tissue


def is_slide(path: Path) -> bool:
    """By its name or, for a TIFF, its header. OpenSlide need not be installed."""
    suffix = path.suffix.lower()
    if suffix not in (".tif", ".tiff"):
        return suffix in SLIDE_EXTENSIONS
    from tifffile import TiffFile  # slow to import

    try:
        with TiffFile(path) as tiff:
            first = tiff.pages.first
            if first.is_svs or first.is_ndpi or first.is_scn or first.is_bif or first.is_philips:
                return True
            return first.is_tiled and (
                bool(first.subifds)
                or first.imagewidth * first.imagelength > LARGEST_FLAT_PHOTO
                or any(page.keyframe.is_tiled and page.size < first.size for page in tiff.pages[1:3])
            )
    except DECODER_ERRORS:  # the reader of photos says what is wrong with it
        return False


class Slide:
    """An open slide, which any number of threads may read. An ImageError gives the cause alone."""

    def __init__(self, path: Path) -> None:
        try:
            with needing("slides", "a slide"):
                import openslide
        except CbirError as error:
            raise ImageError(str(error).removesuffix(".")) from error
        with _slide_errors():
            path.open("rb").close()  # OpenSlide gives no cause
            self._slide = openslide.OpenSlide(os.fsencode(path))
            found = dict(self._slide.properties)
            self.size: tuple[int, int] = self._slide.dimensions
            self._downsamples = self._slide.level_downsamples
        mpp = float(found.get("openslide.mpp-x", 0))
        self.mpp = mpp if FINEST_MPP <= mpp <= COARSEST_MPP else None  # a TIFF's 72 dpi is no scale
        # The corner of the scanned part, from which QuPath counts.
        self.origin = int(found.get("openslide.bounds-x", 0)), int(found.get("openslide.bounds-y", 0))

    def __enter__(self) -> "Slide":
        return self

    def __exit__(self, *_: object) -> None:
        self._slide.close()

    def tiles(self, tiling: Tiling) -> list[Rect]:
        """The whole tiles that hold tissue, row by row."""
        return self.tiles_of_span(tiling.span(self.mpp))

    def tiles_of_span(self, span: int) -> list[Rect]:
        columns, rows = (side // span for side in self.size)
        shares, step = np.zeros((rows, columns)), BLOCK // SAMPLES // 2
        for top, left in product(range(0, rows, step), range(0, columns, step)):
            part = shares[top : top + step, left : left + step]
            high, wide = part.shape
            rect = left * span, top * span, wide * span, high * span
            tissue = is_tissue(self._pixels(rect, (wide * SAMPLES, high * SAMPLES)))
            part[:] = tissue.reshape(high, SAMPLES, wide, SAMPLES).mean(axis=(1, 3))
        return [(x * span, y * span, span, span) for y, x in np.argwhere(shares >= LEAST_TISSUE).tolist()]

    def read(self, rect: Rect, tiling: Tiling, side: int = WORKING_SIDE) -> Picture:
        """A tile, as a file of its `tile_size` pixels would be read."""
        return read_picture(self._region(rect, (tiling.tile_size, tiling.tile_size)), side)

    def overview(self, side: int) -> Pixels:
        return self._pixels((0, 0, *self.size), reduced_size(self.size, side))

    def _pixels(self, rect: Rect, size: tuple[int, int]) -> Pixels:
        """In sRGB, and white where nothing was scanned."""
        return read_picture(self._region(rect, size), max(size)).pixels

    def _region(self, rect: Rect, size: tuple[int, int]) -> Image.Image:
        """From the coarsest level that has the detail. In blocks, since a slide may lack coarse levels."""
        across, down = rect[2] / size[0], rect[3] / size[1]
        # A level's downsample is a little over its round number.
        level = max(int(np.searchsorted(self._downsamples, 1.01 * min(across, down))) - 1, 0)
        downsample = self._downsamples[level]
        region, step = Image.new("RGBA", size), max(int(BLOCK * downsample / max(across, down)), 1)
        for top, left in product(range(0, size[1], step), range(0, size[0], step)):
            wide, high = min(step, size[0] - left), min(step, size[1] - top)
            corner = rect[0] + round(left * across), rect[1] + round(top * down)
            source = round(wide * across / downsample), round(high * down / downsample)
            with _slide_errors():
                block = self._slide.read_region(corner, level, (max(source[0], 1), max(source[1], 1)))
            region.paste(_resized(block, (wide, high)), (left, top))
            region.info = block.info
        return region


def _resized(block: Image.Image, size: tuple[int, int]) -> Image.Image:
    if block.size == size:
        return block
    # Pillow ignores reducing_gap for RGBA, but not for its premultiplied form.
    return block.convert("RGBa").resize(size, Image.Resampling.BICUBIC, reducing_gap=2.0).convert("RGBA")


@contextmanager
def _slide_errors() -> Iterator[None]:
    from openslide import OpenSlideError, OpenSlideUnsupportedFormatError

    try:
        yield
    except OSError as error:
        raise ImageError(f"the file cannot be read: {error.strerror}") from error
    except OpenSlideUnsupportedFormatError as error:
        raise ImageError("the slide is incomplete, or of a kind that OpenSlide does not read") from error
    except OpenSlideError as error:
        raise ImageError(f"the slide is damaged: {error}") from error
