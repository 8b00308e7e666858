"""What ingest adds, skips and fails on."""

import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from data_sets import data_set
from PIL import Image
from reference_search import BruteForce

import cbirdb
from cbirdb import CbirError
from cbirdb.describing import Describer
from cbirdb.ingest import listing, saving
from cbirdb.ingest import steps as ingest
from cbirdb.ingest.examining import Job, examine_all
from cbirdb.store.database import Database


@pytest.fixture
def photos(draw, tmp_path):
    draw(tmp_path / "photos", 8)
    return tmp_path / "photos"


def counts(report):
    return report.added, report.skipped, report.failed, report.replaced


def paths(images):
    return {image: Path(path) for image, path, _ in images.con.execute("FROM cbir_images").fetchall()}


def test_a_second_ingest_reads_no_file(empty, photos, monkeypatch):
    assert counts(empty.ingest(photos)) == (8, 0, 0, 0)
    monkeypatch.setattr(Path, "read_bytes", lambda path: pytest.fail(f"read {path}"))
    assert counts(empty.ingest([photos, photos / "s0-0001.png"])) == (0, 8, 0, 0)


def test_a_bad_file_is_recorded_once_and_cleared_when_it_is_mended(empty, photos):
    broken = photos / "s0-0003.png"
    content = broken.read_bytes()
    broken.write_bytes(content[:200])
    (photos / "empty.jpg").touch()
    (photos / "Thumbs.db").touch()
    assert counts(empty.ingest(photos)) == (7, 0, 2, 0)
    assert counts(empty.ingest(photos)) == (0, 7, 2, 0)
    [(_, nothing), (path, damaged)] = empty.con.execute("FROM cbir_errors ORDER BY path").fetchall()
    assert path == str(broken) and "empty" in nothing and "damaged" in damaged
    broken.write_bytes(content)
    assert counts(empty.ingest(photos)) == (1, 7, 1, 0)
    assert empty.info()["errors"] == 1


def test_a_folder_of_only_bad_files_leaves_a_working_collection(photos, tmp_path):
    (tmp_path / "bad.png").touch()
    with cbirdb.connect(tmp_path / "db.duckdb") as con:
        images = cbirdb.Collection(con)
        assert counts(images.ingest(tmp_path / "bad.png")) == (0, 0, 1, 0)
        assert images.search(photos / "s0-0000.png").ids == []
        images.ingest(photos)
        assert images.search(photos / "s0-0000.png", 1).ids == [1]


def test_the_same_content_is_one_image_and_the_same_name_two(empty, photos):
    (photos / "more").mkdir()
    shutil.copy(photos / "s0-0000.png", photos / "z.png")
    (photos / "s0-0001.png").rename(photos / "more" / "s0-0000.png")
    assert counts(empty.ingest(photos)) == (8, 1, 0, 0)
    assert [path.name for path in paths(empty).values()].count("s0-0000.png") == 2


def test_a_changed_file_is_a_new_image_with_the_old_one_s_metadata(empty, draw, tmp_path):
    empty.ingest(tmp_path, metadata=draw(tmp_path, 8), label="dx", case="patient")
    draw(tmp_path, 1, seed=5)
    (tmp_path / "s5-0000.png").replace(tmp_path / "s0-0002.png")
    assert counts(empty.ingest(tmp_path)) == (1, 7, 0, 1)
    found = empty.search(tmp_path / "s0-0002.png", 100)
    assert (found.ids[0], found.labels()[0]) == (9, ["a"]) and 3 not in found.ids


def test_files_that_swap_names_keep_their_ids(empty, photos, monkeypatch):
    empty.ingest(photos)
    first, second = paths(empty)[1], paths(empty)[2]
    first.rename(photos / "held")
    second.rename(first)
    (photos / "held").rename(second)
    os.utime(first, (1, 1))
    os.utime(second, (2, 2))
    monkeypatch.setattr(saving, "BATCH_IMAGES", 1)
    assert counts(empty.ingest(photos)) == (0, 8, 0, 0)
    assert (paths(empty)[1], paths(empty)[2]) == (second, first)


def test_a_moved_folder_is_still_searched_and_is_followed(empty, photos):
    empty.ingest(photos)
    before, moved = empty.search(1), photos.rename(photos.with_name("moved"))
    assert empty.search(1).thumbnails() == before.thumbnails() != []
    assert counts(empty.ingest(moved)) == (0, 8, 0, 0)
    assert empty.search(1).ids == before.ids
    assert {Path(path).parent for path in empty.search(1).paths} == {moved}


