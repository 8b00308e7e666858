"""Shards searched by the workers of a real scheduler give what one machine gives."""

import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import duckdb
import pytest
from cluster import PATIENCE, running_cluster

import cbirdb
from cbirdb import CbirError
from cbirdb.cli.main import main
from cbirdb.cluster.search import on_cluster
from cbirdb.metric import Branch
from cbirdb.parquet.excerpts import Shard
from cbirdb.parquet.manifest import read_manifest
from cbirdb.search.query import Query
from cbirdb.search.search import Search
from cbirdb.store.database import Database
from cbirdb.store.metrics import Metrics, save_metric

SHARDS = 3


@pytest.fixture(scope="module")
def source(drawn, tmp_path_factory):
    """The cases are interleaved, and the tied images 49 and 50 belong to different ones."""
    with cbirdb.connect(shutil.copy(drawn, tmp_path_factory.mktemp("source"))) as con:
        images, db = cbirdb.Collection(con), Database(con)
        images.add_metadata(case="age")
        with db.write():
            flat = Metrics(db)["histograms"]
            save_metric(db, "tree", replace(flat, branches=(Branch(("a",), flat),)))
        yield images


@pytest.fixture(scope="module")
def folder(source, tmp_path_factory):
    path = tmp_path_factory.mktemp("shards") / "out"
    source.export(path, shards=SHARDS)
    return path


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


def test_shards_are_even_and_keep_cases_whole(folder):
    files = f"read_parquet('{folder}/*/cbir_cases/*.parquet', filename = true)"
    with duckdb.connect() as con:
        assert con.sql(f"SELECT count(*) FROM {files} GROUP BY filename").fetchall() == [(300,)] * SHARDS
        assert con.sql(f"SELECT count(DISTINCT (cbir_case, filename)) FROM {files}").fetchall() == [(90,)]


def test_a_shard_is_searched_by_its_index_in_arrays_of_its_own_size(source, folder, pruning):
    shard = Shard(folder, read_manifest(folder), 1)
    snapshot = shard.snapshot()
    found = Search(Query(200, same_case=True), snapshot, "euclidean").run()
    expected = source.search(
        int(shard.ids[200]), metric="euclidean", same_case=True, among=shard.ids, scan=True
    )
    assert shard.ids[found.ids].tolist() == expected.ids
    assert found.stats.compared < found.stats.candidates / 2
    pivots = source.con.sql("SELECT unnest(pivot_ids) FROM cbir_pivots").fetchall()
    assert len(snapshot.cases) == 1 + len({*shard.own_ids, *(image for (image,) in pivots)}) < 900


@pytest.mark.slow
def test_workers_find_what_one_machine_finds(source, folder, cluster, drawn, capsys):
    picture = drawn.with_name("images") / "s0-0049.png"
    with on_cluster(folder, cluster.address) as images:
        for query, options in (
            (300, {}),
            (149, {"k": 1, "same_case": True}),
            (picture, {"k": 1}),
            (picture, {"k": 900, "metric": "mixed"}),
            (7, {"box": (2, 2, 12, 12)}),
            (8, {"k": 40, "per_case": 1, "weights": {"color": 3}}),
            (9, {"radius": source.search(9, 25).distances[-1]}),
            (10, {"where": "dx = 'b' AND cbir_id > (SELECT avg(cbir_id) FROM cbir_items)"}),
            (11, {"among": [1, 2, 899, 900]}),
            (12, {"where": "false"}),
            (13, {"more_like": [800, 2], "less_like": [14], "metric": "mixed"}),
        ):
            found, expected = images.search(query, **options), source.search(query, **options)
            assert found.to_arrow(why=True).equals(expected.to_arrow(why=True))
            assert found.stats.candidates == expected.stats.candidates
        for options in {"metric": "tree"}, {"slides": True}, {"whole_slide": True}:
            with pytest.raises(CbirError, match="cannot be merged exactly"):
                images.search(1, **options)
        with pytest.raises(CbirError, match="cannot be merged exactly"):
            images.search(1).by_diagnosis()
        with pytest.raises(CbirError, match="no image with cbir_id 901"):
            images.search(1, more_like=[901])
    printed = []
    for more in [], ["--scheduler", cluster.address]:
        assert main(["search", str(folder), "5", "--format", "csv", *more]) == 0
        printed.append(capsys.readouterr().out)
    assert printed[0] == printed[1]


@pytest.mark.slow
def test_a_worker_killed_with_a_shard_in_hand_changes_no_result(source, folder, cluster):
    from distributed import Client

    with (
        on_cluster(folder, cluster.address) as images,
        Client(cluster.address, set_as_default=False) as watcher,
        ThreadPoolExecutor(1) as thread,
    ):
        cluster.workers[0].send_signal(signal.SIGSTOP)  # so that it cannot finish first
        try:
            searching, deadline = thread.submit(images.search, 20, 50), time.monotonic() + PATIENCE
            while not (any(watcher.has_what().values()) and any(watcher.processing().values())):
                assert time.monotonic() < deadline and not searching.done()
                time.sleep(0.02)
        finally:
            cluster.kill_worker(0)
        assert searching.result(PATIENCE).to_arrow().equals(source.search(20, 50).to_arrow())
        cluster.kill_worker(1)
        with pytest.raises(CbirError, match="no workers left"):
            images.search(20)
