"""The JSON API gives what the library gives, and shares the database with an ingest."""

import base64
import csv
import gc
import io
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from drawn_lesions import SIDE, draw_lesions, ingest_lesions
from drawn_slides import drawn_pixels, drawn_slide, write_slide
from PIL import ExifTags, Image
from test_cli_support import build_clinic, rows
from web_support import client_of, ids_of, search

import cbirdb
from cbirdb.read import contents
from cbirdb.search.snapshot import Snapshot

COUNT, SITES, FIRST_DAY = 64, ["ear", "o'neil's arm", None], date(2020, 1, 1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Trained lesions. The image with cbir_id n + 1 has the age n."""
    folder = tmp_path_factory.mktemp("served")
    table = draw_lesions(folder, COUNT)
    table = table.append_column('the "site"', pa.array(SITES[n % 3] for n in range(COUNT)))
    table = table.append_column("seen", pa.array(FIRST_DAY + timedelta(n) for n in range(COUNT)))
    table = table.append_column("size", pa.array(n / 7 if n else np.nan for n in range(COUNT)))
    with cbirdb.connect(folder / "skin.duckdb") as con:
        images = cbirdb.Collection(con)
        ingest_lesions(images, folder, table)
        images.train()
    return folder


@pytest.fixture(scope="module")
def client(folder):
    with client_of(folder / "skin.duckdb") as client:
        yield client


@pytest.fixture(scope="module")
def images(folder):
    with cbirdb.connect(folder / "skin.duckdb", read_only=True) as con:
        yield cbirdb.Collection(con)


def pixels_of(content):
    return np.asarray(Image.open(io.BytesIO(content))).astype(int)


def from_data_url(url):
    return pixels_of(base64.b64decode(url.split(",")[1]))


def test_the_collection_lists_its_labels_and_what_each_column_can_be_filtered_by(client):
    found = client.get("/api/collection").json()
    labelled = ["abcd"[n // 2 % 4] for n in range(COUNT) if n % 11 != 10]
    assert {each["label"]: each["count"] for each in found["labels"]} == {
        c: labelled.count(c) for c in "abcd"
    }
    assert (found["images"], found["unlabelled"], found["has_lesions"]) == (
        COUNT,
        COUNT - len(labelled),
        True,
    )
    columns = {column.pop("name"): column for column in found["columns"]}
    assert columns["age"] == {"kind": "number", "min": 0, "max": 63}
    assert columns["size"] == {"kind": "number", "min": 1 / 7, "max": 9}
    assert columns["seen"] == {"kind": "date", "min": "2020-01-01", "max": "2020-03-04"}
    assert columns['the "site"']["values"] == [
        {"value": "ear", "count": 22},
        {"value": SITES[1], "count": 21},
    ]
    assert columns["image"] == {"kind": "text"}


def test_the_pages_of_a_label_hold_each_of_its_images_once(client):
    pages = [client.get(f"/api/images?label=b&per_page=6&page={page}").json() for page in (1, 2, 3, 4)]
    expected = [n + 1 for n in range(COUNT) if n // 2 % 4 == 1 and n % 11 != 10]
    assert [image for page in pages for image in ids_of(page["images"])] == expected
    assert (pages[0]["total"], pages[0]["pages"]) == (len(expected), 3)
    assert client.get("/api/images?label=none").json()["images"] == []


def test_a_stored_image_comes_with_its_record_picture_and_outline(client, folder, images):
    record = client.get("/api/images/1").json()
    assert (record["name"], record["labels"], record["case"]) == ("s0-000.png", ["a"], "l0-0")
    assert (record["width"], record["has_outline"], record["tile"]) == (SIDE, True, None)
    assert (record["metadata"]["seen"], record["metadata"]["size"]) == ("2020-01-01", None)
    photo = pixels_of((folder / "images" / "s0-000.png").read_bytes())
    assert np.abs(pixels_of(client.get("/api/images/1/picture").content) - photo).mean() < 4
    mask = pixels_of((folder / "masks" / "s0-000_segmentation.png").read_bytes())
    assert np.array_equal(pixels_of(client.get("/api/images/1/outline").content), mask)
    assert client.get("/api/images/2/thumbnail").content == images.thumbnails([2])[0]
    for missing in "1/slide", "999", "999/thumbnail", "999/picture", "999/outline":
        assert client.get(f"/api/images/{missing}").status_code == 404


def test_a_search_gives_the_library_s_rows_reasons_and_shares(client, images):
    found, expected = search(client, cbir_id=3, k=7).json(), images.search(3, 7)
    assert ids_of(found["results"]) == expected.ids
    assert [row["distance"] for row in found["results"]] == expected.distances
    assert [row["why"] for row in found["results"]] == expected.why()
    assert [row["metadata"]["age"] + 1 for row in found["results"]] == expected.ids
    shares = [(each.label, each.share) for each in expected.by_diagnosis()]
    assert [(each["label"], each["share"]) for each in found["shares"]] == shares
    without = search(client, cbir_id=3, k=7, shares=False).json()
    assert (without["results"], without["shares"]) == (found["results"], None)
    assert found["seen_in_training"] and not search(client, cbir_id=11).json()["seen_in_training"]


@pytest.mark.parametrize(
    ("filters", "keeps"),
    [
        ([{"column": 'the "site"', "values": [SITES[1], None]}], lambda n: n % 3),
        ([{"column": "age", "min": 10, "max": 20}], lambda n: 10 <= n <= 20),
        ([{"column": "age", "values": [5, "6"]}], lambda n: n in (5, 6)),
        ([{"column": "size", "min": 3 / 7, "max": 10 / 7}], lambda n: 3 <= n <= 10),
        ([{"column": "seen", "max": "2020-01-09"}, {"column": "age", "min": 4}], lambda n: 4 <= n <= 8),
        ([{"column": "age"}], lambda n: True),
        ([{"column": "dx", "values": []}], lambda n: False),
    ],
)
def test_filters_keep_the_images_that_they_describe(client, filters, keeps):
    found = search(client, cbir_id=1, k=COUNT, same_case=True, filters=filters).json()
    assert sorted(ids_of(found["results"])) == [n + 1 for n in range(1, COUNT) if keeps(n)]


REFINED = {
    "filters": [{"column": 'the "site"', "values": SITES[1:]}, {"column": "seen", "min": "2020-01-05"}],
    "more_like": [8, 9],
    "less_like": [20],
    "per_case": 1,
    "k": 6,
}
PHOTO, MASK = Path("images/s0-005.png"), Path("masks/s0-002_segmentation.png")


@pytest.mark.parametrize(
    "options",
    [
        {"cbir_id": 3, "same_case": True},
        {"cbir_id": 3, **REFINED},
        {"cbir_id": 3, "box": [8, 6.4, 48, 50], "metric": "histograms", **REFINED},
        {"cbir_id": 3, "by_diagnosis": True, **REFINED},
        {"image": PHOTO, "mask": MASK, **REFINED},
    ],
)
def test_the_sql_and_the_csv_give_the_same_rows(client, folder, options, tmp_path, monkeypatch):
    monkeypatch.chdir(folder)
    found, sheet = search(client, **options).json(), search(client, "/api/search.csv", **options)
    shown = found["results"]
    if options.get("by_diagnosis"):
        shown = [row for each in found["shares"] if each["plausible"] for row in each["cases"]]
    expected = [(row["cbir_id"], row["distance"]) for row in shown]
    (tmp_path / PHOTO.name).write_bytes(PHOTO.read_bytes())
    (tmp_path / "outline.png").write_bytes(MASK.read_bytes())
    monkeypatch.chdir(tmp_path)
    pasted = rows("sql", folder / "skin.duckdb", found["sql"])
    assert expected and [(row["cbir_id"], row["distance"]) for row in pasted] == expected
    written = csv.DictReader(io.StringIO(sheet.content.decode("utf-8-sig")))
    assert [(int(row["cbir_id"]), float(row["distance"])) for row in written] == expected


def test_a_mask_drawn_on_the_preview_fits_a_photo_that_is_stored_on_its_side(
    client, folder, images, tmp_path
):
    upright, exif = Image.open(folder / PHOTO), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(turned := tmp_path / "turned.png", exif=exif)
    preview = client.post("/api/preview", files={"image": turned.read_bytes()}).json()
    assert np.abs(from_data_url(preview["picture"]) - np.asarray(upright)).mean() < 6
    assert np.array_equal(from_data_url(preview["outline"]), images.search(folder / PHOTO).picture.lesion)
    drawn = np.zeros((SIDE, SIDE), bool)
    drawn[14:30, 20:50] = True
    Image.fromarray(drawn).save(mask := tmp_path / "drawn.png")
    found = search(client, image=turned, mask=mask).json()["results"]
    assert [row["distance"] for row in found] == images.search(folder / PHOTO, mask=drawn).distances


def test_a_tile_is_placed_on_its_slide_and_names_no_folder(tmp_path):
    pytest.importorskip("openslide", reason="needs the extra `slides`")
    slides = [drawn_slide(tmp_path / f"{name}.tif", ["..p.", "br.."], seed=n) for n, name in enumerate("ab")]
    with cbirdb.connect(tmp_path / "slides.duckdb") as con:
        cbirdb.Collection(con).ingest(slides, tile_size=64, mpp=0.5)
    with client_of(tmp_path / "slides.duckdb") as client:
        record = client.get("/api/images/1").json()
        assert list(record["tile"].values()) == [128, 0, 64, 64, 256, 128]
        assert (record["name"], record["case"]) == ("a.tif", "a.tif")
        assert pixels_of(client.get("/api/images/1/slide").content).shape == (128, 256, 3)
        found = search(client, cbir_id=1, slides=True).json()
        assert [(row["name"], row["case"]) for row in found["results"]] == [("b.tif", "b.tif")]


@pytest.mark.parametrize(
    ("now", "same_time", "shown", "hashed"),
    [
        ("pb", True, True, False),
        ("pb", False, True, True),
        ("pr", False, False, True),  # another tile has changed
        ("rb", True, False, True),  # this one has, and the file's size and time hide it
    ],
)
def test_a_tile_is_shown_without_hashing_its_slide_but_never_from_a_changed_one(
    tmp_path, monkeypatch, now, same_time, shown, hashed
):
    pytest.importorskip("openslide", reason="needs the extra `slides`")
    slide = write_slide(tmp_path / "a.tif", pixels := drawn_pixels(["pb"], 320))
    with cbirdb.connect(tmp_path / "slides.duckdb") as con:
        cbirdb.Collection(con).ingest(slide, tile_size=320, mpp=0.5)
    before = slide.stat()
    write_slide(slide, drawn_pixels([now], 320))
    os.utime(slide, ns=(0, before.st_mtime_ns + (0 if same_time else 10**10)))
    assert slide.stat().st_size == before.st_size
    contents.forget_files()
    hashes, hash_file = [], contents.hash_file
    monkeypatch.setattr(contents, "hash_file", lambda path: hashes.append(path) or hash_file(path))
    with client_of(tmp_path / "slides.duckdb") as client:
        assert client.get("/api/images/1").json()["width"] == (320 if shown else None)
        picture = client.get("/api/images/1/picture").content
        if shown:
            assert np.abs(pixels_of(picture) - pixels[:, :320]).mean() < 4
        else:
            assert picture == client.get("/api/images/1/thumbnail").content
    assert len(hashes) == hashed


def test_an_empty_collection_is_served(tmp_path):
    cbirdb.connect(tmp_path / "empty.duckdb").close()
    Image.new("RGB", (20, 20)).save(photo := tmp_path / "new.png")
    with client_of(tmp_path / "empty.duckdb") as client:
        assert (
            client.get("/api/collection").json()["images"] == client.get("/api/images").json()["total"] == 0
        )
        assert search(client, image=photo).json()["results"] == []


def test_the_manual_names_every_route(client):
    manual = (Path(__file__).parents[1] / "docs" / "api.md").read_text()
    paths = client.get("/api/openapi.json").json()["paths"]
    assert len(paths) == 10 and [path for path in paths if f" {path}`" not in manual] == []


def eventually(attempt):
    for _ in range(400):
        try:
            if outcome := attempt():
                return outcome
        except cbirdb.CbirError:
            pass
        time.sleep(0.05)
    raise AssertionError("it never happened")


def test_a_writer_gets_its_turn_and_the_answer_is_503_meanwhile(tmp_path):
    database = build_clinic(tmp_path)
    writer = (
        "import duckdb, sys, time\nfor _ in range(400):\n"
        "    try: con = duckdb.connect(sys.argv[1]); break\n"
        "    except duckdb.IOException: time.sleep(0.05)\n"
        "print(bool(con), flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with client_of(database, idle_seconds=0.05) as client:
        before = search(client, cbir_id=1).json()["results"]
        with subprocess.Popen([sys.executable, "-c", writer, database], **pipes) as held:
            assert held.stdout.readline() == "True\n"
            refused = search(client, cbir_id=1)
            assert refused.status_code == 503 and "another program" in refused.json()["error"]
        assert search(client, cbir_id=1).json()["results"] == before


def snapshots_of(database):
    return [each for each in gc.get_objects() if type(each) is Snapshot and each._db.path == database]


@pytest.mark.slow
def test_new_images_appear_and_removed_ones_leave_nothing_behind(tmp_path):
    database = build_clinic(tmp_path)
    with client_of(database, idle_seconds=0.05) as client:
        nearest = search(client, cbir_id=1).json()["results"][0]["cbir_id"]
        thumbnail = client.get(f"/api/images/{nearest}/thumbnail")
        assert thumbnail.status_code == 200 and thumbnail.headers["cache-control"] == "no-store"
        [held] = map(id, snapshots_of(database))
        with eventually(lambda: cbirdb.connect(database)) as con:
            cbirdb.Collection(con).ingest(tmp_path / "new.jpg")
            cbirdb.Collection(con).remove(f"cbir_id = {nearest}")
        del con
        eventually(lambda: held not in map(id, snapshots_of(database)))  # with no request to prompt it
        assert client.get(f"/api/images/{nearest}/thumbnail").status_code == 404
        found = search(client, cbir_id=1, k=99).json()["results"]
        assert nearest not in ids_of(found) and "new.jpg" in [row["name"] for row in found]


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="counts with /proc")
@pytest.mark.slow
def test_reopening_keeps_no_more_files_threads_or_indexes(copied):
    def held():
        gc.collect()
        return [
            *(len(list(Path("/proc/self", part).iterdir())) for part in ("fd", "task")),
            len(snapshots_of(copied)),
        ]

    with client_of(copied, idle_seconds=0.02) as client:
        counts = []
        for number in range(6):
            with eventually(lambda: cbirdb.connect(copied)) as con:
                counts.append(held())  # while the server has surely let go
                if number % 2:
                    con.execute("UPDATE cbir_state SET version = version + 1")
            del con
            assert search(client, cbir_id=1).status_code == 200
        assert np.all(np.array(counts[-1]) <= counts[1]), counts


@pytest.mark.slow
def test_many_clients_get_their_own_answers_while_the_file_comes_and_goes(copied, lesions, pruning):
    def ask(image):
        time.sleep(image % 5 / 100)
        filters = [{"column": "age", "min": 30}]
        found = search(client, cbir_id=image, filters=filters).json()["results"]
        return ids_of(found), client.get(f"/api/images/{image}/thumbnail").content

    queries = range(1, 61)
    with client_of(copied, idle_seconds=0.002) as client, ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(ask, queries))
    assert answers == [(lesions.search(q, where="age >= 30").ids, *lesions.thumbnails([q])) for q in queries]
