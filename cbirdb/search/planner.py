"""The exact k nearest in one space: by bounds where they pay, and by a scan where they cannot."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.distances import JENSEN_SHANNON
from cbirdb.index import bounds
from cbirdb.index.cells import CELL
from cbirdb.index.nearest import Goal, compare, confirm
from cbirdb.search.space import Index, Space
from cbirdb.threads import CORES, together

# Rough costs in nanoseconds. They choose among plans that give the same result.
ROW_COST, BIN_COST, LOGARITHM_COST, CELL_ROW_COST = 10, 0.1, 0.15, 10
WORTH_BOUNDS = 200_000  # a scan shorter than this beats any bound
WORTH_SQL = 1_800_000  # and one shorter than this leaves no time for a statement
WORTH_THREADS = 250_000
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


def count_allowed(goal: Goal) -> int:
    return int(np.bitwise_count(goal.among.view(np.uint64)).sum())


def allowed_ids(goal: Goal) -> Ids:
    return np.flatnonzero(np.unpackbits(goal.among, bitorder="little").view(bool))


def find_nearest(space: Space, goal: Goal, radius: float, scan: bool) -> Nearest:
    candidates = count_allowed(goal)
    if not candidates or not goal.k:
        return Nearest(_NO_IDS, _NO_DISTANCES, "scan", 0)
    row_cost = ROW_COST + sum(
        width * (BIN_COST + LOGARITHM_COST * (code == JENSEN_SHANNON))
        for _, width, _, code, weight in goal.terms.tolist()
        if weight
    )
    scan_cost = candidates * row_cost
    few_wanted = goal.k < candidates * HOPELESS_SHARE / 4 or radius < np.inf
    if space.index and not scan and few_wanted and scan_cost > WORTH_BOUNDS + len(space.ids):
        pruned = _prune(space.index, goal, candidates, row_cost, radius)
        if pruned:
            return pruned

    ids = allowed_ids(goal) if candidates < len(space.ids) / 2 else space.ids
    parts = np.array_split(ids, CORES) if scan_cost > WORTH_THREADS else [ids]
    held = together(lambda part: compare(goal, part, _NO_BOUNDS, _NO_IDS, _NO_DISTANCES), parts)
    return _confirmed(goal, held, radius, "scan")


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
        held.append(compare(goal, index.tail, _NO_BOUNDS, _NO_IDS, _NO_DISTANCES))
    return _confirmed(goal, held, radius, plan, dropped)


def _confirmed(goal: Goal, held: Sequence[Held], radius: float, plan: str, dropped: int = 0) -> Nearest:
    ids = np.concatenate([ids[distances <= goal.limit[0]] for ids, distances, _ in held])
    return Nearest(*confirm(goal, ids, radius), plan, sum(count for _, _, count in held), dropped)
