"""The exact k nearest in one space: by bounds where they pay, and by a scan where they cannot."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.distances import JENSEN_SHANNON
from cbirdb.index import bounds
from cbirdb.index.bitmaps import count_ids, ids_of
from cbirdb.index.cells import CELL
from cbirdb.index.nearest import FURTHEST, Goal, compare, confirm
from cbirdb.search.space import Index, Space
from cbirdb.threads import CORES, together

# Rough costs in nanoseconds. They choose among plans that give the same result.
ROW_COST, BIN_COST, LOGARITHM_COST, CELL_ROW_COST = 10, 0.1, 0.15, 10
WORTH_BOUNDS = 200_000  # a scan shorter than this beats any bound
WORTH_SQL = 1_800_000  # and one shorter than this leaves no time for a statement
WORTH_THREADS = 250_000
SCATTERED_COST = 3  # times as much, for the rows that a filter leaves far apart
WORTH_LISTING = 60_000  # a narrow filter's scan that is shorter beats the bounds of its rows
NARROW_SHARE = 0.007  # below it, most cells hold no allowed row
# Rows that survive are read out of order, at about twice a scan's cost.
HOPELESS_SHARE = 0.4

_NO_IDS, _NO_DISTANCES, _NO_BOUNDS = np.empty(0, np.int64), np.empty(0), np.empty((0, 0))
Held = tuple[Ids, Array, int]  # as `compare` returns it


class Nearest(NamedTuple):
    ids: Ids
    distances: Array
    plan: str
    compared: int
    dropped_in_sql: int = 0  # about so many rows, whether or not the filter allows them


def find_nearest(space: Space, goal: Goal, radius: float, scan: bool) -> Nearest:
    candidates = count_ids(goal.among)
    if not candidates or not goal.k:
        return Nearest(_NO_IDS, _NO_DISTANCES, "scan", 0)
    row_cost = ROW_COST + sum(
        width * (BIN_COST + LOGARITHM_COST * (code == JENSEN_SHANNON))
        for _, width, _, code, weight in goal.terms.tolist()
        if weight
    )
    scan_cost = candidates * row_cost * (SCATTERED_COST if candidates < len(space.ids) / 8 else 1)
    few_wanted = goal.k < candidates * HOPELESS_SHARE / 4 or radius < np.inf
    if space.index and not scan and few_wanted:
        if candidates < NARROW_SHARE * len(space.ids) and scan_cost > WORTH_LISTING:
            return _prune_listed(space, space.index, goal, radius)
        worth_cells = scan_cost > WORTH_BOUNDS + len(space.ids)
        if worth_cells and (pruned := _prune(space.index, goal, candidates, row_cost, radius)):
            return pruned

    ids = ids_of(goal.among) if candidates < len(space.ids) / 2 else space.ids
    parts = np.array_split(ids, CORES) if scan_cost > WORTH_THREADS else [ids]
    return _confirmed(goal, together(partial(_scan, goal), parts), radius, "scan")


def _prune_listed(space: Space, index: Index, goal: Goal, radius: float) -> Nearest:
    ids = ids_of(goal.among)
    rows = space.places[ids]
    held = [bounds.visit_rows(index.layout, goal, rows[rows >= 0])]
    if len(index.tail):
        held.append(_scan(goal, ids[rows < 0]))
    return _confirmed(goal, held, radius, "bounds")


def _scan(goal: Goal, ids: Ids) -> Held:
    return compare(goal, ids, _NO_BOUNDS, _NO_IDS, _NO_DISTANCES)


def _prune(index: Index, goal: Goal, candidates: int, row_cost: float, radius: float) -> Nearest | None:
    """None where the bounds turn out too weak. The limit found by then still serves the scan."""
    layout = index.layout
    start = bounds.probe(layout, goal)
    if start.survivors > HOPELESS_SHARE * candidates:
        return None

    if candidates * row_cost > WORTH_SQL:
        plan, blocks = "sql", index.blocks.within(start.position.lead, start.radius)
    else:
        plan, blocks = "bounds", np.arange(len(layout.centres))
    dropped = (len(layout.centres) - len(blocks)) * len(layout.ids) // len(layout.centres)
    cells = bounds.cells_within(layout, start, blocks)

    def visit(part: Ids) -> Held:
        return bounds.visit(layout, goal, start.position, part, start.held, start.held_at)

    work = start.survivors * row_cost / 2 + len(cells) * CELL * (CELL_ROW_COST + len(goal.terms))
    parts = [cells[core::CORES].copy() for core in range(CORES)] if work > WORTH_THREADS else [cells]
    held = [(start.held, start.held_at, start.compared), *together(visit, parts)]
    if len(index.tail):
        held.append(_scan(goal, index.tail))
    return _confirmed(goal, held, radius, plan, dropped)


def _confirmed(goal: Goal, held: Sequence[Held], radius: float, plan: str, dropped: int = 0) -> Nearest:
    ids = np.concatenate([ids[distances <= goal.limit[FURTHEST]] for ids, distances, _ in held])
    return Nearest(*confirm(goal, ids, radius), plan, sum(count for _, _, count in held), dropped)
