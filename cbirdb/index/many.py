"""Many stored images as queries, in one call. Near queries in a row find each other's rows in the cache."""

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.index.bitmaps import leave_out_case
from cbirdb.index.bounds import cells_within, probe, visit
from cbirdb.index.layout import Layout
from cbirdb.index.nearest import FURTHEST, LAST_ID, Goal, compare, confirm
from cbirdb.intrinsics import floats_at
from cbirdb.jit import kernel


@kernel
def _restore_case(bitmap: Array, source: Array, first: int, next_in_case: Array) -> None:
    """Undo `leave_out_case`."""
    while first >= 0:
        bitmap[first >> 3] = source[first >> 3]
        first = next_in_case[first] if len(next_in_case) else -1


@kernel
def nearest_to_each(
    layout: Layout,
    tail: Ids,
    allowed_ids: Ids,
    most_survivors: float,
    wanted: Goal,
    radius: float,
    next_in_case: Array,
    queries: Ids,
) -> tuple[Ids, Array]:
    """Query x k ids, filled up with 0, and their distances.

    A query leaves out its own case, or only itself where `next_in_case` is empty.
    """
    ids, distances = np.zeros((len(queries), wanted.k), np.int64), np.zeros((len(queries), wanted.k))
    blocks, no_bounds = np.arange(len(layout.centres)), np.empty((0, 0))
    terms, vector, among = wanted.terms, wanted.vector.copy(), wanted.among.copy()
    goal = Goal(terms, vector, wanted.k, wanted.per_case, wanted.cases, among, wanted.limit.copy())
    for row, query in enumerate(queries):
        for term in terms:
            stored = floats_at(term.address + query * term.width * 4, term.width)
            for place in range(term.width):
                vector[term.offset + place] = stored[place]
        goal.limit[FURTHEST], goal.limit[LAST_ID] = wanted.limit[FURTHEST], wanted.limit[LAST_ID]
        own = int(wanted.cases[query] if len(next_in_case) else query)
        leave_out_case(among, own, next_in_case)

        start = probe(layout, goal)
        if start.survivors > most_survivors:
            held = compare(goal, allowed_ids, no_bounds, start.held[:0], start.held_at[:0])[0]
        else:
            cells = cells_within(layout, start, blocks)
            held, held_at, _ = visit(layout, goal, start.position, cells, start.held, start.held_at)
            held = compare(goal, tail, no_bounds, held, held_at)[0]
        found, found_at = confirm(goal, held, radius)
        for place in range(len(found)):
            ids[row, place], distances[row, place] = found[place], found_at[place]
        _restore_case(among, wanted.among, own, next_in_case)
    return ids, distances
