"""LanceDB, pgvector and FAISS as approximate indexes of the crops. Each is built once and kept.

A peer has `build_seconds`, `ladders(share)` of settings to tune among, and `searcher(**settings)`.
"""

import math
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from functools import partial
from itertools import product
from pathlib import Path

import faiss
import lancedb
import numpy as np
import psycopg
import pyarrow as pa
from common import CORES, WORK, seconds
from pgvector import HalfVector
from pgvector.psycopg import register_vector
from search import K

from cbirdb.store.matrices import as_column

PROBES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
BREADTHS = (16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1000)
BATCH = 50_000


def kept(folder, build):
    """The seconds that `build` reported, now or in an earlier run. Loading the rows is not counted."""
    record = folder.with_suffix(".seconds")
    if not record.exists():
        record.write_text(str(build()))
    return float(record.read_text())


def post_filtered(crops, question):
    """How many to fetch so that K are all but sure to be left after the filter and the tile rule."""
    margin = 3 * math.sqrt(K * (1 - question.share))
    return len(crops.own_tile(question)) + math.ceil((K + margin) / question.share)


class Lance:
    """`kind` is a class of lancedb.index: IvfSq, IvfRq, IvfFlat, IvfPq, IvfHnswSq and so on."""

    def __init__(self, crops, folder, kind):
        self._crops, self._kind = crops, kind
        db = lancedb.connect(folder, session=lancedb.Session(index_cache_size_bytes=5 * 2**30))
        self.build_seconds = kept(folder, lambda: self._build(db))
        self._table = db.open_table("crops")
        for index in self._table.list_indices():
            self._table.prewarm_index(index.name)
        # A search that asks only for row ids reads no column.
        every = self._table.search().select(["tile"]).with_row_id(True).limit(len(crops)).to_arrow()
        self._row_ids = every["_rowid"].to_numpy()

    def _build(self, db):
        crops = self._crops
        rows = pa.table({"vector": as_column(crops.roots), "tile": crops.tile, "draw": crops.draw})
        table = db.create_table("crops", rows.to_reader(BATCH), mode="overwrite")
        table.create_index("draw", config=lancedb.index.BTree())
        table.create_index("tile", config=lancedb.index.Bitmap())
        shape = (
            {"ef_construction": 100} if "Hnsw" in self._kind else {"num_partitions": math.isqrt(len(crops))}
        )
        return seconds(table.create_index, "vector", config=getattr(lancedb.index, self._kind)(**shape))

    def ladders(self, share):
        if share < 0.01:
            yield [{"prefilter": "draw", "exact": True}]
        prefilters = ["nothing"] * (share > 0.01) + ["draw"] * (share < 1) + ["draw and tile"]
        refines = [None] if "Flat" in self._kind else [2, None, 8]
        efforts = [{"nprobes": count} for count in PROBES]
        if "Hnsw" in self._kind:
            efforts = [{"ef": ef} for ef in BREADTHS]
        for prefilter, refine in product(prefilters, refines):
            yield [{"prefilter": prefilter, "refine": refine, **effort} for effort in efforts]
        if share >= 0.01:
            yield [{"prefilter": "draw", "exact": True}]

    def searcher(self, prefilter, exact=False, refine=None, nprobes=None, ef=None):
        crops = self._crops

        def search(question):
            conditions, count = [], post_filtered(crops, question)
            if prefilter == "draw":
                conditions, count = [question.condition], K + crops.spare(question)
            elif prefilter == "draw and tile":
                conditions, count = [question.condition, f"tile != {crops.tile[question.row]}"], K
            query = self._table.search(crops.roots[question.row]).select(["_distance"]).with_row_id(True)
            for condition in filter(None, conditions):
                query = query.where(condition, prefilter=True)
            if exact:
                query = query.bypass_vector_index()
            if nprobes:
                query = query.nprobes(nprobes)
            if ef:
                query = query.ef(max(ef, count * (refine or 1)))
            if refine:
                query = query.refine_factor(refine)
            found = query.limit(count).to_arrow()["_rowid"].to_numpy()
            return crops.allowed(question, np.searchsorted(self._row_ids, found))

        return search


@contextmanager
def postgres(folder):
    """A server of our own, on a private Unix socket. Its programs are in $POSTGRES_BIN or on the PATH."""
    user = "nobody" if os.getuid() == 0 else None  # it refuses to run as root

    def run(program, *arguments):
        command = [Path(os.environ.get("POSTGRES_BIN", "")) / program, "-D", folder, *arguments]
        subprocess.run(command, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL)

    settings = (
        "-c listen_addresses= -c shared_buffers=4GB -c maintenance_work_mem=3GB -c work_mem=256MB -c jit=off "
        "-c random_page_cost=1.1 -c fsync=off -c wal_level=minimal -c max_wal_senders=0 -c max_wal_size=8GB "
        f"-c max_parallel_maintenance_workers={CORES} -c max_parallel_workers_per_gather={CORES}"
    )
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as sockets:
        if user:
            shutil.chown(folder, user)
            shutil.chown(sockets, user)
        if not (folder / "PG_VERSION").exists():
            run("initdb", "--username=bench", "--auth=trust", "--no-sync", "--no-locale", "--encoding=UTF8")
        run("pg_ctl", "start", "-l", folder / "log", "-o", f"-k {sockets} -p 5432 {settings}")
        try:
            with psycopg.connect(
                host=sockets, port=5432, user="bench", dbname="postgres", autocommit=True
            ) as con:
                yield con
        finally:
            run("pg_ctl", "stop", "--mode=fast")


