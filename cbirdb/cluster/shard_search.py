"""A worker's part of a search: one shard, which it keeps open for the next."""

import threading
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from cbirdb.arrays import Ids, Vector
from cbirdb.errors import CbirError, plain_errors
from cbirdb.index.bitmaps import ids_of
from cbirdb.parquet.excerpts import Shard
from cbirdb.parquet.manifest import Manifest, is_export, read_manifest
from cbirdb.search.query import Query, pack
from cbirdb.search.search import Ranking, Search
from cbirdb.search.snapshot import Snapshot
from cbirdb.search.space import Space
from cbirdb.search.subject import Subject


@dataclass(frozen=True)
class Found(Ranking):
    shares: list[dict[str, float]] = field(default_factory=list)

    def why(self) -> list[dict[str, float]]:
        return self.shares


class _Given(Subject):
    """A query that is a vector already."""

    def __init__(self, vector: Vector) -> None:
        self.id, self._vector = None, vector

    def vector(self, space: Space, query: Query) -> Vector:
        return self._vector


_opening = threading.Lock()
_open_shards: dict[tuple[Path, str, int], tuple[Shard, Snapshot]] = {}


@dataclass(frozen=True)
class ShardSearch:
    """A worker calls it. Dask would look into the fields if they were a function's arguments."""

    folder: Path
    manifest: Manifest
    shard: int
    query: Query  # without its image, its feedback and its filter
    vector: Vector
    among: bytes | None  # the filter's bitmap, from the byte of the shard's lowest id
    without: Ids

    def __call__(self) -> Found:
        with plain_errors():
            shard, snapshot = self._open()
            query = replace(self.query, among=pack(shard.numbers(self._allowed(shard.own_ids))))
            search = Search(query, snapshot, str(query.metric))
            search.subject = search.subjects[0] = _Given(np.array(self.vector))
            found = search.run()
            return Found(shard.ids[found.ids], found.distances, found.paths, found.stats, None, found.why())

    def _allowed(self, ids: Ids) -> Ids:
        if self.among is not None:
            chosen = ids_of(np.frombuffer(self.among, np.uint8)) + ids[0] // 8 * 8
            ids = ids[np.isin(ids, chosen, kind="table")]
        return ids[~np.isin(ids, self.without)]

    def _open(self) -> tuple[Shard, Snapshot]:
        folder, manifest, number = self.folder, self.manifest, self.shard
        with _opening:
            if (key := (folder, manifest.generation, number)) not in _open_shards:
                if not is_export(folder):
                    raise CbirError(f"a worker sees no export in {folder}: mount it there on every machine.")
                if read_manifest(folder).generation != manifest.generation:
                    raise CbirError(f"the export in {folder} has been replaced: open it again.")
                for old in [old for old in _open_shards if old[0] == folder and old[1] != key[1]]:
                    del _open_shards[old]
                shard = Shard(folder, manifest, number)
                _open_shards[key] = shard, shard.snapshot()
            return _open_shards[key]
