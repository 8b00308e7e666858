"""JPEG, PNG, BMP, GIF, WebP and AVIF, through Pillow."""

import io
from functools import partial
from importlib import import_module

from PIL import Image

from cbirdb.errors import ImageError
from cbirdb.read.decoding import checked_array
from cbirdb.read.depth import image_of
from cbirdb.read.frame import Frame, Frames
from cbirdb.read.limits import check_pixels, our_pixel_limit
from cbirdb.read.orientation import stated_orientation, to_stored
from cbirdb.read.scale import reduced_size

# Pillow's name for each format, where its signature begins, and the signature.
_SIGNATURES = (
    ("Jpeg", 0, b"\xff\xd8\xff"),
    ("Png", 0, b"\x89PNG"),
    ("Bmp", 0, b"BM"),
    ("Gif", 0, b"GIF8"),
    ("WebP", 8, b"WEBP"),
    ("Avif", 4, (b"ftypavi", b"ftypmif1", b"ftypmsf1")),
)
_DEEP_COLOR = (b"\x10\x02", b"\x10\x04", b"\x10\x06")  # a PNG's bit depth and colour type


def common_frames(content: bytes, side: int | None) -> Frames:
    """The first image alone: the others are a phone's previews and gain maps, or an animation."""
    return [partial(_decode, content, side)]


def loaded_frame(image: Image.Image) -> Frame:
    """An image that Pillow has opened or made."""
    if 0 in image.size:
        raise ImageError("the image has no pixels")
    undone = stated_orientation(image) if image.format == "TIFF" else None
    image.load()  # turns a TIFF upright, and drops the tag
    image = to_stored(image, undone or 1)
    return Frame(image, image.size, undone or stated_orientation(image), image.info.get("icc_profile"))


def _open(content: bytes) -> Image.Image:
    # Image.open would import every plugin, and call a damaged header an unknown format.
    for name, start, signature in _SIGNATURES:
        if content.startswith(signature, start):
            opener = getattr(import_module(f"PIL.{name}ImagePlugin"), f"{name}ImageFile")
            with our_pixel_limit():
                image: Image.Image = opener(io.BytesIO(content))
            check_pixels(*image.size)
            return image
    raise ImageError(
        "the file is not an image in a known format (JPEG, PNG, TIFF, WebP, BMP, GIF, HEIC, AVIF, DICOM)"
    )


def _decode(content: bytes, side: int | None) -> Frame:
    image = _open(content)
    size = image.size
    if side is not None:
        # A JPEG decodes much faster at 1/2, 1/4 or 1/8 scale. Twice the target leaves the last step to the
        # same filter as every other format, so that texture does not depend on the decoder.
        width, height = reduced_size(size, side)
        image.draft(None, (2 * width, 2 * height))
    if image.format == "AVIF":  # Pillow gives its decoder half the limit, and only as it loads
        check_pixels(*size, share=0.5)
        with our_pixel_limit():
            image.load()
    if image.format == "PNG" and content[24:26] in _DEEP_COLOR:
        image = _deep_png(content, image)
    frame = loaded_frame(image)
    return Frame(image, size, frame.orientation, frame.profile)


def _deep_png(content: bytes, opened: Image.Image) -> Image.Image:
    """Pillow keeps the high byte of each colour sample, which leaves a 12-bit photo almost black."""
    import imagecodecs

    image = image_of(checked_array(imagecodecs.png_decode(content)))
    image.info = {key: value for key, value in opened.info.items() if key != "transparency"}
    return image
