"""One query on one version of a collection: from its record to ranked ids."""

import time
from dataclasses import dataclass

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.hierarchy import Vote, shortlist_size
from cbirdb.index.bitmaps import common, count_ids, leave_out, leave_out_case
from cbirdb.index.nearest import Goal, first_limit, term_distances
from cbirdb.metric import Metric
from cbirdb.search.planner import Nearest, find_nearest
from cbirdb.search.query import EVERYTHING, Query, as_ids
from cbirdb.search.reranking import search_hierarchy
from cbirdb.search.slides import nearest_slides, nearest_tiles
from cbirdb.search.snapshot import Snapshot
from cbirdb.search.stats import Stats
from cbirdb.search.subject import subjects_of


@dataclass(frozen=True)
class Ranking:
    ids: Ids
    distances: Array
    paths: list[str]
    stats: Stats
    search: "Search | None" = None  # None if nothing was ever ingested

    @property
    def columns(self) -> tuple[Ids, Array, list[str]]:
        return self.ids, self.distances, self.paths

    def why(self) -> list[dict[str, float]]:
        """For each result, each term's share of its distance."""
        return self.search.term_shares(self.ids, self.distances, self.stats.votes) if self.search else []


class Search:
    def __init__(self, query: Query, snapshot: Snapshot, name: str, metric: Metric | None = None) -> None:
        self.query, self.snapshot, self.name = query, snapshot, name
        self.metric = metric or snapshot.metrics[name]
        self.space = snapshot.space(self.metric.terms)
        self._started = time.perf_counter()
        self.subjects, self.picture = subjects_of(query, snapshot)
        self.subject = self.subjects[0]

    def goal(self, query: Query) -> Goal:
        """What the kernels need, for this subject under these options."""
        records = self.space.records
        if query.weights is not None:
            records = records.copy()
            records["weight"] = [term.weight for term in self.metric.reweighted(query.weights).terms]
        limit = first_limit(records, query.reach)
        per_case = min(int(query.per_case or EVERYTHING), EVERYTHING)
        vector = self.subject.vector(self.space, query)
        return Goal(records, vector, query.count, per_case, self.snapshot.cases, self._allowed(query), limit)

    def filtered(self, query: Query) -> Array:
        """A bitmap of the images that any subject may find."""
        everything, among = self.space.everything, query.among
        bitmap = everything.copy() if among is None else common(everything, np.frombuffer(among, np.uint8))
        if query.less_like is not None:
            leave_out(bitmap, as_ids(query.less_like))
        return bitmap

    def _allowed(self, query: Query) -> Array:
        bitmap, own = self.filtered(query), self.subject.id
        if own is not None and (query.whole_slide or query.slides):
            leave_out(bitmap, np.flatnonzero(self.snapshot.slide_of == self.snapshot.slide_of[own]))
        if own is not None and query.same_case:
            leave_out(bitmap, np.array([own]))
        elif own is not None:
            leave_out_case(bitmap, int(self.snapshot.cases[own]), self.snapshot.next_in_case)
        return bitmap

    def run(self) -> Ranking:
        query, snapshot, goal = self.query, self.snapshot, self.goal(self.query)
        candidates = count_ids(goal.among)
        votes: list[Vote] = []
        if query.slides or len(self.subjects) > 1:
            found = self._by_tiles(goal)
        elif self.metric.branches:
            shortlist = min(int(query.shortlist or shortlist_size(candidates)), candidates)
            found, votes = search_hierarchy(snapshot, self.name, self.subject, query, goal, shortlist)
        else:
            found = find_nearest(self.space, goal, query.reach, query.scan)
        training = snapshot.metrics.trainings.get(self.name)
        stats = Stats(
            self.name,
            found.plan,
            candidates,
            found.compared,
            found.dropped_in_sql,
            time.perf_counter() - self._started,
            training.training_id if training else None,
            tuple(votes),
        )
        return Ranking(found.ids, found.distances, snapshot.paths(found.ids), stats, self)

    def _by_tiles(self, goal: Goal) -> Nearest:
        """A hierarchy ranks these by its root alone."""
        query, space = self.query, self.space
        goals = [
            goal._replace(vector=tile.vector(space, query), limit=goal.limit.copy()) for tile in self.subjects
        ]
        if query.slides:
            return nearest_slides(space, goals, self.snapshot.slide_of, query.reach, query.scan)
        return nearest_tiles(space, goals, query.reach, query.scan)

    def term_shares(self, ids: Ids, distances: Array, votes: tuple[Vote, ...]) -> list[dict[str, float]]:
        """Under a hierarchy, a result's terms are those of the level that gave it its distance."""
        nodes: list[Metric] = [self.metric.reweighted(self.query.weights)]
        for vote in votes:
            nodes.append(next(branch.metric for branch in nodes[-1].branches if branch.name == vote.group))
        shares: list[dict[str, float]] = [{} for _ in ids]
        for node in nodes:
            space = self.snapshot.space(node.terms, indexed=False) if node is not nodes[0] else self.space
            records = space.records.copy()
            records["weight"] = [term.weight for term in node.terms]
            by_tile = np.array(
                [term_distances(records, tile.vector(space, self.query), ids) for tile in self.subjects]
            )
            totals = by_tile.cumsum(axis=2)[..., -1]  # summed in the kernel's order
            parts = by_tile[totals.argmin(axis=0), np.arange(len(ids))]
            for row in np.flatnonzero(totals.min(axis=0) == distances):
                shares[row] = dict.fromkeys((term.name for term in node.terms), 0.0)
                for term, part in zip(node.terms, parts[row].tolist(), strict=True):
                    shares[row][term.name] += part / (float(distances[row]) or 1)
        return shares
