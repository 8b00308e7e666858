"""From a query to ranked ids."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from cbirdb.arrays import Array, Ids, Vector
from cbirdb.errors import CbirError, ImageError
from cbirdb.features.catalog import matching_feature
from cbirdb.index.nearest import Goal, leave_out_case, with_rounding
from cbirdb.picture import Picture
from cbirdb.read.photos import read_picture
from cbirdb.search.planner import find_nearest
from cbirdb.search.query import EVERYTHING, Query, Source, is_whole
from cbirdb.search.snapshot import Snapshot
from cbirdb.search.space import Space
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

    @property
    def pruned(self) -> int:
        return self.candidates - self.compared

    def __str__(self) -> str:
        share = self.compared / max(self.candidates, 1)
        return (
            f"metric {self.metric}, {_PLANS[self.plan]}: {self.candidates:,} candidates, "
            f"{self.pruned:,} pruned, {self.compared:,} compared ({share:.1%}), {self.seconds * 1000:,.1f} ms"
        )


@dataclass(frozen=True)
class Ranking:
    ids: Ids
    distances: Array
    paths: list[str]
    stats: Stats
    picture: Picture | None = None  # the query's, unless it is a stored image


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

        picture, own_id = None, -1
        if is_whole(query.image):
            own_id = int(query.image)  # type: ignore[arg-type]
            if not space.has(own_id):
                raise CbirError(f"there is no image with cbir_id {own_id}.")
            vector = space.stored_vector(own_id)
        else:
            picture, vector = _describe(query.image, snapshot, space)

        records = space.records
        if query.weights is not None:
            records = records.copy()
            records["weight"] = [term.weight for term in metric.reweighted(query.weights).terms]
        among = _allowed(snapshot, space, query, own_id)
        candidates = int(np.bitwise_count(among.view(np.uint64)).sum())
        limit = np.array([with_rounding(records, query.reach)])
        per_case = min(int(query.per_case or EVERYTHING), EVERYTHING)
        goal = Goal(records, vector, query.count, per_case, snapshot.cases, among, limit)
        found = find_nearest(space, goal, candidates, query.reach, query.scan)

        seconds = time.perf_counter() - started
        stats = Stats(name, found.plan, candidates, found.compared, found.dropped_in_sql, seconds)
        return Ranking(found.ids, found.distances, snapshot.paths(found.ids), stats, picture)


def _allowed(snapshot: Snapshot, space: Space, query: Query, own_id: int) -> Array:
    """A bitmap of the images that may be found."""
    bitmap = space.everything.copy()
    if query.among is not None:
        chosen = np.frombuffer(query.among, np.uint8)[: len(bitmap)]
        bitmap[: len(chosen)] &= chosen
        bitmap[len(chosen) :] = 0
    if own_id >= 0 and query.same_case:
        bitmap[own_id >> 3] &= 255 - (1 << (own_id & 7))
    elif own_id >= 0:
        leave_out_case(bitmap, int(snapshot.cases[own_id]), snapshot.next_in_case)
    return bitmap


def _describe(source: Source, snapshot: Snapshot, space: Space) -> tuple[Picture, Vector]:
    if isinstance(source, str | os.PathLike):
        source = Path(source).expanduser()
    elif not isinstance(source, bytes | np.ndarray | Image.Image):
        shown = "NULL" if source is None else repr(source)
        raise CbirError(f"a query is an image's path, its bytes or a cbir_id, but this one is {shown}.")
    features = [matching_feature(column.feature.name, column.feature.fingerprint) for column in space.columns]
    try:
        picture = read_picture(source, snapshot.side)
        return picture, np.concatenate([feature.extract(picture) for feature in features])
    except ImageError as error:
        name = source if isinstance(source, Path) else "this image"
        raise ImageError(f"cannot search by {name}: {error}.") from error
