"""The eight EXIF orientations, and turning an image between how it is stored and how it is seen."""

from PIL import ExifTags, Image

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


def stated_orientation(image: Image.Image) -> int | None:
    try:
        return valid_orientation(image.getexif().get(ExifTags.Base.Orientation))
    except DECODER_ERRORS:  # damaged EXIF is no reason to lose the pixels
        return None


def valid_orientation(tag: object) -> int | None:
    return int(tag) if isinstance(tag, int) and 1 <= tag <= 8 else None


def to_upright(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(_UPRIGHT[orientation]) if orientation in _UPRIGHT else image


def to_stored(image: Image.Image, orientation: int) -> Image.Image:
    """The inverse of `to_upright`. All but the quarter turns are their own."""
    return to_upright(image, {6: 8, 8: 6}.get(orientation, orientation))


def turned_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    return (size[1], size[0]) if orientation >= 5 else size


def whole_blocks(
    size: tuple[int, int], block: tuple[int, int], orientation: int
) -> tuple[int, int, int, int]:
    """The box of a stored image that whole blocks cover, when they are laid from its upright top left."""
    spare_x, spare_y = size[0] % block[0], size[1] % block[1]
    left = spare_x if orientation in (2, 3, 7, 8) else 0
    top = spare_y if orientation in (3, 4, 6, 7) else 0
    return left, top, left + size[0] - spare_x, top + size[1] - spare_y
