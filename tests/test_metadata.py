import csv

import pandas as pd
import pyarrow as pa
import pytest
from data_sets import data_set
from metadata_rows import add, column, contents, new_database, remove, table

from cbirdb.errors import CbirError
from cbirdb.metadata.attach import attach, relink


@pytest.fixture
def db():
    return new_database()


@pytest.mark.parametrize(
    "key",
    [
        "é.tif_1.jpg",
        "é.tif_1",
        " É.TIF_1.JPG ",
        "e\u0301.tif_1.png",
        "images/x/é.tif_1.jpg",
        ".\\x\\é.tif_1",
        "/data/images/x/é.tif_1.jpg",
    ],
)
def test_the_key_is_found_however_it_is_spelled(db, key):
    add(db, "/data/images/x/é.tif_1.jpg", "/data/images/x/é.tif_2.jpg", "/data/images/x/aé.tif_1.jpg")
    report = attach(db, table(dx=["mel", "nv"], photo=[key, "lost"]))
    assert column(db, "dx") == ["mel", None, None]
    assert (report.key, report.matched_images, report.unmatched_images) == ("photo", 1, 2)
    assert "No image for 1 row, such as 'lost'." in str(report)


def test_a_key_in_another_folder_does_not_match(db):
    add(db, "/test/1.jpg", "/test/2.jpg")
    attach(db, table(file=["train/1.jpg", "test/2.jpg"], dx=["mel", "nv"]))
    assert column(db, "dx") == [None, "nv"]


def test_the_exact_name_wins_over_a_loose_one(db):
    add(db, "/a.jpg", "/a.png", "/A.jpg")
    attach(db, table(file=["A.jpg", "a.png", "a.jpg"], n=[3, 2, 1]))
    assert column(db, "n") == [1, 2, 3]


def test_numbered_files_are_not_matched_by_a_guess(db):
    add(db, "/1.jpg", "/2.jpg", "/3.jpg")
    cases = table(visit=[2, 3, 1], id=[1, 2, 3])
    with pytest.raises(CbirError, match=r"several columns.*visit, id"):
        attach(db, cases)
    attach(db, cases, key="ID")
    assert column(db, "visit") == [2, 3, 1]


@pytest.mark.parametrize(
    ("cases", "options", "message"),
    [
        (
            table(dx=["mel"], image_id=["ISIC_1"]),
            {},
            r"Closest: image_id \(0 of 1 match; 'ISIC_1' against 'a'",
        ),
        (table(file=["a"]), {"label": "dx"}, "no column 'dx' for --label: choose from file"),
        (table(file=["b"]), {}, "'b' fits 2 images .'/x/b.jpg', '/y/b.jpg'"),
        (table(file=["a", "a"], dx=["mel", "nv"]), {"label": "dx"}, "rows 1, 2 .file 'a'. differ"),
    ],
)
def test_a_table_that_does_not_fit_is_refused_and_changes_nothing(db, cases, options, message):
    add(db, "/x/a.jpg", "/x/b.jpg", "/y/b.jpg")
    before = contents(db)
    with pytest.raises(CbirError, match=message):
        attach(db, cases, **options)
    assert contents(db) == before


def test_frames_share_a_row_and_a_repeated_row_counts_once(db):
    add(db, "/slide.svs", frames=3)
    assert attach(db, table(slide=["slide", "slide"], dx=["mel", "mel"])).unmatched_rows == 0
    assert column(db, "dx") == ["mel"] * 3


@pytest.mark.parametrize(("second", "expected"), [("mel", "mel"), ("nv", None)])
def test_copies_of_one_image_match_only_if_their_rows_agree(db, second, expected):
    add(db, "/a.jpg")
    db.rows("INSERT INTO cbir_paths VALUES ('/copy.jpg', '/a.jpg', 0, 0)")
    report = attach(db, table(file=["a", "copy"], dx=["mel", second]))
    assert column(db, "dx") == [expected]
    assert ("copies of one image" in str(report)) == (expected is None)


