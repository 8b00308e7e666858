"""Segmentation without training: the lesion is the central patch that differs from the skin round it."""

from dataclasses import dataclass

import numpy as np

from cbirdb.arrays import Array, Mask
from cbirdb.regions.morphology import blurred, convex_hull, heaviest_part
from cbirdb.regions.scene import Scene

_RIM = 0.3  # the outer share of the field, taken for skin
_TOLERANCE = 6.0  # in Lab: cells of the rim that differ by more count for little
_STIFFNESS = np.diag([0, 0.02, 0.02, 0.05])  # against tilt and curvature
_FAINTEST_THRESHOLD = 1.0


@dataclass(frozen=True)
class Contrast:
    """How each cell differs from the skin that is expected there."""

    change: Array  # in Lab
    size: Array  # of the change, where being lighter counts for nothing
    threshold: float  # the size that best splits the picture in two


def contrast_of(scene: Scene) -> Contrast:
    change = scene.lab - _expected_skin(scene)
    size = np.sqrt(np.minimum(change[0], 0) ** 2 + change[1] ** 2 + change[2] ** 2)
    size = blurred(size * scene.field, 0.6)
    return Contrast(change, size, max(0.8 * _otsu(size[scene.field]), _FAINTEST_THRESHOLD))


def outline(scene: Scene, contrast: Contrast, strictness: float = 1.0) -> Mask:
    """The hull of the central patch above the threshold. Shadows gather at the edge, which must show more."""
    above = contrast.size * np.exp(-((0.6 * scene.radius) ** 4) / 2) > strictness * contrast.threshold
    return convex_hull(central_part(scene, above, contrast.size))


def ruled_belief(scene: Scene, contrast: Contrast) -> Array:
    """Above 0.5 in the lesion. People draw a smooth line a little outside the pigment."""
    return blurred(outline(scene, contrast), 2.0) + 0.2


def central_part(scene: Scene, mask: Mask, weights: Array) -> Mask:
    """Whoever takes the photo aims at the lesion."""
    return heaviest_part(mask, weights * np.exp(-((scene.radius / 0.4) ** 2) / 2))


def _expected_skin(scene: Scene) -> Array:
    """Lab as a tilted bowl, fitted to the rim of the field, less the cells that are unlike the rest of it."""
    radii = np.sort(scene.radius[scene.field])
    inner, middle = (radii[int(share * radii.size)] for share in (1 - _RIM, 1 - _RIM / 2))
    rim = scene.field & (scene.radius >= inner)
    y, x = np.indices(rim.shape, np.float32)
    terms = np.stack(
        [np.ones_like(y), y / rim.shape[0] - 0.5, x / rim.shape[1] - 0.5, scene.radius**2 - middle**2]
    )
    known, colors = terms[:, rim], scene.lab[:, rim]
    residual = colors - np.sort(colors)[:, colors.shape[1] // 2, None]
    for _ in range(3):
        weighted = known / (1 + (residual**2).sum(axis=0) / _TOLERANCE**2) ** 2
        normal = weighted @ known.T + _STIFFNESS * weighted[0].sum()
        fit = np.linalg.solve(normal, weighted @ colors.T).T.astype(np.float32)
        residual = colors - fit @ known
    expected: Array = (fit @ terms.reshape(4, -1)).reshape(scene.lab.shape)
    return expected


def _otsu(values: Array) -> float:
    step = max(float(values.max()), 1e-3) / 63.5
    counts = np.bincount((values / step).astype(np.intp), minlength=64).astype(np.float64)
    below, moment = counts.cumsum(), (counts * np.arange(64)).cumsum()
    between = (moment[-1] * below - moment * below[-1]) ** 2 / (below * (below[-1] - below) + 1e-9)
    return float(between[:-1].argmax() + 1) * step
