"""TIFF, through tifffile."""

import io
import logging
import struct
from functools import partial

import numpy as np
import tifffile
from PIL import ExifTags, Image, TiffImagePlugin

from cbirdb.errors import ImageError
from cbirdb.read.common import loaded_frame
from cbirdb.read.depth import eight_bit, image_of
from cbirdb.read.frame import Frame, Frames
from cbirdb.read.limits import check_frames, check_pixels, our_pixel_limit
from cbirdb.read.orientation import valid_orientation

_PHOTOMETRIC = tifffile.PHOTOMETRIC
_ALPHAS = {tifffile.EXTRASAMPLE.ASSOCALPHA: "a", tifffile.EXTRASAMPLE.UNASSALPHA: "A"}
_MODES = {
    _PHOTOMETRIC.MINISBLACK: "L",
    _PHOTOMETRIC.MINISWHITE: "L",
    _PHOTOMETRIC.RGB: "RGB",
    _PHOTOMETRIC.SEPARATED: "CMYK",
}

# Damage is reported as an ImageError. Without a handler, tifffile would print it as well.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def tiff_frames(content: bytes) -> Frames:
    """Each page, but for previews, the levels of a pyramid and transparency masks."""
    tiff = tifffile.TiffFile(io.BytesIO(content))
    check_frames(len(tiff.pages))
    pages = list(tiff.pages)
    if not pages or _is_cut_short(tiff, content):
        raise ImageError("the image is damaged: the file is truncated")
    first = pages[0]
    if first.is_ndpi or (first.is_tiled and (first.is_svs or first.is_scn or first.is_bif)):
        raise ImageError(
            "the file is a whole slide, not one picture; give its path under its usual extension, "
            "with `pip install 'cbirdb[slides]'`"
        )
    pages = [page.aspage() for page in pages]
    shown = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages[:1]
    return [partial(_decode, content, page) for page in shown]


def _is_cut_short(tiff: tifffile.TiffFile, content: bytes) -> bool:
    """tifffile ends the pages without an error where the next one lies past the end."""
    (following,) = struct.unpack_from(tiff.tiff.offsetformat, content, tiff.pages.next_page_offset)
    return bool(following + tiff.tiff.tagnosize + tiff.tiff.tagsize > len(content))


def _decode(content: bytes, page: tifffile.TiffPage) -> Frame:
    check_pixels(page.imagewidth, page.imagelength * page.imagedepth)
    if 0 in page.shape or not page.dataoffsets:
        raise ImageError("the image has no pixels")
    if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))) > len(content):
        raise ImageError("the image is damaged: the file is truncated")
    orientation = valid_orientation(page.tags.valueof(ExifTags.Base.Orientation))
    is_plain = page.photometric in _MODES and page.bitspersample >= 8
    if not is_plain or page.compression not in tifffile.TIFF.DECOMPRESSORS:
        # Pillow interprets palettes, faxes, YCbCr and Lab.
        with our_pixel_limit():
            opened = TiffImagePlugin.TiffImageFile(io.BytesIO(content))
            opened.seek(page.index)
        return loaded_frame(opened)
    image = _from_samples(page)
    return Frame(image, image.size, orientation, page.iccprofile)


def _from_samples(page: tifffile.TiffPage) -> Image.Image:
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # planes, rows, columns, samples
    samples = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)
    mode = _MODES[page.photometric]
    colors = samples[..., : len(mode)]
    if mode == "CMYK":
        return Image.frombytes(mode, (page.imagewidth, page.imagelength), eight_bit(colors).tobytes())
    if page.photometric == _PHOTOMETRIC.MINISWHITE:
        return image_of(255 - eight_bit(colors[..., 0]))
    alpha = _ALPHAS.get(page.extrasamples[0], "") if page.extrasamples else ""
    image = image_of(samples[..., : len(mode + alpha)] if mode + alpha != "L" else colors[..., 0])
    if alpha == "a":  # premultiplied
        return Image.frombytes(mode + alpha, image.size, image.tobytes()).convert(image.mode)
    return image