def test_metadata_may_come_before_its_images(db):
    assert relink(db) is None
    assert attach(db, table(dx=["mel", "nv"], p=[7, 8], file=["a", "b"]), label="dx", case="p").key is None
    add(db, "/other.jpg")
    assert "no column that matches" in str(relink(db))
    add(db, "/b.jpg")
    assert relink(db).key == "file"
    assert db.rows("FROM cbir_labels JOIN cbir_cases USING (cbir_id)") == [(2, "nv", "8")]


def test_a_namesake_that_comes_later_is_reported_and_never_inherits_the_row(db):
    add(db, "/x/a.jpg")
    attach(db, table(file=["a"], dx=["mel"]))
    add(db, "/y/a.jpg")
    assert "'a' fits 2 images" in str(relink(db))
    assert column(db, "dx") == ["mel", None]
    remove(db, 1)
    relink(db)
    assert column(db, "dx") == [None]


def test_attaching_the_same_table_again_changes_nothing(db):
    add(db, "/a.jpg")
    cases = table(file=["a", "b"], dx=["mel", "nv"])
    first = attach(db, cases, label="dx")
    before = contents(db)
    assert attach(db, cases) == first
    assert contents(db) == before


def test_a_later_table_adds_columns_and_corrects_values(db):
    add(db, "/a.jpg", "/b.jpg", "/c.jpg")
    attach(db, table(file=["a", "b", "c"], dx=["mel", "nv", "nv"], code=[1, 2, 3]), label="dx")
    attach(db, table(name=["b.jpg", "c.jpg"], DX=["bcc", None], code=["02", None], age=[50, 60]))
    assert column(db, "(dx, code, age)") == [("mel", "1", None), ("bcc", "02", 50), ("nv", "3", 60)]
    assert db.rows("FROM cbir_labels ORDER BY 1") == [(1, "mel"), (2, "bcc"), (3, "nv")]


def test_a_new_edition_replaces_its_rows_and_can_be_undone(db):
    add(db, "/a.jpg", "/b.jpg")
    for labels in (["mel", "nv"], ["bcc", None], ["mel", "nv"]):
        attach(db, table(file=["a", "b"], dx=labels))
        assert column(db, "dx") == labels


def test_an_edition_may_spell_its_columns_in_capitals(db):
    add(db, "/a.jpg", "/b.jpg")
    attach(db, table(file=["a", "b"], dx=["mel", "nv"]))
    attach(db, table(FILE=["a", "b"], DX=["bcc", None]))
    assert column(db, "dx") == ["bcc", None]


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1), (2, 1, 0)])
def test_tables_of_lesions_and_patients_reach_images_through_each_other(db, order):
    tables = [
        table(file=["a", "b", "c"], lesion_id=["L1", "L2", "L3"]),
        table(lesion_id=["L1", "L2", "L3"], patient=[2, 2, 1]),
        table(patient=[1, 2], age=[30, 40]),
    ]
    for position in order:
        attach(db, tables[position])
    add(db, "/a.jpg", "/b.jpg", "/c.jpg")
    assert relink(db).problems == ()
    assert column(db, "age") == [40, 40, 30]


def test_a_removed_patient_leaves_no_row_even_if_the_tables_come_again(db):
    add(db, "/a.jpg", "/b.jpg", "/c.jpg")
    photos = table(file=["a", "b", "c"], patient=["Ann", "Ann", "Bob"])
    patients = table(patient=["Ann", "Bob"], dx=["melanoma", "nv"])
    attach(db, photos, case="patient")
    attach(db, patients, label="dx")
    remove(db, 1)
    relink(db)
    assert column(db, "dx") == ["melanoma", "nv"]
    remove(db, 2)
    assert "Ann" not in str(contents(db))
    relink(db)
    after = contents(db)
    assert "Ann" not in str(after) and "melanoma" not in str(after)
    attach(db, photos)
    attach(db, patients)
    assert contents(db) == after


