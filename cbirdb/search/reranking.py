"""Search under a hierarchy: the exact first K at the root, then the votes and the reranking."""

from collections import Counter

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.hierarchy import Vote, descend
from cbirdb.index.bitmaps import leave_out
from cbirdb.index.nearest import Goal, total_distances
from cbirdb.metric import Branch, Metric
from cbirdb.search.planner import Nearest, find_nearest
from cbirdb.search.query import EVERYTHING, Query
from cbirdb.search.snapshot import Snapshot
from cbirdb.search.subject import Subject


def search_hierarchy(
    snapshot: Snapshot, name: str, subject: Subject, query: Query, goal: Goal, shortlist: int
) -> tuple[Nearest, list[Vote]]:
    metric, radius, scan = snapshot.metrics[name], query.reach, query.scan
    label = snapshot.metrics.trainings[name].label
    root = snapshot.space(metric.terms)
    first = find_nearest(
        root, goal._replace(k=shortlist, per_case=EVERYTHING, limit=goal.limit.copy()), radius, scan
    )
    own_case = -1 if subject.id is None else snapshot.cases[subject.id]

    def members(branch: Branch, ids: Ids) -> Array:
        return snapshot.labelled(label, branch.classes)[ids] & (snapshot.cases[ids] != own_case)  # type: ignore[no-any-return]

    def measure(node: Metric, ids: Ids) -> Array:
        space = snapshot.space(node.terms, indexed=False)
        return total_distances(space.records, subject.vector(space, query), ids)

    ids, distances, votes = descend(metric, first.ids, first.distances, members, measure)
    if len(_within_cap(goal, ids)) < goal.k and len(ids) == shortlist:
        among = goal.among.copy()
        leave_out(among, ids)
        rest = find_nearest(root, goal._replace(among=among), radius, scan)
        ids, distances = np.append(ids, rest.ids), np.append(distances, rest.distances)
        first = first._replace(compared=max(first.compared, len(first.ids) + rest.compared))
    kept = _within_cap(goal, ids)[: goal.k]
    return first._replace(ids=ids[kept], distances=distances[kept]), votes


def _within_cap(goal: Goal, ids: Ids) -> Ids:
    """The positions that are left when each case keeps its first `per_case`."""
    if goal.per_case >= len(ids):
        return np.arange(len(ids))
    taken: Counter[int] = Counter()
    kept = []
    for position, case in enumerate(goal.cases[ids].tolist()):
        taken[case] += 1
        if taken[case] <= goal.per_case:
            kept.append(position)
    return np.array(kept)
