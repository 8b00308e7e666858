"""Searching one collection from any number of threads, always at the version that the caller sees."""

import numpy as np

from cbirdb.search.query import Query
from cbirdb.search.search import Ranking, Search
from cbirdb.search.snapshot import Snapshot
from cbirdb.search.stats import Stats
from cbirdb.store.database import Database


class Searcher:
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
        return Search(query, snapshot, name).run()
