"""A photo as the segmenters see it: on a coarse grid, without hair, and with its field of view."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from PIL import Image

from cbirdb.arrays import Array, Mask, Pixels
from cbirdb.regions.morphology import closed, grown, parts_touching

GRID_SIDE, _SHORTEST_SIDE = 64, 16
_LEVELS = np.arange(256) / 255
_LINEAR = np.where(_LEVELS > 0.04045, ((_LEVELS + 0.055) / 1.055) ** 2.4, _LEVELS / 12.92).astype(np.float32)
_TO_XYZ = np.array([[0.4340, 0.3762, 0.1898], [0.2127, 0.7152, 0.0721], [0.0178, 0.1095, 0.8727]], np.float32)
_TO_LAB = np.array([[0, 116, 0], [500, -500, 0], [0, 200, -200]], np.float32)


@dataclass(frozen=True)
class Scene:
    lab: Array  # 3 x height x width
    field: Mask  # not vignette, nor transparent; never empty
    radius: Array  # from the centre: 1 at the middle of each edge


def scene_of(pixels: Pixels, visible: Mask | None = None) -> Scene:
    height, width = pixels.shape[:2]
    rows, columns = (max(round(n * GRID_SIDE / max(height, width)), _SHORTEST_SIDE) for n in (height, width))
    fine = resized(pixels, (2 * rows, 2 * columns)).transpose(2, 0, 1).copy()
    shaved = np.stack([closed(plane, 1) for plane in fine])
    lab, radius = _lab(_halved(shaved)), _radius(rows, columns)
    field = ~_vignette(lab[0], radius)
    if visible is not None:
        field &= resized(visible.astype(np.float32), field.shape) > 0.99
    return Scene(lab, field if field.any() else ~field, radius)


def resized(plane: Array, shape: tuple[int, ...]) -> Array:
    """Means of the pixels that are covered, or a linear interpolation if the shape is larger."""
    resample = Image.Resampling.BOX if shape[1] <= plane.shape[1] else Image.Resampling.BILINEAR
    return np.asarray(Image.fromarray(plane).resize((shape[1], shape[0]), resample))


def _halved(planes: Array) -> Array:
    rows = planes[..., ::2, :].astype(np.uint16) + planes[..., 1::2, :]
    result: Array = (rows[..., ::2] + rows[..., 1::2] + 2) >> 2
    return result


def _lab(planes: Array) -> Array:
    xyz = _TO_XYZ @ _LINEAR.take(planes.reshape(3, -1))
    lab: Array = _TO_LAB @ np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116)
    lab[0] -= 16
    return lab.reshape(planes.shape)


@lru_cache(maxsize=128)
def _radius(rows: int, columns: int) -> Array:
    y, x = ((2 * np.arange(n, dtype=np.float32) + 1) / n - 1 for n in (rows, columns))
    result: Array = np.hypot(y[:, None], x)
    return result


def _vignette(lightness: Array, radius: Array) -> Mask:
    """What is dark, far from the centre and joined to a corner."""
    bright = np.sort(lightness, axis=None)[lightness.size * 9 // 10]
    dark = ((lightness < 0.6 * bright) & (radius > 1.0)) | ((lightness < 0.2 * bright) & (radius > 0.6))
    return grown(parts_touching(dark, radius > 1.3), 2)
