"""Cutting a rectangle out of a picture."""

from typing import Any

import numpy as np

from cbirdb.arrays import Array
from cbirdb.errors import ImageError
from cbirdb.picture import Picture

FULL_SCALE = 2**31  # a long side that reduces no picture


def checked_box(box: Any, size: tuple[int, int]) -> tuple[int, int, int, int]:
    """Left, top, width and height, within a picture of this width and height."""
    try:
        left, top, width, height = (round(float(number)) for number in box)
    except (TypeError, ValueError, OverflowError):
        raise ImageError(f"a box is four numbers, left, top, width and height, but this is {box}") from None
    if min(left, top) < 0 or min(width, height) < 1 or left + width > size[0] or top + height > size[1]:
        raise ImageError(
            f"the box of {width} x {height} at {left}, {top} is not inside its {size[0]} x {size[1]} pixels"
        )
    return left, top, width, height


def cut_box(picture: Picture, box: Any) -> Array:
    """The pixels within the box, with alpha if some are transparent."""
    left, top, width, height = checked_box(box, (picture.pixels.shape[1], picture.pixels.shape[0]))
    inside = np.s_[top : top + height, left : left + width]
    if picture.visible is None:
        return picture.pixels[inside]
    return np.dstack([picture.pixels[inside], picture.visible[inside] * np.uint8(255)])