def test_an_id_is_never_used_again(empty, photos, draw):
    empty.ingest(photos)
    empty.remove("cbir_id = 8")
    draw(photos / "new", 1, seed=1)
    empty.ingest(photos / "new")
    assert sorted(paths(empty)) == [1, 2, 3, 4, 5, 6, 7, 9]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf8_is_ingested_and_shown_escaped(empty, photos):
    odd = (photos / "s0-0000.png").rename(photos / os.fsdecode(b"l\xe9sion.png"))
    (photos / os.fsdecode(b"vid\xe9.png")).touch()
    (photos / "s0-0001.png").rename(photos / 'it\'s "é".png')
    assert counts(empty.ingest(photos)) == (8, 0, 1, 0)
    assert counts(empty.ingest(photos)) == (0, 8, 1, 0)
    assert empty.search(odd, 1).paths == [f"{photos}/l\\xe9sion.png"]
    assert 'it\'s "é".png' in {path.name for path in paths(empty).values()}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "dx"}, "give it with --metadata"),
        ({"case": "patient"}, "give it with --metadata"),
        ({"key": "image"}, "give it with --metadata"),
        ({"preset": "bone"}, "no preset 'bone'"),
    ],
)
def test_a_bad_option_is_refused_before_anything_is_added(empty, photos, options, message):
    with pytest.raises(CbirError, match=message):
        empty.ingest(photos, **options)
    assert len(empty) == 0


@pytest.mark.parametrize("feature", ["color", "gaussian_lab"])
def test_vectors_made_with_other_settings_are_never_mixed(copied, photos, brute, feature):
    with cbirdb.connect(copied) as con:
        con.execute("UPDATE cbir_features SET fingerprint = 'older' WHERE name = ?", [feature])
        images = cbirdb.Collection(con)
        with pytest.raises(CbirError, match=f"'{feature}' was made with other settings"):
            images.ingest(photos)
        with pytest.raises(CbirError, match=f"'{feature}' was made with other settings"):
            images.search(photos / "s0-0000.png", metric="mixed")
        brute.check(images.search(1, metric="mixed"), 1, metric="mixed")
        assert images.search(photos / "s0-0000.png", 1, metric="cosine").ids == [1]


def test_a_feature_that_the_stored_images_lack_is_filled_in(empty, photos):
    empty.ingest(photos / "s0-0000.png")
    first = "SELECT vector FROM cbir_feature_gaussian WHERE cbir_id = 1"
    before = empty.con.execute(first).fetchall()
    empty.con.execute("DROP TABLE cbir_feature_gaussian; DELETE FROM cbir_features WHERE name = 'gaussian'")
    assert empty.ingest(photos, preset="tissue").updated == 1
    assert empty.con.execute(first).fetchall() == before


def test_an_ingest_that_dies_is_finished_by_the_same_call(photos, tmp_path):
    code = (
        "import os, sys, cbirdb, cbirdb.ingest.saving; cbirdb.ingest.saving.BATCH_IMAGES = 3\n"
        "die = lambda stage, done, total: done == 5 and os._exit(9)\n"
        "cbirdb.Collection(cbirdb.connect(sys.argv[1])).ingest(sys.argv[2], progress=die)"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "db", photos]).returncode == 9
    with cbirdb.connect(tmp_path / "db") as con:
        images = cbirdb.Collection(con)
        assert counts(images.ingest(photos)) == (5, 3, 0, 0)
        BruteForce(con).check(images.search(1), 1)


def rows(images, sql):
    return images.con.execute(sql).fetchall()


def test_an_ingest_that_finds_nothing_new_writes_nothing(empty, draw, tmp_path):
    table = draw(tmp_path, 8)
    (tmp_path / "bad.png").touch()
    shutil.copy(tmp_path / "s0-0000.png", tmp_path / "z.png")
    empty.ingest(tmp_path, metadata=table, label="dx")
    empty.remove("cbir_id = 2")
    empty.ingest(tmp_path)
    before = rows(empty, "FROM cbir_state")
    assert counts(empty.ingest(tmp_path)) == (0, 8, 1, 0)
    assert rows(empty, "FROM cbir_state") == before


