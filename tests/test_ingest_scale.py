"""What keeps a large ingest small and steady changes nothing that it stores."""

import hashlib
import shutil

import numpy as np
from PIL import Image

import cbirdb
from cbirdb.ingest import hashes, listing
from cbirdb.ingest.hashes import Hashes
from cbirdb.store import database
from cbirdb.store.frugal import frugal


def test_the_compact_set_holds_what_python_s_does(monkeypatch):
    monkeypatch.setattr(hashes, "MOST_RECENT", 7)
    every = [hashlib.sha256(bytes([number])).hexdigest() for number in range(200)]
    held = Hashes(every[:50])
    before = held | every[190:]
    for content_hash in every[40:100]:
        held.add(content_hash)
    assert [each for each in [*every, ""] if each in held | ()] == every[:100]
    assert [each for each in every if each in held] == every[:100]
    assert [each for each in every if each in before] == every[:50] + every[190:]


def test_a_listing_in_several_chunks_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "CHUNK", 4)
    rng, folder = np.random.default_rng(0), tmp_path / "images"
    folder.mkdir()
    paths = [folder / f"{number}.png" for number in range(7)]
    for path in paths:
        Image.fromarray(rng.integers(0, 256, (32, 32, 3), np.uint8)).save(path)
    shutil.copy(paths[0], folder / "1-copy.png")
    with cbirdb.connect(tmp_path / "images.duckdb") as con:
        report = cbirdb.Collection(con).ingest([folder, paths[3]])
        assert (report.added, report.skipped) == (7, 1)
        assert con.sql("SELECT path FROM cbir_items ORDER BY cbir_id").fetchall() == [
            (str(p),) for p in paths
        ]
        assert con.sql("SELECT count(*) FROM cbir_paths").fetchall() == [(8,)]


def test_a_long_job_merges_no_row_groups_and_restores_the_settings(tmp_path, monkeypatch):
    monkeypatch.setattr("cbirdb.store.frugal.LARGE_FILE", 0)
    with cbirdb.connect(tmp_path / "a.duckdb") as con:
        db, settings = database.Database(con), "SELECT name, value FROM duckdb_settings() ORDER BY 1"
        before = db.rows(settings)
        with frugal(db):
            db.rows("CREATE TABLE t AS FROM range(9); CHECKPOINT; INSERT INTO t FROM range(9)")
        assert db.rows(settings) == before
    with cbirdb.connect(tmp_path / "a.duckdb", read_only=True) as con:
        assert con.sql("SELECT count(DISTINCT row_group_id) FROM pragma_storage_info('t')").fetchall() == [
            (2,)
        ]
