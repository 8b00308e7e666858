"""Ingest on a real Dask cluster stores what one machine does."""

import shutil
import socket
from importlib.metadata import version

import numpy as np
import pytest
from cluster import running_cluster
from drawn_slides import drawn_slide
from PIL import Image
from test_cli_support import run
from test_encoders import save_tiny_model, stored
from test_slides import ROWS, contents

import cbirdb
from cbirdb import CbirError

dask, distributed = pytest.importorskip("dask"), pytest.importorskip("distributed")
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster.address, set_as_default=False) as connected:
        yield connected


def new_collection():
    return cbirdb.Collection(cbirdb.connect(":memory:"))


def test_with_a_worker_killed_midway_the_contents_are_those_of_one_machine(
    cluster, client, draw, tmp_path, monkeypatch
):
    monkeypatch.setattr("cbirdb.cluster.ingest.TASK_IMAGES", 3)
    draw(tmp_path, 120)
    drawn_slide(tmp_path / "slide.tif", ROWS)
    pages = [Image.open(tmp_path / f"s0-000{number}.png") for number in (0, 6, 7)]
    pages[0].save(tmp_path / "film.tif", save_all=True, append_images=pages[1:])
    shutil.copy(tmp_path / "s0-0001.png", tmp_path / "z-copy.png")
    (tmp_path / "junk.png").write_bytes(b"junk")
    holding = []

    def kill_midway(stage, done, total):
        if (stage, done) == ("describing", 40):
            holding.extend(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
            cluster.kill_worker()

    here, there = new_collection(), new_collection()
    report = there.ingest(tmp_path, tile_size=64, scheduler=cluster.address, progress=kill_midway)
    assert len(holding) == 2 and min(holding) > 1 and len(client.nthreads()) == 1
    assert report == here.ingest(tmp_path, tile_size=64)
    assert (report.added, report.skipped, report.failed) == (120 + 7 + 3, 1, 1)
    assert contents(there) == contents(here)

    executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
    for images in here, there:
        images.con.execute("DELETE FROM cbir_feature_gaussian")
    assert there.ingest(scheduler=cluster.address).updated == here.ingest().updated == 130
    assert client.run(lambda dask_worker: dask_worker.state.executed_count) != executed
    assert contents(there) == contents(here)


def test_the_workers_run_the_encoder(cluster, draw, tmp_path, monkeypatch):
    pytest.importorskip("transformers")
    draw(tmp_path / "photos", 5)
    save_tiny_model(tmp_path / "tiny", 0)
    here, there = new_collection(), new_collection()
    here.ingest(tmp_path / "photos", encoder=tmp_path / "tiny")
    monkeypatch.setattr("cbirdb.encoders.encoder.Encoder.encode", lambda *_: pytest.fail("encoded here"))
    there.ingest(tmp_path / "photos", encoder=tmp_path / "tiny", scheduler=cluster.address)
    assert np.allclose(stored(there.con, "tiny"), stored(here.con, "tiny"), atol=1e-5)


def test_a_worker_that_cannot_see_the_files_stops_the_ingest_and_blames_no_file(
    cluster, client, draw, tmp_path
):
    def hide(dask_worker):
        from cbirdb.ingest import examining

        dask_worker.read_file = examining.read_file
        examining.read_file = lambda path: dask_worker.read_file(path.with_name("unmounted"))

    def show(dask_worker):
        from cbirdb.ingest import examining

        examining.read_file = dask_worker.read_file

    draw(tmp_path, 5)
    images = new_collection()
    client.run(hide)
    try:
        with pytest.raises(CbirError, match=r"worker tcp://.* fails on .*s0-0000.png.*under the same paths"):
            images.ingest(tmp_path, scheduler=cluster.address)
    finally:
        client.run(show)
    assert images.con.sql("FROM cbir_errors").fetchall() == []


def test_a_worker_of_another_release_is_refused(draw, tmp_path):
    about = tmp_path / "site" / "cbirdb-0.0.1.dist-info"
    about.mkdir(parents=True)
    (about / "METADATA").write_text("Name: cbirdb\nVersion: 0.0.1\n")
    draw(tmp_path / "photos", 1)
    with running_cluster(tmp_path, workers=0) as own:
        with pytest.raises(CbirError, match="has no workers"):
            new_collection().ingest(tmp_path / "photos", scheduler=own.address)
        own.add_workers(1, PYTHONPATH=str(about.parent))
        with pytest.raises(CbirError, match=f"has cbirdb 0.0.1, and this machine has {version('cbirdb')}"):
            new_collection().ingest(tmp_path / "photos", scheduler=own.address)


def test_a_scheduler_that_does_not_answer_is_named_and_leaves_no_database(draw, tmp_path):
    draw(tmp_path / "photos", 1)
    with socket.socket() as held, dask.config.set({"distributed.comm.timeouts.connect": 0.3}):
        held.bind(("127.0.0.1", 0))  # ours, and not listening
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        ran = run("ingest", tmp_path / "new.duckdb", tmp_path / "photos", "--scheduler", address)
    assert f"cannot reach a Dask scheduler at {address}" in str(ran)
    assert not (tmp_path / "new.duckdb").exists()
