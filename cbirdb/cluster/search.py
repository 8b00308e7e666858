"""Searching an export's shards on Dask workers, and merging their nearest.

This machine turns the query into a vector. A case lies within one shard, so each shard's first k under every
rule hold the first k of the whole.
"""

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cbirdb.arrays import Ids
from cbirdb.cluster.client import connected
from cbirdb.cluster.shard_search import Found, ShardSearch
from cbirdb.collection import Collection
from cbirdb.errors import CbirError
from cbirdb.parquet.excerpts import Excerpt
from cbirdb.parquet.manifest import Manifest, read_manifest
from cbirdb.parquet.opening import open_folder
from cbirdb.results import Differential, Results
from cbirdb.search.query import Query, as_ids, is_whole
from cbirdb.search.search import Search
from cbirdb.store import images
from cbirdb.store.database import Connection, Database
from cbirdb.store.matrices import read_ids
from cbirdb.store.metrics import Metrics
from cbirdb.store.vectors import complete_ids

if TYPE_CHECKING:
    from distributed import Client

_POLL_SECONDS = 2


@contextmanager
def on_cluster(folder: str | os.PathLike[str], address: str) -> Iterator["ShardedCollection"]:
    """The export in `folder`, searched by the scheduler's workers. They must see it at the same path."""
    path = Path(folder).expanduser()
    if not path.is_dir():
        raise CbirError(f"a cluster searches a folder, and {path} is none: run `cbirdb export --shards N`.")
    manifest = read_manifest(path)
    with open_folder(path, manifest) as con, connected(address) as client:
        yield ShardedCollection(con, path.resolve(), manifest, client)


class _ClusterResults(Results):
    def by_diagnosis(self, k: int | None = None) -> Differential:
        raise _cannot_merge("the shares of diagnoses")


def _cannot_merge(what: str, other_way: str = "") -> CbirError:
    return CbirError(f"{what} cannot be merged exactly from shards: search without the scheduler{other_way}.")


class ShardedCollection(Collection):
    def __init__(self, con: Connection, folder: Path, manifest: Manifest, client: "Client") -> None:
        super().__init__(con)
        self._folder, self._manifest, self._client = folder, manifest, client
        self._named = Excerpt(self._db, "named")  # the images that a query names

    def _answer(self, query: Query) -> Results:
        started = time.perf_counter()
        with self._using() as db:
            search = self._described(db, query)
            vector, without = search.subject.vector(search.space, search.query), _left_out(db, query)
        plain = replace(
            query,
            image=1,
            metric=search.name,
            mask=None,
            box=None,
            more_like=None,
            less_like=None,
            among=None,
        )
        tasks = [
            ShardSearch(
                self._folder,
                self._manifest,
                shard,
                plain,
                vector,
                query.among and query.among[first // 8 : last // 8 + 1],
                without,
            )
            for shard, (first, last) in enumerate(self._manifest.shards)
        ]
        found = _merged(self._run(tasks), query.count, time.perf_counter() - started)
        results = _ClusterResults(query, found, self._using)
        results.picture, results.doubtful = search.picture, search.subject.doubtful
        return results

    def _described(self, db: Database, query: Query) -> Search:
        """The query's search among the few images that it names, which gives its vector."""
        metrics = Metrics(db)
        name = metrics.resolve(query.metric)
        if name not in metrics:
            raise CbirError(f"{self._folder} holds no images: ingest some, and export again.")
        if metrics[name].branches:
            raise _cannot_merge(f"the votes of the hierarchy '{name}'", ", or choose another metric")
        own: list[Any] = [query.image] if is_whole(query.image) else []
        marks = {key: ids for key in ("more_like", "less_like") if (ids := getattr(query, key)) is not None}
        named = [*own, *(image for ids in marks.values() for image in ids)]
        ids = as_ids(named)
        images.read_items(db, list(map(int, named)))  # it refuses an unknown one
        if own and not len(complete_ids(db, sorted(metrics[name].features()), ids[:1])):
            raise CbirError(f"image {own[0]} lacks a feature of '{name}': ingest its file again.")
        self._named.choose(ids)
        numbered = {key: self._named.numbers(as_ids(ids)).tolist() for key, ids in marks.items()}
        image = int(self._named.numbers(ids[:1])[0]) if own else query.image
        search = Search(replace(query, image=image, **numbered), self._named.snapshot(), name)
        if query.slides or query.whole_slide or len(search.subjects) > 1:
            raise _cannot_merge("a search by or for whole slides")
        return search

    def _run(self, tasks: list[ShardSearch]) -> list[Found]:
        from distributed import KilledWorker

        # A shard goes back to the worker that has it open, as long as the same workers live.
        workers, run = self._workers(), secrets.token_hex(8)
        futures = [
            self._client.submit(
                task,
                key=f"cbir-search-{run}-{task.shard}",
                workers=[workers[task.shard % len(workers)]],
                allow_other_workers=True,
            )
            for task in tasks
        ]
        found: list[Found] = []
        while len(found) < len(futures):
            try:
                found.append(futures[len(found)].result(_POLL_SECONDS))
            except TimeoutError:
                self._workers()
            except KilledWorker as error:
                raise CbirError(
                    "worker after worker died on one shard: give them more memory, or export more shards."
                ) from error
        return found

    def _workers(self) -> list[str]:
        if workers := sorted(self._client.nthreads()):
            return workers
        raise CbirError("the scheduler has no workers left: start some with `dask worker`, and search again.")


def _left_out(db: Database, query: Query) -> Ids:
    ids = as_ids([] if query.less_like is None else query.less_like)
    if not is_whole(query.image):
        return ids
    own = as_ids([query.image])
    if not query.same_case:
        case = "SELECT cbir_case FROM cbir_cases WHERE cbir_id = ?"
        ids = np.append(
            ids, read_ids(db, f"SELECT cbir_id FROM cbir_cases WHERE cbir_case = ({case})", (int(own[0]),))
        )
    return np.append(ids, own)


def _merged(parts: list[Found], k: int, seconds: float) -> Found:
    ids = np.concatenate([part.ids for part in parts])
    distances = np.concatenate([part.distances for part in parts])
    paths = [path for part in parts for path in part.paths]
    shares = [row for part in parts for row in part.shares]
    first = np.lexsort((ids, distances))[:k]
    stats = replace(
        max((part.stats for part in parts), key=lambda stats: stats.pruned),
        candidates=sum(part.stats.candidates for part in parts),
        compared=sum(part.stats.compared for part in parts),
        dropped_in_sql=sum(part.stats.dropped_in_sql for part in parts),
        seconds=seconds,
    )
    return Found(
        ids[first], distances[first], [paths[n] for n in first], stats, None, [shares[n] for n in first]
    )
