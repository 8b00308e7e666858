"""Copies of one picture are grouped, look-alikes and blank tiles are not, and disagreements come first."""

import shutil

import numpy as np
import pyarrow as pa
import pytest
from data_sets import data_set
from PIL import Image, ImageOps
from scipy.ndimage import affine_transform, gaussian_filter
from test_cli_support import rows, run

import cbirdb
from cbirdb.cleaning import duplicates
from cbirdb.cleaning.aligning import align, points_of

CHANGES = {
    "resaved": lambda image: image,
    "halved": lambda image: image.resize((64, 64)),
    "turned": lambda image: image.transpose(Image.Transpose.ROTATE_90),
    "mirrored": ImageOps.mirror,
    "cropped": lambda image: image.crop((10, 4, 124, 120)),
    "recoloured": lambda image: Image.fromarray((np.asarray(image) * [1.0, 0.8, 0.7]).astype(np.uint8)),
}
LOOK_ALIKES = 16


def lesion(seed):
    """All have the same colours and the same dark disc. Only their specks differ."""
    specks = gaussian_filter(np.random.default_rng(seed).normal(0, 60, (128, 128)), 2 + seed % 4 / 2)
    disc = gaussian_filter(70.0 * (np.hypot(*np.ogrid[-64:64, -64:64]) < 35), 3)
    return Image.fromarray(((specks - disc)[..., None] + [200, 160, 140]).clip(0, 255).astype(np.uint8))


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("archive"), {}
    for number in range(LOOK_ALIKES):
        lesion(number).save(folder / f"{number}.png")
        table[f"{number}.png"] = ("nv", f"P{number}", 50)
    for number, (name, change) in enumerate(CHANGES.items()):
        change(lesion(number)).save(folder / f"{name}.jpg", quality=85)
        table[f"{name}.jpg"] = table[f"{number}.png"]
    table["turned.jpg"], table["cropped.jpg"] = ("nv", "other", 50), ("mel", "P4", 50)
    identical = {"twin": ("nv", "P6", 50), "clash": ("mel", "other", 50), "older": ("nv", "P8", 51)}
    for number, (name, record) in enumerate(identical.items(), 6):
        shutil.copy(folder / f"{number}.png", folder / f"{name}.png")
        table[f"{name}.png"] = record
    for number in range(8):
        Image.new("RGB", (128, 128), (240, 240, 240 + number)).save(folder / f"blank{number}.png")
    shutil.copy(folder / "blank0.png", folder / "blank8.png")
    records = pa.table([list(table), *zip(*table.values(), strict=True)], ["image", "dx", "patient", "age"])
    database = tmp_path_factory.mktemp("database") / "archive.duckdb"
    with cbirdb.connect(database) as con:
        cbirdb.Collection(con).ingest(folder, metadata=records, key="image", label="dx", case="patient")
    return database


@pytest.fixture(scope="module")
def listed(archive):
    return rows("duplicates", archive)


def groups(listed):
    """For each group in order, its files' stems and its verdict."""
    found = {}
    for row in listed:
        stem = row["path"].rsplit("/")[-1].split(".")[0]
        found.setdefault(row["copy_group"], (set(), row["disagree"]))[0].add(stem)
    return list(found.values())


def test_each_kind_of_copy_is_found_and_no_look_alike_or_blank_is(listed):
    copies = enumerate([*CHANGES, "twin", "clash", "older"])
    assert sorted(sorted(files) for files, _ in groups(listed)) == [[str(n), name] for n, name in copies]


def test_groups_that_disagree_come_first(listed):
    assert groups(listed)[:4] == [
        ({"7", "clash"}, "labels and cases"),
        ({"4", "cropped"}, "labels"),
        ({"2", "turned"}, "cases"),
        ({"8", "older"}, "records"),
    ]
    assert {verdict for _, verdict in groups(listed)[4:]} == {None}


def test_identical_files_each_show_their_own_record(listed):
    first = [(row["label"], row["cbir_case"], row["likeness"]) for row in listed[:2]]
    assert first == [("nv", "P7", 1), ("mel", "other", 1)]
    assert listed[0]["cbir_id"] == listed[1]["cbir_id"]


def test_the_summary_counts_groups_and_blanks_and_the_sheet_has_a_row_for_each_group(archive, tmp_path):
    outcome = run("duplicates", archive, "--sheet", tmp_path / "copies.png")
    assert "copies: 9, with 18 files. Groups that disagree: 4. Images too blank to compare: 8." in outcome.err
    assert Image.open(tmp_path / "copies.png").height > 9 * 200


def test_small_batches_give_the_same_rows(archive, listed, monkeypatch):
    for size in "THUMBNAILS_READ", "THUMBNAILS_A_THREAD", "PAIRS_A_THREAD":
        monkeypatch.setattr(duplicates, size, 7)
    assert rows("duplicates", archive) == listed


def test_the_pairs_compared_grow_with_the_images_not_their_square(archive, monkeypatch):
    monkeypatch.setattr(duplicates, "NEIGHBOURS", 1)
    totals = {}
    with cbirdb.connect(archive, read_only=True) as con:
        cbirdb.Collection(con).duplicates(progress=lambda stage, done, total: totals.update({stage: total}))
    assert totals["comparing pairs"] <= len(duplicates.ASPECTS) * (LOOK_ALIKES + len(CHANGES))


def test_alignment_recovers_a_warp_that_scipy_applied():
    whole = gaussian_filter(np.random.default_rng(0).normal(0, 200, (64, 64)), 2).round()
    true = np.array([[0.02, -0.86, 0.05], [0.83, 0.01, -0.09]])
    part = affine_transform(whole, true[:, :2], 31.5 + 32 * true[:, 2] - true[:, :2] @ [31.5, 31.5], order=1)
    squares, warp = (part.round().astype(np.int8), whole.astype(np.int8)), true.round(1)
    assert align(*squares, points_of(64), warp.copy(), 0.95) == 0
    assert align(*squares, points_of(64), warp, 0.0) > 0.99
    assert warp == pytest.approx(true, abs=0.005)


def test_each_thumbnail_is_decoded_once(archive, monkeypatch):
    decoded, decode = [], Image.open
    monkeypatch.setattr(Image, "open", lambda file: decoded.append(file) or decode(file))
    with cbirdb.connect(archive, read_only=True) as con:
        images = cbirdb.Collection(con)
        assert len(images.duplicates()) and len(decoded) == len(images)


def test_a_collection_of_no_image_or_one_has_no_duplicates(empty, tmp_path):
    assert str(empty.duplicates()) == "Found no duplicates."
    lesion(0).save(tmp_path / "only.png")
    empty.ingest(tmp_path)
    assert empty.duplicates().to_arrow().num_rows == 0


@pytest.mark.slow
def test_the_photograph_that_pad_ufes_20_holds_under_two_diagnoses_is_found(empty):
    folder = data_set("pad-ufes-20")
    photos = sorted((folder / "images").glob("PAT_7*"))
    empty.ingest(photos, metadata=folder / "metadata.csv", label="diagnostic", case="patient_id")
    found = groups(empty.duplicates().to_arrow().to_pylist())
    assert [group for group in found if group[1]] == [({"PAT_759_1433_914", "PAT_759_1538_566"}, "labels")]


@pytest.mark.slow
def test_two_strands_of_fat_that_one_could_bend_onto_each_other_are_no_copies(empty):
    fat = data_set("kather-2016") / "images" / "07_ADIPOSE"
    empty.ingest([*fat.glob("16041_*"), *fat.glob("16A63_*")])
    assert str(empty.duplicates()) == "Found no duplicates." and len(empty) == 2
