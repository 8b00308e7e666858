"""Giving a picture its two regions: the lesion, and healthy skin."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from cbirdb.arrays import Array, Mask
from cbirdb.errors import ImageError
from cbirdb.picture import Picture
from cbirdb.regions.learning import learned_belief
from cbirdb.regions.morphology import filled, frame
from cbirdb.regions.rules import central_part, contrast_of, ruled_belief
from cbirdb.regions.scene import Scene, resized, scene_of
from cbirdb.regions.skin import healthy_skin

_FALLBACK_RADIUS = 0.5
_FAINTEST = 6.0  # in Lab
_BUSIEST_SKIN = 0.4  # of the lesion's contrast
_SMALLEST, _MOST_EDGE = 0.005, 0.1  # of the picture, and of its edge


def with_regions(
    picture: Picture, mask: Mask | None, segmenter: Mapping[str, Array] | None
) -> tuple[Picture, bool]:
    """The picture with a lesion and skin, neither of them empty, and whether they are doubtful.

    A supplied mask wins. Otherwise the learned segmenter draws one or, if that is None or empty, the rules.
    """
    shape = picture.pixels.shape[:2]
    visible = np.ones(shape, np.bool_) if picture.visible is None else picture.visible
    if not visible.any():
        raise ImageError("the image has no visible pixel")
    scene = scene_of(picture.pixels, picture.visible)
    if mask is None:
        lesion, doubtful = _segmented(scene, segmenter, visible)
    else:
        lesion, doubtful = mask & visible, bool(mask[frame(shape)].all())  # as an inverted mask does
        if not lesion.any():
            raise ImageError("the mask marks no visible pixel; mark the lesion in white, or give no mask")
    field = visible if scene.field.all() else visible & (resized(scene.field.astype(np.float32), shape) > 0.5)
    skin, is_ring = healthy_skin(picture.pixels, lesion, field if field.any() else visible)
    return replace(picture, lesion=lesion, skin=skin), doubtful or not is_ring


def _segmented(scene: Scene, segmenter: Mapping[str, Array] | None, visible: Mask) -> tuple[Mask, bool]:
    contrast = contrast_of(scene)
    belief = learned_belief(segmenter, scene, contrast) if segmenter else ruled_belief(scene, contrast)
    if not (found := (belief > 0.5).any()):
        belief = ruled_belief(scene, contrast)
    patch = filled(central_part(scene, belief > 0.5, belief))
    # The belief's own values place the border between the cells of the grid.
    belief = np.where(patch, np.maximum(belief, 0.51), np.where(belief > 0.5, 0, belief))
    lesion = visible & (resized(belief, visible.shape) > 0.5)
    if not lesion.any():
        centre = visible & (resized(scene.radius, visible.shape) < _FALLBACK_RADIUS)
        return centre if centre.any() else visible, True
    inside, outside = contrast.size[patch].mean(), contrast.size[scene.field & ~patch]
    unclear = inside < _FAINTEST or outside.sum() >= _BUSIEST_SKIN * inside * outside.size
    leaking = not segmenter and patch[frame(patch.shape)].mean() > _MOST_EDGE  # the rules follow shadows
    return lesion, bool(not found or unclear or leaking or patch.mean() < _SMALLEST)