def test_files_that_vanish_or_lead_nowhere_do_not_stop_the_rest(empty, photos, monkeypatch):
    (photos / "nowhere.png").symlink_to(photos / "absent")
    walk = listing.image_files_as_text

    def vanishing(*arguments, **options):
        found = list(walk(*arguments, **options))
        (photos / "s0-0001.png").unlink()  # before it is listed
        yield from found
        (photos / "s0-0005.png").unlink()  # before it is read

    monkeypatch.setattr(listing, "image_files_as_text", vanishing)
    report = empty.ingest(photos)
    assert report.added == 6
    assert all("No such file" in report.errors[str(photos / f"s0-000{number}.png")] for number in (1, 5))


def test_a_file_past_the_size_limit_is_refused_unread(empty, photos, monkeypatch):
    monkeypatch.setattr("cbirdb.read.limits.MAX_FILE_SIZE", 100)
    monkeypatch.setattr(Path, "read_bytes", lambda path: pytest.fail(f"read {path}"))
    [cause] = empty.ingest(photos / "s0-0000.png").errors.values()
    assert "limit of 100 bytes" in cause


def test_a_removed_file_is_passed_over_under_any_name_until_it_is_restored(empty, photos):
    empty.ingest(photos)
    empty.remove("cbir_id = 1")
    shutil.copy(photos / "s0-0000.png", photos / "s0-0001.png")
    report = empty.ingest(photos)
    assert (*counts(report), report.removed) == (0, 6, 0, 1, 2) and "--restore" in str(report)
    assert rows(
        empty, "SELECT count(*) FROM (SELECT path FROM cbir_paths UNION SELECT path FROM cbir_errors)"
    ) == [(6,)]
    assert counts(empty.ingest(photos, restore=True)) == (1, 7, 0, 0)
    assert rows(empty, "FROM cbir_removed") == []


def test_each_frame_is_an_image_and_their_file_is_their_case(empty, photos):
    pages = [Image.open(photos / f"s0-000{number}.png") for number in (0, 6, 7)]
    film = photos.with_name("film.tif")
    pages[0].save(film, save_all=True, append_images=pages[1:])
    assert counts(empty.ingest([film, photos / "s0-0001.png"])) == (4, 0, 0, 0)
    found = rows(
        empty, "SELECT frame, cbir_case FROM cbir_items LEFT JOIN cbir_cases USING (cbir_id) ORDER BY cbir_id"
    )
    assert found == [(0, None), *((frame, str(film)) for frame in range(3))]
    assert [empty.search(page, 1).ids for page in pages] == [[2], [3], [4]]
    before = rows(empty, "SELECT vector FROM cbir_feature_gaussian ORDER BY cbir_id")
    empty.con.execute("DELETE FROM cbir_feature_gaussian")
    assert counts(empty.ingest(film)) == (0, 1, 0, 0)
    assert rows(empty, "SELECT vector FROM cbir_feature_gaussian ORDER BY cbir_id") == before


def test_a_patient_s_name_is_kept_only_when_asked_for_and_goes_with_the_image(empty):
    ct, film = (data_set("formats") / "dicom" / name for name in ("CT_small.dcm", "SC_rgb_rle_2frame.dcm"))
    names = "SELECT value FROM cbir_tags WHERE name = 'PatientName' ORDER BY 1"
    empty.ingest(ct)
    assert rows(empty, "SELECT modality FROM cbir_metadata") == [("CT",)] and rows(empty, names) == []
    with pytest.raises(CbirError, match="such as PatientName"):
        empty.ingest(film, dicom_tags="PatientNam")
    assert empty.ingest(film, dicom_tags="PatientName").tagged == 1
    assert rows(empty, names) == [("CompressedSamples^CT1",), ("Lestrade^G",)]
    empty.remove("modality = 'CT'")
    assert rows(empty, names) == [("Lestrade^G",)]


def test_the_work_on_a_file_can_be_sent_to_another_process_and_back(empty, photos):
    def sent(value):
        return pickle.loads(pickle.dumps(value))

    empty.ingest(photos / "s0-0000.png")
    [job] = (Job(*listed) for listed in ingest.list_files([photos / "s0-0000.png"], None))
    function, *arguments = sent((examine_all, Describer.of(Database(empty.con)), (), set(), [job]))
    [(stored,)] = rows(empty, "SELECT vector FROM cbir_feature_gaussian")
    assert np.allclose(sent(function(*arguments))[0].new.description.vectors["gaussian"], stored)
