"""Cutting a rectangle out of a picture."""

from typing import Any

import numpy as np

from cbirdb.arrays import Array
from cbirdb.errors import ImageError
from cbirdb.picture import Picture

FULL_SCALE = 2**31  # a long side that reduces no picture


def cut_box(picture: Picture, box: Any) -> Array:
    """The pixels within left, top, width and height, with alpha if some are transparent."""
    try:
        left, top, width, height = (round(float(number)) for number in box)
    except (TypeError, ValueError, OverflowError):
        raise ImageError(f"a box is four numbers, left, top, width and height, but this is {box}") from None
    rows, columns = picture.pixels.shape[:2]
    if min(left, top) < 0 or min(width, height) < 1 or left + width > columns or top + height > rows:
        raise ImageError(
            f"the box of {width} x {height} at {left}, {top} is not inside its {columns} x {rows} pixels"
        )
    inside = np.s_[top : top + height, left : left + width]
    if picture.visible is None:
        return picture.pixels[inside]
    return np.dstack([picture.pixels[inside], picture.visible[inside] * np.uint8(255)])
