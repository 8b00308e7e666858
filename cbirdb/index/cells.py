"""Cells and blocks: runs of rows that lie close together, so that one lower bound can stand for them all."""

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.jit import kernel

CELL = 64  # rows
MOST_BLOCKS = 512


@kernel
def _middle(first: int, last: int) -> int:
    """Where a run of cells is cut: after a power of two, so that every block is one branch."""
    half = 1
    while 2 * half < last - first:
        half *= 2
    return first + half


@kernel
def split_into_cells(points: Array) -> tuple[Ids, Array, Array]:
    """Cut the rows in two again and again along their widest axis.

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
        sample = points[rows[:: max(len(rows) // 128, 1)]]
        widest, middle = -1.0, _middle(first, last)
        for axis in range(points.shape[1]):
            spread = sample[:, axis].var()
            if spread > widest:
                widest, cut_axes[middle] = spread, axis
        values, cut = points[:, cut_axes[middle]][rows], (middle - first) * CELL
        ranks = np.argpartition(values, cut)
        cut_values[middle] = values[ranks[cut]]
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
        middle = _middle(first, last)
        first, last = (first, middle) if point[cut_axes[middle]] < cut_values[middle] else (middle, last)
    return first


@kernel
def cells_in_block(cells: int) -> int:
    size = 1
    while size * MOST_BLOCKS < cells:
        size *= 2
    return size


def in_cells(points: Array, order: Ids) -> Array:
    """Cell x axis x row, which lets a cell's rows be bounded side by side. The last row fills its cell."""
    filled = np.pad(order, (0, -len(order) % CELL), "edge")
    return points.take(filled, axis=0).reshape(-1, CELL, points.shape[1]).transpose(0, 2, 1).copy()


def boxes(cells: Array) -> Array:
    """Cell x (least, greatest) x axis."""
    return np.stack([cells.min(axis=2), cells.max(axis=2)], axis=1)


def balls(cells: Array) -> tuple[Array, Array]:
    """The centre of each block, and how far its rows reach from there."""
    size = cells_in_block(len(cells))
    blocks = np.split(cells, range(size, len(cells), size))
    centres = np.array([block.mean(axis=(0, 2)) for block in blocks])
    gaps = (block - centre[:, None] for block, centre in zip(blocks, centres, strict=True))
    return centres, np.array([np.linalg.norm(gap, axis=1).max() for gap in gaps])
