"""What the learned segmenter knows of each cell of the grid: a column of numbers.

Colours enter only as differences from the photo's own skin. Given more, a network learns to recognise its
few hundred photos instead of their lesions.
"""

import numpy as np

from cbirdb.arrays import Array
from cbirdb.regions.morphology import blurred, convex_hull
from cbirdb.regions.rules import Contrast, central_part, outline
from cbirdb.regions.scene import Scene

VERSION = 3  # weights fit only the cues that they were learned on


def picture_cues(scene: Scene, contrast: Contrast) -> Array:
    """Contrast at three scales, the rules' outline at four thresholds, mottling, and the cell's place."""
    local = np.stack([*np.arcsinh(contrast.change / contrast.threshold), _strength(contrast)])
    outlines = np.stack([outline(scene, contrast, strictness) for strictness in (0.5, 0.75, 1.0, 1.4)])
    mottling = blurred(np.log1p(abs(scene.lab[1:] - blurred(scene.lab[1:], 1.0))), 2.5)
    return _columns(
        local,
        blurred(local, 2.0),
        blurred(local, 6.0),
        blurred(outlines, 1.5),
        blurred(outlines, 5.0),
        mottling - mottling.mean(axis=(1, 2), keepdims=True),
        scene.radius,
        scene.field,
    )


def context_cues(scene: Scene, contrast: Contrast, belief: Array) -> Array:
    """What a first answer says about each cell: its surroundings, and how well the picture bears it out."""
    belief, strength = belief.reshape(scene.field.shape), _strength(contrast)
    hull = convex_hull(central_part(scene, belief > 0.5, belief))
    maps = np.stack([belief, hull, _likeness(scene, belief)])
    slope = np.array(np.gradient(blurred(strength, 0.7)))
    return _columns(
        maps,
        *(blurred(maps, sigma) for sigma in (1.5, 4.0, 10.0)),
        np.full_like(belief, np.sqrt(belief.mean())),
        *_on_each_side(belief, strength, slope),
        *_in_rings(belief, strength, slope),
    )


def _strength(contrast: Contrast) -> Array:
    strength: Array = np.log1p(contrast.size / contrast.threshold)
    return strength


def _likeness(scene: Scene, belief: Array) -> Array:
    """Each cell's colour on the line from the mean of the skin (0) to that of the lesion (1)."""
    lab = scene.lab.reshape(3, -1)
    lesion, skin = (lab @ w.ravel() / (w.sum() + 1e-3) for w in (belief**2, (1 - belief) ** 2 * scene.field))
    axis = lesion - skin
    likeness: Array = np.clip((axis @ lab - axis @ skin) / (axis @ axis + 1), -1, 2)
    return likeness.reshape(belief.shape)


def _on_each_side(belief: Array, strength: Array, slope: Array) -> list[Array]:
    """The mean contrast, and its rise towards the lesion, in the nearby lesion and in the nearby skin."""
    inward = np.array(np.gradient(blurred(belief, 3.0)))
    rise = (inward * slope).sum(axis=0) / (np.sqrt((inward**2).sum(axis=0)) + 1e-3)
    sums = np.stack([np.ones_like(belief), rise, strength])[:, None] * np.stack([belief, 1 - belief])
    nearby = (blurred(sums, sigma) for sigma in (1.0, 3.0, 8.0))
    return [near[1:] / (near[0] + 0.05) for near in nearby]


def _in_rings(belief: Array, strength: Array, slope: Array) -> list[Array]:
    """A cell's ring of the lesion's ellipse, and the mean contrast and edge all round that ring."""
    weights = belief.ravel() ** 2
    weights /= weights.sum() + 1e-6
    places = np.indices(belief.shape, np.float32).reshape(2, -1)
    places -= (places @ weights)[:, None]
    spread = (places * weights) @ places.T + np.eye(2, dtype=np.float32)
    distance = np.minimum(np.sqrt((places * (np.linalg.inv(spread) @ places)).sum(axis=0)), 4.99)
    ring, edge = (4 * distance).astype(np.intp), np.sqrt((slope**2).sum(axis=0))
    counts = np.bincount(ring) + 1e-3
    means = (np.bincount(ring, plane.ravel()) / counts for plane in (strength, edge / (edge.mean() + 1e-4)))
    return [distance, *(mean[ring] for mean in means)]


def _columns(*planes: Array) -> Array:
    cells = planes[0][0].size
    return np.concatenate([plane.reshape(-1, cells) for plane in planes], dtype=np.float32)
