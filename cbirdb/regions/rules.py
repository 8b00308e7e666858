"""Segmentation that needs no training: the lesion is the central patch that differs from the skin round it."""

from dataclasses import dataclass

import numpy as np

from cbirdb.arrays import Array, Mask
from cbirdb.regions.morphology import blurred, convex_hull, heaviest_part
from cbirdb.regions.scene import Scene

P = dict(
    rim=0.7,
    wl=1.0,
    wa=1.0,
    wb=1.0,
    light=0.0,
    s=1.0,
    cs=0.6,
    f=0.8,
    ps=0.4,
    hull=0.5,
    s2=2.0,
    lev=0.3,
    pw=1.0,
    ridge=0.02,
    tol=3.0,
    oc=10.0,
)


@dataclass(frozen=True)
class Outline:
    change: Array  # each cell's Lab less that of the skin expected there
    contrast: Array  # the size of that change
    threshold: float
    belief: Array  # above 0.5 in the lesion


def outline(scene: Scene) -> Outline:
    change = scene.lab - _expected_skin(scene)
    darker = np.maximum(-change[0], P["light"] * change[0])
    size = np.sqrt(darker**2 + (P["wa"] * change[1]) ** 2 + (P["wb"] * change[2]) ** 2)
    contrast = blurred(size * scene.field, P["s"])
    weights = np.exp(-((scene.radius / P["oc"]) ** 2) / 2) * scene.field
    threshold = max(P["f"] * _otsu(contrast ** P["pw"], weights) ** (1 / P["pw"]), 1.0)
    central = np.exp(-((scene.radius / P["ps"]) ** 2) / 2)
    patch = heaviest_part(
        contrast * np.exp(-((scene.radius * P["cs"]) ** 4) / 2) > threshold, central * contrast
    )
    # People draw a smooth line a little outside the pigment.
    rounded = blurred(P["hull"] * convex_hull(patch) + (1 - P["hull"]) * patch, P["s2"])
    return Outline(change, contrast, threshold, rounded + (0.5 - P["lev"]))


def _expected_skin(scene: Scene) -> Array:
    """Lab as a tilted bowl, fitted to the rim of the field, less the cells that are unlike the rest of it."""
    radii = np.sort(scene.radius[scene.field])
    rim: Mask = scene.field & (scene.radius >= radii[int(P["rim"] * radii.size)])
    y, x = np.indices(rim.shape, np.float32)
    terms = np.stack(
        [
            np.ones_like(y),
            y / rim.shape[0] - 0.5,
            x / rim.shape[1] - 0.5,
            scene.radius**2 - radii[int((1 + P["rim"]) / 2 * radii.size)] ** 2,
        ]
    )
    known, colors = terms[:, rim], scene.lab[:, rim]
    residual = colors - np.sort(colors)[:, colors.shape[1] // 2, None]
    for _ in range(3):
        weighted = known / (1 + (residual**2).sum(axis=0) / P["tol"] ** 2) ** 2
        stiffness = np.diag([0, P["ridge"], P["ridge"], P.get("bowl", 0.05)]) * weighted[0].sum()
        fit = np.linalg.solve(weighted @ known.T + stiffness, weighted @ colors.T).T.astype(np.float32)
        residual = colors - fit @ known
    expected: Array = (fit @ terms.reshape(4, -1)).reshape(scene.lab.shape)
    return expected


def _otsu(values: Array, weights: Array) -> float:
    step = max(float(values.max()), 1e-3) / 63.5
    counts = np.bincount((values / step).astype(np.intp).ravel(), weights.ravel(), 64)
    below, moment = counts.cumsum(), (counts * np.arange(64)).cumsum()
    between = (moment[-1] * below - moment * below[-1]) ** 2 / (below * (below[-1] - below) + 1e-9)
    return float(between[:-1].argmax() + 1) * step
