"""Box counting and lacunarity of the dark parts of a region."""

import numpy as np

from cbirdb.arrays import Array, Vector, frozen
from cbirdb.features.planes import luminance
from cbirdb.features.regions import subject
from cbirdb.features.spread import quantiles, sampled
from cbirdb.features.structure import pooled
from cbirdb.jit import simd_kernel
from cbirdb.picture import Picture

CUTS = (0.1, 0.3, 0.5, 0.7, 0.9)  # the share of the region that counts as dark
BOXES = 5  # of 2, 4 .. 32 pixels
SETTINGS = {"cuts": CUTS, "boxes": BOXES}
FRACTAL_SIZE = len(CUTS) * 3 * BOXES


def fractal(picture: Picture) -> Vector:
    """For each cut: the outline's dimension, its slopes from box to box, its coverage, the lacunarities."""
    region, gray = subject(picture, picture.lesion), luminance(frozen(picture.pixels))
    cuts = quantiles(luminance(sampled(picture.pixels, region))[0].astype(np.float32), CUTS).astype(np.uint8)
    crossed, boxes, lacunarity = _count_boxes(gray, frozen(region), cuts)
    slopes = -np.diff(np.log2(np.maximum(crossed, 1)))
    parts = [slopes.mean(axis=1, keepdims=True), slopes, crossed / boxes, np.log(lacunarity)]
    return np.concatenate(parts, axis=1, dtype=np.float32).ravel()


@simd_kernel
def _count_boxes(gray: Array, region: Array, cuts: Array) -> Array:
    """By cut and size: boxes with both dark and light, boxes in the region, and the lacunarity."""
    counts, areas = np.empty((3, len(cuts), BOXES)), [pooled(region.astype(np.float32))]
    for _ in range(1, BOXES):
        areas.append(pooled(areas[-1]))
    dark = np.empty(gray.shape, np.float32)
    levels, inside, marks = gray.reshape(-1), region.reshape(-1), dark.reshape(-1)
    for which, cut in enumerate(cuts):
        for i in range(len(marks)):
            marks[i] = inside[i] & (levels[i] <= cut)
        masses = dark
        for size in range(BOXES):
            masses = pooled(masses)
            mass, area = masses.reshape(-1), areas[size].reshape(-1)
            crossed = boxes = first = second = total = np.float32(0)
            for i in range(len(mass)):
                crossed += np.float32((mass[i] > 0) & (mass[i] < area[i]))
                boxes += np.float32(area[i] > 0)
                first, total = first + mass[i], total + area[i]
                second += mass[i] * mass[i] / max(area[i], np.float32(1))
            counts[0, which, size], counts[1, which, size] = crossed, boxes
            counts[2, which, size] = second * total / (first * first)
    return counts
