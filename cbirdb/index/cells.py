"""Cells: runs of rows that lie close together, so that one lower bound can stand for them all."""

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.jit import kernel

CELL = 64  # rows


@kernel
def split_into_cells(points: Array) -> tuple[Ids, Array, Array]:
    """Halve the rows again and again along their widest axis.

    Returns their new order, and the axis and value of the cut before each cell.
    """
    order = np.arange(len(points))
    cells = -(-len(points) // CELL)
    cut_axes, cut_values = np.zeros(cells, np.int64), np.zeros(cells)
    spans = [(0, cells)]
    while spans:
        first, last = spans.pop()
        if last - first < 2:
            continue
        rows = order[first * CELL : last * CELL]
        sample = points[rows[:: max(len(rows) // 256, 1)]]
        widest = -1.0
        middle = (first + last) // 2
        for axis in range(points.shape[1]):
            spread = sample[:, axis].var()
            if spread > widest:
                widest, cut_axes[middle] = spread, axis
        values = points[:, cut_axes[middle]][rows].astype(np.float64)
        ranks = np.argsort(values, kind="mergesort")
        cut_values[middle] = values[ranks[(middle - first) * CELL]]
        for position, row in enumerate(rows[ranks]):
            rows[position] = row
        spans.append((first, middle))
        spans.append((middle, last))
    return order, cut_axes, cut_values


@kernel
def home_cell(cut_axes: Array, cut_values: Array, point: Array) -> int:
    """The cell that a point would be put in."""
    first, last = 0, len(cut_axes)
    while last - first > 1:
        middle = (first + last) // 2
        first, last = (first, middle) if point[cut_axes[middle]] < cut_values[middle] else (middle, last)
    return first


def balls(points: Array) -> tuple[Array, Array]:
    """The centre of each cell of rows that are already in order, and how far its rows reach from there."""
    filler = np.repeat(points[-1:], -len(points) % CELL, axis=0)
    cells = np.concatenate([points, filler]).reshape(-1, CELL, points.shape[1])
    centres = cells.mean(axis=1)
    cells -= centres[:, None]
    return centres, np.sqrt(np.einsum("cra,cra->cr", cells, cells).max(axis=1))
