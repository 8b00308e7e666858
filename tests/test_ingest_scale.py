"""What keeps a large ingest small and steady changes nothing that it stores."""

import hashlib
import shutil

import numpy as np
import pytest
from PIL import Image

import cbirdb
from cbirdb import adding, hashes, listing
from cbirdb.hashes import Hashes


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


@pytest.mark.parametrize("row_group", [2, 3])
def test_batches_cut_at_a_row_group_s_end_lose_nothing(tmp_path, monkeypatch, row_group):
    monkeypatch.setattr(adding, "ROW_GROUP", row_group)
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
