"""Comparing images with a query, and keeping the nearest. Scans and pruned searches both end here."""

from typing import NamedTuple

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.distances import measure, surely_beyond
from cbirdb.intrinsics import floats_at, prefetch
from cbirdb.jit import inner_kernel, kernel

# A term as the kernels see it. Its matrix has a row for each cbir_id, and must outlive the record.
TERM = np.dtype(
    [
        ("address", np.int64),
        ("width", np.int64),
        ("offset", np.int64),  # of its part of the query vector
        ("code", np.int64),
        ("weight", np.float64),
    ]
)
# How far a float32 distance can be from the float64 one: relatively, and for each unit of weight.
RELATIVE_ERROR, ABSOLUTE_ERROR = 2e-5, 4e-6
# The parts of a limit: no result is further away, rounding included, and none has a higher id.
FURTHEST, LAST_ID = 0, 1


class Goal(NamedTuple):
    """What one search is after."""

    terms: Array  # TERM records
    vector: Array  # the query's features, end to end
    k: int
    per_case: int
    cases: Array  # a number for each cbir_id
    among: Array  # a bit for each cbir_id: the images that may be found
    limit: Array  # FURTHEST and LAST_ID; the threads of a search share it


@inner_kernel
def allowed(goal: Goal, image: int) -> bool:
    return bool(goal.among[image >> 3] >> (image & 7) & (image <= goal.limit[LAST_ID]))


@kernel
def with_rounding(terms: Array, distance: float) -> float:
    """A limit that loses nothing, though both the distance and those compared with it are float32."""
    weights = 0.0
    for term in terms:
        weights += term.weight
    return distance * (1 + 2 * RELATIVE_ERROR) + 2 * ABSOLUTE_ERROR * weights


@kernel
def first_limit(terms: Array, radius: float) -> Array:
    return np.array([with_rounding(terms, radius), np.inf])


@kernel
def first_k(goal: Goal, ids: Ids, distances: Array) -> Ids:
    """The positions of the k nearest, with at most `per_case` from one case. Ties keep their order."""
    order = np.argsort(distances, kind="mergesort")
    if goal.per_case >= goal.k:
        return order[: goal.k]
    cases = np.empty(len(order))
    for rank, position in enumerate(order):
        cases[rank] = goal.cases[ids[position]]
    by_case = np.argsort(cases, kind="mergesort")
    for i in range(goal.per_case, len(order)):
        if cases[by_case[i]] == cases[by_case[i - goal.per_case]]:
            order[by_case[i]] = -1
    return order[order >= 0][: goal.k]


@kernel
def term_distances(terms: Array, vector: Array, ids: Ids) -> Array:
    """Each weighted term's distance from the query to each image, in float64."""
    distances = np.zeros((len(ids), len(terms)))
    for t in range(len(terms)):
        term = terms[t]
        if term.weight > 0:
            asked = vector[term.offset : term.offset + term.width].astype(np.float64)
            for i in range(len(ids)):
                stored = floats_at(term.address + ids[i] * term.width * 4, term.width).astype(np.float64)
                distances[i, t] = term.weight * measure(term.code, stored, asked)
    return distances


@kernel
def total_distances(terms: Array, vector: Array, ids: Ids) -> Array:
    parts, totals = term_distances(terms, vector, ids), np.zeros(len(ids))
    for i in range(len(ids)):
        for t in range(len(terms)):
            totals[i] += parts[i, t]
    return totals


@kernel
def confirm(goal: Goal, held: Ids, radius: float) -> tuple[Ids, Array]:
    """The result among the images held: by float64 distance, then by id."""
    ids, count = held[np.argsort(held.astype(np.float64), kind="mergesort")], 0
    for image in ids:  # threads may hold the same image
        if count == 0 or image != ids[count - 1]:
            ids[count] = image
            count += 1
    distances = total_distances(goal.terms, goal.vector, ids[:count])
    best = first_k(goal, ids[:count], distances)
    best = best[distances[best] <= radius]
    return ids[best], distances[best]