@pytest.mark.parametrize("cells", [["a | b, c", None], [["a", "b, c"], []]])
def test_a_cell_may_hold_several_labels(db, cells):
    add(db, "/a.jpg", "/b.jpg")
    attach(db, table(file=["a", "b"], dx=cells), label="dx")
    assert db.rows("FROM cbir_labels ORDER BY ALL") == [(1, "a"), (1, "b, c")]


def test_a_data_frame_with_gaps_keeps_whole_numbers_as_cases(db):
    add(db, "/a.jpg", "/b.jpg")
    frame = pd.DataFrame({"file": ["a", "b"], "patient": [7, None], "dx": pd.Categorical(["mel", "nv"])})
    attach(db, frame, case="patient", label="dx")
    assert db.rows("FROM cbir_cases") == [(1, "7")]


@pytest.mark.parametrize("odd", [">89", "01/02/2024", "1.2.2024 9:30", "1\xa0200", "5 mm", "$12", "inf"])
def test_numbers_and_dates_that_stay_text_are_named(db, odd):
    usual = "9" if odd in (">89", "inf") else odd
    cases = table(file=["a", "b", "c"], value=[usual, usual, odd], id=["01", "02", "03"], stage=["3a"] * 3)
    (note,) = attach(db, cases).problems
    assert f"value is kept as text, because of values such as {odd!r}" in note


def test_a_spreadsheet_s_day_numbers_stay_numbers_and_are_named_under_a_date_s_heading(db):
    add(db, "/a.jpg")
    cases = table(
        file=["a"], biopsy_date=[45328], candidate=[45328], StudyDate=[20240206], birthweight=[3400]
    )
    (note,) = attach(db, cases).problems
    assert "biopsy_date is kept as numbers, such as 45328" in note and "2024-02-06" in note
    assert column(db, "biopsy_date") == [45328]


def test_reserved_names_are_renamed_and_quotes_stay_text(db):
    add(db, "/it's.jpg")
    odd, value = 'say "{x}"; \'', "=1') OR <b>1</b> --"
    columns = {
        "path": "it's",
        "Rank": 1,
        "cbir_id": 9,
        odd: value,
        "source": 2,
        "given": 3,
        "clash": 4,
        "r": 5,
    }
    report = attach(db, pa.Table.from_pylist([columns]), key="path", label=odd, case="rank")
    names = ["cbir_id", "metadata_path", "metadata_Rank", "metadata_cbir_id", *list(columns)[3:]]
    assert db.arrow("FROM cbir_metadata").to_pylist() == [
        dict(zip(names, [1, *columns.values()], strict=True))
    ]
    assert db.rows("FROM cbir_labels") == [(1, value)]
    assert "The column path is kept as metadata_path." in str(report)


@pytest.mark.parametrize(
    ("name", "key", "label", "case"),
    [
        ("ham10000", "image_id", "dx", "lesion_id"),
        ("pad-ufes-20", "img_id", "diagnostic", "patient_id"),
        ("kather-2016", "file", "label", "patient"),
    ],
)
def test_every_real_image_gets_its_own_label_and_case(db, name, key, label, case):
    folder = data_set(name)
    paths = sorted((folder / "images").rglob("*.jpg"))
    add(db, *map(str, paths))
    assert attach(db, folder / "metadata.csv", label=label, case=case).key == key
    with (folder / "metadata.csv").open() as file:
        rows = {
            r[key].split("/")[-1].removesuffix(".png").removesuffix(".jpg"): r for r in csv.DictReader(file)
        }
    found = db.rows(
        "SELECT label, cbir_case FROM cbir_images JOIN cbir_labels USING (cbir_id) ORDER BY cbir_id"
    )
    assert found == [(rows[path.stem][label], rows[path.stem][case]) for path in paths]
