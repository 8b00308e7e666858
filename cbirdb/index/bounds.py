"""Ruling rows out by their lower bounds, before any of them is compared."""

import math
from typing import NamedTuple

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.distances import from_form, measure
from cbirdb.index.cells import CELL, cells_in_block, home_cell
from cbirdb.index.layout import LEAD_AXES, Frames, Layout, coordinates, lead_weight
from cbirdb.index.nearest import FURTHEST, Goal, allowed, compare
from cbirdb.index.simplex import AXES
from cbirdb.intrinsics import floats_at, prefetch
from cbirdb.jit import inner_kernel, kernel, simd_kernel

# A first radius comes from this many rows round the query's own place, or more for a large k.
PROBE_ROWS = 128
# The rows that are bounded to guess what share of all rows would have to be compared.
TRIAL_ROWS = 128


class Position(NamedTuple):
    """The query's coordinates in a layout."""

    lead: Array
    fine: Array
    slack: Array  # for the query's rounding and the rows': for each term, then for the lead


@kernel
def locate(layout: Layout, goal: Goal) -> Position:
    """Compare the query with the pivots."""
    to_pivots = np.empty((1, len(goal.terms), len(layout.pivots)), np.float32)
    for t in range(len(goal.terms)):
        term = goal.terms[t]
        first, last = term.offset, term.offset + term.width
        for pivot in range(len(layout.pivots)):
            to_pivots[0, t, pivot] = measure(
                term.code, layout.pivots[pivot, first:last], goal.vector[first:last]
            )
    frames = Frames(layout.terms, layout.simplex, layout.lead_origin, layout.lead_axes)
    lead, fine, slack = coordinates(frames, to_pivots)
    for t in range(len(goal.terms)):
        slack[t] += layout.terms[t].slack
    slack[-1] += layout.lead_slack[0]
    return Position(lead[0], fine[0], slack)


@kernel
def lead_radius(layout: Layout, goal: Goal, position: Position) -> float:
    """The radius in lead coordinates that holds every image within the limit."""
    limit, least = goal.limit[FURTHEST], math.inf
    for t in range(len(goal.terms)):
        term, weight = layout.terms[t], goal.terms[t].weight
        if term.lead_weight > 0:
            if weight == 0 or limit == math.inf:
                return math.inf
            least = min(least, lead_weight(term.hilbert_form, weight, limit) / term.lead_weight)
    return float(math.sqrt(limit / least) * (1 + 1e-5) + position.slack[-1])


@inner_kernel
def _square_to_box(boxes: Array, cell: int, point: Array) -> float:
    total = zero = np.float32(0)
    for axis in range(LEAD_AXES):
        below, above = boxes[cell, 0, axis] - point[axis], point[axis] - boxes[cell, 1, axis]
        gap = (below if below > zero else zero) + (above if above > zero else zero)
        total += gap * gap
    return float(total)


@simd_kernel
def _within_lead(layout: Layout, goal: Goal, position: Position, cells: Ids) -> Ids:
    """The allowed rows of these cells whose lead bound is within the limit."""
    radius = lead_radius(layout, goal, position)
    lead, boxes, point, square = layout.lead, layout.boxes, position.lead, np.float32(radius * radius)
    rows, count, totals = np.empty(len(cells) * CELL, np.int64), 0, np.empty(CELL, np.float32)
    for place, cell in enumerate(cells):
        if _square_to_box(boxes, cell, point) > square:
            continue
        if place + 1 < len(cells):
            prefetch(lead.ctypes.data + cells[place + 1] * lead.strides[0], lead.strides[0])
        values = floats_at(np.int64(lead.ctypes.data) + cell * lead.strides[0], LEAD_AXES * CELL)
        for row in range(CELL):
            total = np.float32(0)
            for axis in range(LEAD_AXES):
                gap = values[axis * CELL + row] - point[axis]
                total += gap * gap
            totals[row] = total
        for row in range(min(CELL, len(layout.ids) - cell * CELL)):
            rows[count] = cell * CELL + row
            count += int(totals[row] <= square)
    kept = 0
    for row in rows[:count]:
        rows[kept] = row
        kept += int(allowed(goal, layout.ids[row]))
    return rows[:kept]


