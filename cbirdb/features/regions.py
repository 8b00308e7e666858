"""Which pixels a feature counts."""

from cbirdb.arrays import Mask
from cbirdb.errors import ImageError
from cbirdb.picture import Picture


def counted(picture: Picture, region: Mask | None = None) -> Mask | None:
    """The visible part of a region, or of the whole picture. None stands for every pixel."""
    if picture.pixels.size == 0 or (picture.visible is not None and not picture.visible.any()):
        raise ImageError("the image has no visible pixel")
    if region is None:
        return picture.visible
    return region if picture.visible is None else region & picture.visible