class Pgvector:
    """`kind` is ivfflat or hnsw. As halfvec, the vectors stay in their rows and take half the reading."""

    def __init__(self, crops, folder, kind, con):
        self._crops, self._kind, self._con = crops, kind, con
        con.execute("CREATE EXTENSION IF NOT EXISTS vector; CREATE EXTENSION IF NOT EXISTS pg_prewarm")
        register_vector(con)
        self.build_seconds = kept(folder, self._build)
        con.execute("SELECT pg_prewarm('crops'), pg_prewarm('by_draw'), pg_prewarm('by_roots')")

    def _build(self):
        crops, con = self._crops, self._con
        con.execute("DROP TABLE IF EXISTS crops")
        con.execute(
            f"CREATE TABLE crops (id int, tile int, draw float8, roots halfvec({crops.roots.shape[1]}))"
        )
        with con.cursor().copy("COPY crops FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types(["int4", "int4", "float8", "halfvec"])
            tiles, draws = crops.tile.tolist(), crops.draw.tolist()
            for row in zip(range(len(crops)), tiles, draws, map(HalfVector, crops.roots), strict=True):
                copy.write_row(row)
        con.execute("CREATE INDEX by_draw ON crops (draw)")
        con.execute("VACUUM ANALYZE crops")
        shape = f"WITH (lists = {math.isqrt(len(crops))})" if self._kind == "ivfflat" else ""
        return seconds(
            con.execute, f"CREATE INDEX by_roots ON crops USING {self._kind} (roots halfvec_l2_ops) {shape}"
        )

    def ladders(self, share):
        """An iterative scan fetches just as many more as the filter and the tile rule drop."""
        ladders = [[{"probes": count} for count in PROBES], [{"exact": True}]]
        if self._kind == "hnsw":
            ladders[0] = [{"ef_search": ef} for ef in BREADTHS]
        return ladders[::-1] if share < 0.01 else ladders

    def searcher(self, exact=False, **effort):
        crops, con = self._crops, self._con
        con.execute("RESET ALL")
        if not exact:
            settings = {f"{self._kind}.{name}": value for name, value in effort.items()} | {
                f"{self._kind}.iterative_scan": "relaxed_order",
                "hnsw.max_scan_tuples": len(crops),
                "enable_sort": "off",  # leaves the planner only the vector index
                "plan_cache_mode": "force_generic_plan",
            }
            for name, value in settings.items():
                con.execute(f"SET {name} = {value}")
        order = "(roots <-> %b) + 0" if exact else "roots <-> %b"
        sql = f"SELECT id FROM crops WHERE tile <> %b AND draw >= %b AND draw < %b ORDER BY {order} LIMIT {K}"

        def search(question):
            tile, roots = int(crops.tile[question.row]), HalfVector(crops.roots[question.row])
            values = tile, question.low, question.low + question.share, roots
            return [row for (row,) in con.execute(sql, values, prepare=True, binary=True)]

        return search


class Faiss:
    """In memory, with no SQL: NumPy filters. `kind` is for index_factory, such as HNSW16 or HNSW16,SQ8."""

    def __init__(self, crops, folder, kind):
        self._crops = crops
        self.build_seconds = kept(folder, lambda: self._build(folder, kind))
        self._index = faiss.read_index(str(folder))

    def _build(self, path, kind):
        roots = self._crops.roots
        index = faiss.index_factory(roots.shape[1], kind)
        spent = seconds(index.train, roots) + seconds(index.add, roots)
        faiss.write_index(index, str(path))
        return spent

    def ladders(self, share):
        for prefilter in [False] * (share > 0.01) + [True]:
            yield [{"prefilter": prefilter, "ef": ef} for ef in (*BREADTHS, 2000, 4000)]
        yield [{"prefilter": True, "exact": True}]

    def searcher(self, prefilter, ef=None, exact=False):
        crops = self._crops

        def search(question):
            query = crops.roots[question.row][None]
            if not prefilter:
                count = post_filtered(crops, question)
                settings = faiss.SearchParametersHNSW(efSearch=ef)
                found = self._index.search(query, count, params=settings)[1][0]
                return crops.allowed(question, found[found >= 0])
            allowed = crops.in_range(question) if question.condition else np.ones(len(crops), bool)
            allowed[crops.own_tile(question)] = False
            bitmap = np.packbits(allowed, bitorder="little")
            selector = faiss.IDSelectorBitmap(bitmap)
            index = self._index.storage if exact else self._index
            kind = faiss.SearchParameters if exact else partial(faiss.SearchParametersHNSW, efSearch=ef)
            found = index.search(query, K, params=kind(sel=selector))
            return found[1][found[1] >= 0]

        return search


@contextmanager
def open_peer(crops, name):
    """`name` is PEER:KIND."""
    peer, kind = name.split(":")
    folder = WORK / f"{peer}-{kind}-{len(crops)}"
    if peer == "pgvector":
        with postgres(folder) as con:
            yield Pgvector(crops, folder, kind, con)
    else:
        yield {"lancedb": Lance, "faiss": Faiss}[peer](crops, folder, kind)
