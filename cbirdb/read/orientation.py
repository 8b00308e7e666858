"""The eight EXIF orientations, and turning an image between how it is stored and how it is seen."""

from PIL import ExifTags, Image

from cbirdb.errors import ImageError
from cbirdb.read.decoding import DECODER_ERRORS

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def load_orientation(image: Image.Image) -> tuple[int | None, int]:
    """Load the pixels. Gives the orientation that the file states, if any, and the one left to undo."""
    if 0 in image.size:
        raise ImageError("the image has no pixels")
    # Loading a TIFF turns it upright and drops the tag.
    undone = _tag(image) if image.format == "TIFF" else None
    image.load()
    pending = _tag(image)
    return undone or pending, pending or 1


def _tag(image: Image.Image) -> int | None:
    try:
        tag = image.getexif().get(ExifTags.Base.Orientation)
        return int(tag) if tag is not None and tag in range(1, 9) else None
    except DECODER_ERRORS:  # damaged EXIF is no reason to lose the pixels
        return None


def to_upright(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(_UPRIGHT[orientation]) if orientation in _UPRIGHT else image


def to_stored(image: Image.Image, orientation: int) -> Image.Image:
    """The inverse of `to_upright`. All but the quarter turns are their own."""
    return to_upright(image, {6: 8, 8: 6}.get(orientation, orientation))


def turned_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    return (size[1], size[0]) if orientation >= 5 else size
