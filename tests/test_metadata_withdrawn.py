import pytest
from metadata_rows import add, column, contents, new_database, remove, table

from cbirdb.metadata.attach import attach, relink

PHOTOS = {"file": ["secret-1", "secret-2", "b"], "patient": ["Secret", "Secret", "Bob"]}
PATIENTS = {"patient": ["Secret", "Bob"], "dx": ["secretoma", "nv"]}


def leaks(db):
    return [name for name, rows in contents(db).items() if "secret" in str(rows).lower()]


@pytest.fixture
def db():
    """The patient Secret has one image here, and a row for one that is yet to come."""
    db = new_database()
    add(db, "/x/secret-1.jpg", "/x/b.jpg")
    attach(db, table(**PHOTOS), case="patient")
    attach(db, table(**PATIENTS), label="dx")
    return db


def test_corrected_loose_and_waiting_rows_go_with_the_patient(db, tmp_path):
    attach(
        db, table(name=["secret-1.jpg", "secret-1.png", "b"], patient=["Secret II", None, None], n=[1, 2, 3])
    )
    (tmp_path / "secret.csv").write_text("file,note\nsecret-1,x\n")
    attach(db, tmp_path / "secret.csv")
    remove(db, 1)
    assert leaks(db) == []
    relink(db)
    assert column(db, "(patient, dx, n)") == [("Bob", "nv", 3)]


@pytest.mark.parametrize(
    "edition",
    [
        PHOTOS,
        PATIENTS,
        {**PHOTOS, "age": [1, 1, 2]},
        {"patient": [" SECRET", "Bob"], "dx": ["secretoma", "bcc"]},
        {"photo": ["X\\Secret-1.PNG", "x/b.jpg"], "age": [1, 2]},
    ],
)
def test_no_edition_of_a_table_stores_the_rows_again(db, edition):
    remove(db, 1)
    report = attach(db, table(**edition))
    assert leaks(db) == [] and "secret" not in repr(report).lower()
    assert report.matched_images == 1 and "Left out" in str(report)


def test_the_rows_never_touch_the_file(tmp_path):
    db = new_database(tmp_path / "a.duckdb")
    add(db, "/secret-1.jpg")
    remove(db, 1)
    attach(db, table(file=["secret-1", "b"], dx=["secretoma", "naevus"]))
    written = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"naevus" in written and b"secretoma" not in written


def test_restored_images_get_their_rows_from_the_same_tables(db):
    remove(db, 1)
    add(db, "/x/secret-1.jpg")
    relink(db)
    attach(db, table(**PHOTOS))
    attach(db, table(**PATIENTS))
    assert column(db, "dx") == ["nv", "secretoma"]


def test_an_image_that_was_never_matched_takes_its_patient_along():
    db = new_database()
    attach(db, table(**PHOTOS))
    attach(db, table(**PATIENTS))
    add(db, "/secret-1.jpg", "/b.jpg")
    remove(db, 1)
    assert leaks(db) == []


def test_a_namesake_does_not_get_the_row_from_a_new_edition(db):
    add(db, "/y/secret-1.jpg")
    relink(db)
    remove(db, 1)
    attach(db, table(**PHOTOS, age=[1, 1, 2]))
    assert column(db, "patient") == ["Bob", None]


def test_rows_in_clash_go_too():
    db = new_database()
    attach(db, table(file=["a", "b", "b", "c"], dx=["secret 1", "secret 2", "secret 3", "nv"]), key="file")
    add(db, "/x/a.jpg", "/y/a.jpg", "/b.jpg", "/c.jpg")
    assert len(relink(db).problems) == 2
    remove(db, 1, 3)
    assert leaks(db) == []
    relink(db)
    assert column(db, "dx") == [None, "nv"]


def test_other_patients_keep_their_waiting_rows():
    db = new_database()
    add(db, "/7.jpg", "/8.jpg")
    cases = {"file": ["7.jpg", "8.jpg", "9.jpg"], "patient": [9, 1, 7], "patient_age": [87, 20, 87]}
    attach(db, table(**cases), key="file", case="patient")
    remove(db, 1)
    attach(db, table(**cases, dx=["a", "b", "c"]), key="file")
    add(db, "/9.jpg")
    relink(db)
    assert column(db, "(patient, dx)") == [(1, "b"), (7, "c")]
