"""What the neighbours say: a calibrated share for each diagnosis, with its nearest cases."""

from dataclasses import replace

import numpy as np

from cbirdb.arrays import Array
from cbirdb.errors import CbirError
from cbirdb.index.bitmaps import common
from cbirdb.index.nearest import Goal
from cbirdb.learning.calibration import NEIGHBOURS, own_scores
from cbirdb.search.planner import find_nearest
from cbirdb.search.query import Query
from cbirdb.search.search import Ranking

CASES_SHOWN = 5


def diagnose(ranking: Ranking, count: int) -> list[tuple[str, float, Ranking]]:
    """Each label with its share and its nearest cases, the likeliest first.

    The cases obey the query's filter, weights and feedback. A share holds only as it was calibrated, so it
    ignores them.
    """
    search = ranking.search
    if search is None or search.name not in search.snapshot.calibrations:
        raise CbirError(f"the metric {ranking.stats.metric} has no calibrated shares: run `cbirdb train`.")
    if len(search.subjects) > 1 or search.query.slides:
        raise CbirError("shares are calibrated for single images, not for slides: search by one tile.")
    snapshot, stats = search.snapshot, replace(ranking.stats, votes=())
    label, calibration = snapshot.calibrations[search.name]
    plain = search.goal(Query(search.query.image, NEIGHBOURS))
    asked = search.goal(replace(search.query, k=count))
    nearest, cases = np.full((1, len(calibration.classes), NEIGHBOURS), np.inf), []
    for place, name in enumerate(calibration.classes):
        members = np.packbits(snapshot.labelled(label, (name,)), bitorder="little")
        distances = find_nearest(search.space, _within(plain, members), np.inf, False).distances
        nearest[0, place, : len(distances)] = distances
        found = find_nearest(search.space, _within(asked, members), search.query.reach, False)
        cases.append(Ranking(found.ids, found.distances, snapshot.paths(found.ids), stats, search))
    scores = own_scores(search.metric, lambda name: search.subject.feature(name)[None], nearest.shape[:2])
    shares = calibration.shares(nearest, scores)[0].tolist()
    return sorted(zip(calibration.classes, shares, cases, strict=True), key=lambda entry: -entry[1])


def _within(goal: Goal, members: Array) -> Goal:
    return goal._replace(among=common(goal.among, members), limit=goal.limit.copy())
