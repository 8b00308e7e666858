"""Coordinates from pivot distances, such that the distance between two of them is a lower bound.

Classical scaling places the pivots in Euclidean space, and the squared distances to them then place any
image, linearly. The leading principal axes are kept, and the last axis is the length of what is left
(Connor et al., supermetric search).
"""

import math

import numpy as np

from cbirdb.arrays import Array
from cbirdb.distances import PLAIN, squared_form
from cbirdb.jit import inner_kernel

AXES = 32
# Pivot distances are float32 sums. This bounds the error of their squared form, relative to the largest.
ROUNDING = 1e-6
# Axes along which the pivots hardly spread would magnify that error.
LEAST_SPREAD = 1e-4
# Added under the last axis's root, relative to the pivots' spread. It only shortens bounds, and it stops
# the root from magnifying errors near 0.
SOFTENING = 1e-3


def principal_axes(points: Array, count: int) -> tuple[Array, Array]:
    """The points' mean, and their `count` leading axes as columns, padded with zeros."""
    mean = points.mean(axis=0)
    axes = np.linalg.eigh((points - mean).T @ (points - mean))[1][:, ::-1][:, :count]
    return mean, np.pad(axes, [(0, 0), (0, count - axes.shape[1])])


def fit_frame(form: int, between_pivots: Array, sample: Array) -> Array:
    """The affine map from squared pivot distances to the axes, and to the squared distance from the origin.

    Each axis has a row: a factor for each pivot, an offset, and the row's gain on errors.
    """
    squares = squared_form(form, between_pivots)
    count = len(squares)
    centring = np.eye(count) - 1 / count
    spreads, directions = np.linalg.eigh(-centring @ squares @ centring / 2)
    kept = spreads > max(LEAST_SPREAD * spreads[-1], 0 if form == PLAIN else ROUNDING)
    linear = -centring @ directions[:, kept] / np.sqrt(spreads[kept]) / 2
    offset = -squares.mean(axis=0) @ linear

    origin, axes = principal_axes(squared_form(form, sample) @ linear + offset, AXES - 1)
    radial = 1 / count - 2 * linear @ origin
    radial_offset = origin @ origin - 2 * offset @ origin - squares.mean() / 2
    matrix = np.column_stack([linear @ axes, radial])
    offsets = np.append((offset - origin) @ axes, radial_offset + SOFTENING * squares.mean())
    return np.vstack([matrix, offsets, np.abs(matrix).sum(axis=0)]).T.copy()


@inner_kernel
def place(form: int, frame: Array, to_pivots: Array, squares: Array, point: Array) -> float:
    """Write an image's coordinates to `point`, by way of `squares`. Returns how far rounding can move it."""
    largest = 0.0 if form == PLAIN else 1.0  # the other forms have absolute errors too
    for pivot in range(len(squares)):
        squares[pivot] = squared_form(form, np.float64(to_pivots[pivot]))
        largest = max(largest, squares[pivot])
    for axis in range(AXES):
        total = frame[axis, -2]
        for pivot in range(len(squares)):
            total += squares[pivot] * frame[axis, pivot]
        point[axis] = total

    rest, rest_error, axes_error = point[-1], ROUNDING * largest * frame[-1, -1], 0.0
    for axis in range(AXES - 1):
        error = ROUNDING * largest * frame[axis, -1]
        rest -= point[axis] ** 2
        rest_error += error * (2 * abs(point[axis]) + error)
        axes_error += error * error
    point[-1] = math.sqrt(max(rest, 0.0))
    root_error = min(math.sqrt(rest_error), rest_error / (point[-1] + 1e-300))
    return math.sqrt(axes_error + root_error * root_error)