@kernel
def _tighten(goal: Goal, ids: Ids, distances: Array, pruning: bool) -> int:
    """Lower the limit to the k-th distance, and move what is within it to the front. Returns how many."""
    best = first_k(goal, ids, distances)
    if len(best) == goal.k:
        goal.limit[FURTHEST] = min(goal.limit[FURTHEST], with_rounding(goal.terms, distances[best[-1]]))
    # Blank glass gives thousands of equal images. Once k are at 0, only a lower id can displace one.
    if pruning and len(best) == goal.k and distances[best[-1]] == 0 and len(ids) < 4 * goal.k + 16:
        equal = confirm(goal, ids[distances == 0], 0.0)[0]
        if len(equal) == goal.k:
            goal.limit[LAST_ID] = min(goal.limit[LAST_ID], equal[-1])
    kept = 0
    for i in range(len(ids)):
        if distances[i] <= goal.limit[FURTHEST] and ids[i] <= goal.limit[LAST_ID]:
            ids[kept], distances[kept] = ids[i], distances[i]
            kept += 1
    return kept


@inner_kernel
def _distance_within(goal: Goal, image: int, bounds: Array, row: int, total: float) -> float:
    """Put each term's distance in the place of its bound, until the total is known or passes the limit."""
    for t in range(len(goal.terms)):
        term = goal.terms[t]
        if term.weight > 0:
            stored = floats_at(term.address + image * term.width * 4, term.width)
            asked = floats_at(np.int64(goal.vector.ctypes.data) + term.offset * 4, term.width)
            if not len(bounds) and surely_beyond(
                term.code, stored, asked, (goal.limit[FURTHEST] - total) / term.weight
            ):
                return np.inf
            total += term.weight * measure(term.code, stored, asked) - (
                bounds[row, t] if len(bounds) else 0.0
            )
            if total > goal.limit[FURTHEST]:
                break
    return total


@inner_kernel
def _next_within(goal: Goal, ids: Ids, bounds: Array, start: int) -> tuple[int, float, int]:
    """The next position whose image is within the limit, its distance, and how many were compared."""
    first, compared = goal.terms[0], 0
    for i in range(start, len(ids)):
        total = 0.0
        if len(bounds):
            for t in range(len(goal.terms)):
                total += bounds[i, t]
            if total > goal.limit[FURTHEST]:
                break
            if ids[i] > goal.limit[LAST_ID]:
                continue
            if i + 1 < len(ids):
                prefetch(first.address + ids[i + 1] * first.width * 4, first.width * 4)
        elif not allowed(goal, ids[i]):
            continue
        elif i + 3 < len(ids):  # the processor reads ahead by itself, but not into a new page
            prefetch(first.address + ids[i + 3] * first.width * 4, first.width * 4)
        compared += 1
        total = _distance_within(goal, ids[i], bounds, i, total)
        if total <= goal.limit[FURTHEST]:
            return i, total, compared
    return len(ids), 0.0, compared


@kernel
def compare(goal: Goal, ids: Ids, bounds: Array, held: Ids, held_at: Array) -> tuple[Ids, Array, int]:
    """Add to the images held those that may be among the nearest. Also returns how many were compared.

    `bounds` has no rows in a scan. Otherwise it has each term's lower bound for each image, ordered by their
    sum, and comparing stops when that passes the limit.
    """
    count = len(held)
    found, found_at = np.empty(count + len(ids), np.int64), np.empty(count + len(ids))
    for i in range(count):
        found[i], found_at[i] = held[i], held_at[i]
    position, compared, review = int(np.int64(0)), 0, max(goal.k, count + 1)
    while position <= len(ids):
        position, distance, more = _next_within(goal, ids, bounds, position)
        if position < len(ids):
            found[count], found_at[count] = ids[position], distance
            count += 1
        if count >= review or position == len(ids):
            count = _tighten(goal, found[:count], found_at[:count], len(bounds) > 0)
            review = max(goal.k, count + count // 4 + 1)
        compared += more
        position += 1
    return found[:count], found_at[:count], compared
