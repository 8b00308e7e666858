"""From a query to ranked ids."""

import time
from dataclasses import dataclass

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.hierarchy import Vote, shortlist_size
from cbirdb.index.nearest import Goal, leave_out_case, with_rounding
from cbirdb.picture import Picture
from cbirdb.search.planner import count_allowed, find_nearest
from cbirdb.search.query import EVERYTHING, Query
from cbirdb.search.reranking import search_hierarchy
from cbirdb.search.snapshot import Snapshot
from cbirdb.search.space import Space
from cbirdb.search.subject import Subject
from cbirdb.store.database import Database

_PLANS = {"sql": "pruned in SQL", "bounds": "pruned by bounds", "scan": "sequential scan"}


@dataclass(frozen=True)
class Stats:
    metric: str
    plan: str  # sql, bounds or scan
    candidates: int  # the images that the filter and the case rules allow
    compared: int
    dropped_in_sql: int
    seconds: float
    training: str | None = None  # its id, if the metric is a trained one
    votes: tuple[Vote, ...] = ()  # a hierarchy's, from the root down

    @property
    def pruned(self) -> int:
        return self.candidates - self.compared

    def __str__(self) -> str:
        training = f" (training {self.training})" if self.training else ""
        share = self.compared / max(self.candidates, 1)
        return (
            f"metric {self.metric}{training}, {_PLANS[self.plan]}: {self.candidates:,} candidates, "
            f"{self.pruned:,} pruned, {self.compared:,} compared ({share:.1%}), {self.seconds * 1000:,.1f} ms"
        ) + "".join(f"; group {vote.group} won {vote.share:.0%} of the vote" for vote in self.votes)


@dataclass(frozen=True)
class Ranking:
    ids: Ids
    distances: Array
    paths: list[str]
    stats: Stats
    picture: Picture | None = None  # the query's, unless it is a stored image
    doubtful: bool = False  # its outline


class Searcher:
    """Searches one collection, from any number of threads."""

    def __init__(self, db: Database) -> None:
        # Never the caller's connection: a statement on that would wait for the one that is calling.
        self._db = db.cursor()
        self._snapshot: Snapshot | None = None

    def snapshot(self, version: int) -> Snapshot:
        """The collection at the version that the caller sees, which must be the committed one."""
        snapshot = self._snapshot
        if snapshot is None or snapshot.version != version:
            snapshot = self._snapshot = Snapshot(self._db, version)
        return snapshot

    def search(self, query: Query, version: int) -> Ranking:
        snapshot = self.snapshot(version)
        name = snapshot.metrics.resolve(query.metric)
        if name not in snapshot.metrics:  # nothing was ever ingested
            return Ranking(np.empty(0, np.int64), np.empty(0), [], Stats(name, "scan", 0, 0, 0, 0))
        metric = snapshot.metrics[name]
        space = snapshot.space(metric.terms)
        started = time.perf_counter()

        subject = Subject(query, snapshot)
        records = space.records
        if query.weights is not None:
            records = records.copy()
            records["weight"] = [term.weight for term in metric.reweighted(query.weights).terms]
        among = _allowed(snapshot, space, query, subject.id)
        limit = np.array([with_rounding(records, query.reach)])
        per_case = min(int(query.per_case or EVERYTHING), EVERYTHING)
        goal = Goal(records, subject.vector(space), query.count, per_case, snapshot.cases, among, limit)
        candidates = count_allowed(goal)
        if metric.branches:
            shortlist = min(int(query.shortlist or shortlist_size(candidates)), candidates)
            found, votes = search_hierarchy(snapshot, name, subject, goal, shortlist, query.reach, query.scan)
        else:
            found, votes = find_nearest(space, goal, query.reach, query.scan), []

        seconds = time.perf_counter() - started
        training = (
            snapshot.metrics.trainings[name].training_id if name in snapshot.metrics.trainings else None
        )
        counts = candidates, found.compared, found.dropped_in_sql
        stats = Stats(name, found.plan, *counts, seconds, training, tuple(votes))
        return Ranking(
            found.ids, found.distances, snapshot.paths(found.ids), stats, subject.picture, subject.doubtful
        )


def _allowed(snapshot: Snapshot, space: Space, query: Query, own_id: int | None) -> Array:
    """A bitmap of the images that may be found."""
    bitmap = space.everything.copy()
    if query.among is not None:
        chosen = np.frombuffer(query.among, np.uint8)[: len(bitmap)]
        bitmap[: len(chosen)] &= chosen
        bitmap[len(chosen) :] = 0
    if own_id is not None and query.same_case:
        bitmap[own_id >> 3] &= 255 - (1 << (own_id & 7))
    elif own_id is not None:
        leave_out_case(bitmap, int(snapshot.cases[own_id]), snapshot.next_in_case)
    return bitmap
