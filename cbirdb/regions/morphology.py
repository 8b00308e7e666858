"""Filters and shapes on small planes. Nothing lies outside a plane: its edge neither adds nor removes."""

from functools import lru_cache

import numpy as np

from cbirdb.arrays import Array, Mask
from cbirdb.jit import kernel


@kernel
def dilated(plane: Array, radius: int) -> Array:
    """The largest byte in the square round each pixel."""
    height, width = plane.shape
    result = np.zeros((height, width), np.uint8)
    line = np.zeros(width + 2 * radius, np.uint8)
    inner = line[radius : radius + width]
    for y in range(height):
        inner[:] = 0
        for other in range(max(y - radius, 0), min(y + radius + 1, height)):
            row = plane[other]
            for x in range(width):
                inner[x] = max(inner[x], row[x])
        out = result[y]
        for shift in range(2 * radius + 1):
            shifted = line[shift:]
            for x in range(width):
                out[x] = max(out[x], shifted[x])
    return result


def closed(plane: Array, radius: int) -> Array:
    """Bytes without the dark lines that are thinner than the square."""
    return ~dilated(~dilated(plane, radius), radius)


def opened(plane: Array, radius: int) -> Array:
    """Bytes without the bright specks that are smaller than the square."""
    return dilated(~dilated(~plane, radius), radius)


def grown(mask: Mask, radius: int) -> Mask:
    return dilated(mask.view(np.uint8), radius).view(np.bool_)


@kernel
def squared_distances(mask: Mask, reach: int) -> Array:
    """Each pixel's squared distance to the mask: exact up to `reach` (at most 120), and larger beyond."""
    height, width = mask.shape
    upright = np.full((height + 2, width), reach + 1, np.int16)
    for y in range(height):
        above, here, row = upright[y], upright[y + 1], mask[y]
        for x in range(width):
            here[x] = 0 if row[x] else min(above[x] + 1, reach + 1)
    result = np.full((height, width), (reach + 1) ** 2, np.int16)
    line = np.full(width + 2 * reach, (reach + 1) ** 2, np.int16)
    inner = line[reach : reach + width]
    for y in range(height - 1, -1, -1):
        below, here, out = upright[y + 2], upright[y + 1], result[y]
        for x in range(width):
            here[x] = min(here[x], np.int16(below[x] + 1))
        for x in range(width):
            inner[x] = here[x] * here[x]
        for shift in range(2 * reach + 1):
            shifted, across = line[shift:], np.int16((shift - reach) ** 2)
            for x in range(width):
                out[x] = min(out[x], np.int16(shifted[x] + across))
    return result


@kernel
def components(mask: Mask) -> Array:
    """The 4-connected parts of a mask, numbered from 1 in reading order."""
    height, width = mask.shape
    labels = np.zeros((height, width), np.int32)
    stack = np.empty((height * width, 2), np.int32)
    count = 0
    for top in range(height):
        for left in range(width):
            if not mask[top, left] or labels[top, left]:
                continue
            count += 1
            labels[top, left], stack[0, 0], stack[0, 1], size = count, top, left, 1
            while size:
                size -= 1
                row, column = stack[size, 0], stack[size, 1]
                for down, right in ((-1, 0), (1, 0), (0, -1), (0, 1)):
                    y, x = row + down, column + right
                    if 0 <= y < height and 0 <= x < width and mask[y, x] and not labels[y, x]:
                        labels[y, x], stack[size, 0], stack[size, 1] = count, y, x
                        size += 1
    return labels


def parts_touching(mask: Mask, seeds: Mask) -> Mask:
    labels = components(mask)
    touched = np.bincount(labels[seeds], minlength=labels.max() + 1) > 0
    return mask & touched[labels]


def heaviest_part(mask: Mask, weights: Array) -> Mask:
    labels = components(mask)
    totals = np.bincount(labels.ravel(), (weights * mask).ravel())
    part: Mask = mask & (labels == totals.argmax())
    return part


def frame(shape: tuple[int, ...], width: int = 1) -> Mask:
    """The pixels along the edge."""
    edge = np.ones(shape, np.bool_)
    edge[width:-width, width:-width] = False
    return edge


def filled(mask: Mask) -> Mask:
    return ~parts_touching(~mask, frame(mask.shape))


@kernel
def convex_hull(mask: Mask) -> Mask:
    """The pixels whose centres lie in the hull of a mask's centres."""
    height, width = mask.shape
    ends = np.full((2, height), np.inf)  # the first column, and the last one negated
    for y in range(height):
        for x in range(width):
            if mask[y, x]:
                ends[0, y], ends[1, y] = min(ends[0, y], x), -x
    for side in ends:
        y = int(np.argmax(side < np.inf))
        while True:  # wrap the side, corner by corner
            corner, slope = y, np.inf
            for other in range(y + 1, height):
                if (side[other] - side[y]) / (other - y) < slope:
                    corner, slope = other, (side[other] - side[y]) / (other - y)
            if corner == y or side[y] == np.inf:
                break
            for other in range(y + 1, corner):
                side[other] = side[y] + slope * (other - y)
            y = corner
    hull = np.zeros((height, width), np.bool_)
    for y in range(height):
        for x in range(width):
            hull[y, x] = ends[0, y] - 1e-6 <= x <= -ends[1, y] + 1e-6
    return hull


def blurred(planes: Array, sigma: float) -> Array:
    """A Gaussian blur over the last two axes."""
    height, width = planes.shape[-2:]
    result: Array = (
        _gaussian(height, sigma) @ planes.astype(np.float32, copy=False) @ _gaussian(width, sigma).T
    )
    return result


@lru_cache(maxsize=256)
def _gaussian(size: int, sigma: float) -> Array:
    spread = (np.arange(size)[:, None] - np.arange(size)) / sigma
    weights = np.exp(-(spread**2) / 2) * (abs(spread) <= 4)
    result: Array = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    return result
