"""Which pixels a feature counts."""

import numpy as np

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


def subject(picture: Picture, region: Mask | None) -> Mask:
    """As `counted`, but always a mask, and never an empty one."""
    mask = counted(picture, region)
    if mask is None:
        return np.ones(picture.pixels.shape[:2], bool)
    if not mask.any():
        raise ImageError("the lesion mask covers no visible pixel")
    return mask


def skin_or(picture: Picture, otherwise: Mask) -> Mask:
    """The visible healthy skin, if there is any."""
    skin = None if picture.skin is None else counted(picture, picture.skin)
    return skin if skin is not None and skin.any() else otherwise