@simd_kernel
def _within_fine(layout: Layout, goal: Goal, position: Position, rows: Ids) -> tuple[Ids, Array]:
    """The ids of the rows that are allowed and whose bound is within the limit, and each term's bound."""
    fine, point, terms, limit = layout.fine, position.fine, layout.terms, goal.limit[FURTHEST]
    ids, bounds, count = np.empty(len(rows), np.int64), np.empty((len(rows), len(terms))), 0
    for i in range(len(rows)):
        if i + 8 < len(rows):
            prefetch(fine.ctypes.data + rows[i + 8] * fine.strides[0], fine.strides[0])
        row, total = rows[i], 0.0
        for t in range(len(terms)):
            term = terms[t]
            if term.metric_form == term.hilbert_form:
                square = np.float32(0)
                for axis in range(AXES):
                    gap = np.float32(np.int16(fine[row, t, axis] - point[t, axis]))
                    square += gap * gap
                steps = math.sqrt(square) * (1 - 1e-6)
            else:
                widest = np.int16(0)
                for axis in range(AXES):
                    widest = max(widest, np.int16(abs(np.int16(fine[row, t, axis] - point[t, axis]))))
                steps = float(widest)
            length = max(steps * term.step - position.slack[t], 0.0)
            bounds[count, t] = goal.terms[t].weight * from_form(term.metric_form, length)
            total += bounds[count, t]
        if total <= limit and allowed(goal, layout.ids[row]):
            ids[count] = layout.ids[row]
            count += 1
    return ids[:count], bounds[:count]


@kernel
def _compare_rows(
    layout: Layout, goal: Goal, position: Position, rows: Ids, held: Ids, held_at: Array
) -> tuple[Ids, Array, int]:
    ids, bounds = _within_fine(layout, goal, position, rows)
    order = np.argsort(bounds.sum(axis=1), kind="mergesort")
    return compare(goal, ids[order], bounds[order], held, held_at)


@kernel
def visit(
    layout: Layout, goal: Goal, position: Position, cells: Ids, held: Ids, held_at: Array
) -> tuple[Ids, Array, int]:
    """`compare` for the rows of these cells that no bound rules out.

    The cells come nearest first and go in growing rounds, so that the limit has fallen before most are read.
    """
    compared, done, size = 0, 0, 16
    while done < len(cells):
        rows = _within_lead(layout, goal, position, cells[done : done + size])
        held, held_at, count = _compare_rows(layout, goal, position, rows, held, held_at)
        compared, done, size = compared + count, done + size, min(size * 3, 1024)
    return held, held_at, compared


@kernel
def visit_rows(layout: Layout, goal: Goal, rows: Ids) -> tuple[Ids, Array, int]:
    """`visit` for the few rows that a narrow filter leaves, which would be scattered over many cells."""
    position, held, held_at = locate(layout, goal), np.empty(0, np.int64), np.empty(0)
    compared, done, size = 0, 0, PROBE_ROWS
    while done < len(rows):
        held, held_at, count = _compare_rows(layout, goal, position, rows[done : done + size], held, held_at)
        compared, done, size = compared + count, done + size, size * 4
    return held, held_at, compared


@kernel
def _home_cells(layout: Layout, goal: Goal, position: Position) -> tuple[int, int]:
    """The range of cells round the query's own that holds enough allowed rows to give a first radius."""
    cells = len(layout.boxes)
    first = last = home_cell(layout.cut_axes, layout.cut_values, position.lead)
    home, rows = first, 0
    while rows < max(PROBE_ROWS, 4 * goal.k) and last - first < cells:
        if first == 0 or (last < cells and last - home <= home - first):
            cell, last = last, last + 1
        else:
            cell = first = first - 1
        for image in layout.ids[cell * CELL : (cell + 1) * CELL]:
            rows += allowed(goal, image)
    return first, last


@kernel
def _surviving_share(layout: Layout, goal: Goal, position: Position) -> float:
    """A guess at the share of all rows that would be compared if the limit fell no further."""
    rows = np.arange(0, len(layout.ids), max(len(layout.ids) // TRIAL_ROWS, 1))
    return len(_within_fine(layout, goal, position, rows)[0]) / len(rows)


class Start(NamedTuple):
    """What the cells round the query's own have shown."""

    position: Position
    first: int  # of those cells
    last: int
    held: Ids  # as `compare` returns them
    held_at: Array
    compared: int
    radius: float  # in lead coordinates
    survivors: float  # a guess


@kernel
def probe(layout: Layout, goal: Goal) -> Start:
    position = locate(layout, goal)
    first, last = _home_cells(layout, goal, position)
    found = visit(layout, goal, position, np.arange(first, last), np.empty(0, np.int64), np.empty(0))
    survivors = _surviving_share(layout, goal, position) * len(layout.ids)
    return Start(
        position, first, last, found[0], found[1], found[2], lead_radius(layout, goal, position), survivors
    )


@kernel
def cells_within(layout: Layout, start: Start, blocks: Ids) -> Ids:
    """The cells of these blocks that are yet to be seen and can hold a result, nearest first."""
    boxes, point, size = layout.boxes, start.position.lead, cells_in_block(len(layout.boxes))
    cells, squares, count = np.empty(len(blocks) * size, np.int64), np.empty(len(blocks) * size), 0
    for block in blocks:
        for cell in range(block * size, min((block + 1) * size, len(boxes))):
            cells[count], squares[count] = cell, _square_to_box(boxes, cell, point)
            count += int(squares[count] <= start.radius**2 and not start.first <= cell < start.last)
    return cells[np.argsort(squares[:count], kind="mergesort")]
