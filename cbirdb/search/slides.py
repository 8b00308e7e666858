"""Searches that start from many tiles, or end in whole slides.

A tile is as far from a query as from the nearest of the query's tiles. A slide is as far as the mean, over
the query's tiles, of the distance to its own nearest tile. Any file with frames or tiles counts as a slide.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.index.bitmaps import bitmap_of, ids_of
from cbirdb.index.nearest import Goal, first_k, first_limit
from cbirdb.search.planner import Nearest, find_nearest
from cbirdb.search.space import Space


def nearest_tiles(space: Space, goals: Sequence[Goal], radius: float, scan: bool) -> Nearest:
    found = [find_nearest(space, goal, radius, scan) for goal in goals]
    ids, distances = (
        np.concatenate([each.ids for each in found]),
        np.concatenate([each.distances for each in found]),
    )
    by_distance = np.argsort(distances)
    once = by_distance[np.unique(ids[by_distance], return_index=True)[1]]
    best = once[first_k(goals[0], ids[once], distances[once])]
    return Nearest(ids[best], distances[best], found[0].plan, _mean_compared(found, goals))


def nearest_slides(
    space: Space, goals: Sequence[Goal], slide_of: Array, radius: float, scan: bool
) -> Nearest:
    """Each slide is given by its tile that is nearest to any of the query's.

    Each query tile lists its nearest slides. A slide that a list lacks is no nearer than that list's last, so
    every slide has a lower bound, and they are measured in its order until it passes the k-th distance.
    """
    wanted = goals[0]
    tiles = ids_of(wanted.among)
    slides, place_of = np.unique(slide_of[tiles], return_inverse=True)
    listed = [
        find_nearest(
            space,
            _unlimited(goal, k=min(wanted.k + 1, len(slides)), per_case=1, cases=slide_of),
            np.inf,
            scan,
        )
        for goal in goals
    ]
    nearest, distances = np.zeros((len(slides), len(goals)), np.int64), np.empty((len(slides), len(goals)))
    for column, found in enumerate(listed):
        rows = np.searchsorted(slides, slide_of[found.ids])
        distances[:, column] = found.distances.max(initial=0)
        nearest[rows, column], distances[rows, column] = found.ids, found.distances

    bounds, measured = distances.mean(axis=1), []
    ids, means = np.empty(0, np.int64), np.empty(0)
    for row in np.argsort(bounds) if wanted.k else ():
        full = len(ids) == wanted.k
        if bounds[row] > radius or (full and bounds[row] > means[-1]):
            break
        own = bitmap_of(tiles[place_of == row], len(wanted.cases))
        for column in np.flatnonzero(nearest[row] == 0).tolist():
            measured.append(find_nearest(space, _unlimited(goals[column], k=1, among=own), np.inf, scan))
            nearest[row, column], distances[row, column] = measured[-1].ids[0], measured[-1].distances[0]
        if distances[row].mean() <= radius:
            ids, means = _with(
                wanted, ids, means, nearest[row, distances[row].argmin()], distances[row].mean()
            )
    return Nearest(ids, means, listed[0].plan, min(_mean_compared([*listed, *measured], goals), len(tiles)))


def _unlimited(goal: Goal, **changes: Any) -> Goal:
    return goal._replace(limit=first_limit(goal.terms, np.inf), **changes)


def _with(goal: Goal, ids: Ids, distances: Array, image: int, distance: float) -> tuple[Ids, Array]:
    ids, distances = np.append(ids, image), np.append(distances, distance)
    by_id = np.argsort(ids)
    best = by_id[first_k(goal, ids[by_id], distances[by_id])]
    return ids[best], distances[best]


def _mean_compared(found: Sequence[Nearest], goals: Sequence[Goal]) -> int:
    return sum(each.compared for each in found) // len(goals)
