"""Labels, and the columns that images bring with them."""

import pytest
from metadata_rows import add, column, new_database, table

from cbirdb.errors import CbirError
from cbirdb.learning.groups import check_groups
from cbirdb.metadata.attach import attach, relink
from cbirdb.metadata.examples import read_label_table


@pytest.fixture
def db():
    return new_database()


def labels(db):
    sql = "SELECT list(label ORDER BY label) FILTER (label NOTNULL) FROM cbir_items LEFT JOIN cbir_labels"
    return [found or [] for (found,) in db.rows(f"{sql} USING (cbir_id) GROUP BY cbir_id ORDER BY cbir_id")]


def labelled(db, *cells):
    names = [f"i{n}" for n in range(len(cells))]
    add(db, *(f"/{name}.jpg" for name in names))
    return attach(db, table(file=names, dx=cells), label="dx")


def tag(db, name, **values):
    for stem, value in values.items():
        db.rows("INSERT INTO cbir_tags VALUES (?, ?, ?)", [f"/{stem}.dcm", name, value])


@pytest.mark.parametrize(
    "cell",
    ["mel|nv", "nv; mel;", "mel\r\nnv", "mel, nv", "NV,Mel", "['mel', 'nv']", '["mel","nv"]', "mel|nv|MEL"],
)
def test_several_labels_are_read_as_people_write_them(db, cell):
    labelled(db, "mel", "mel", "nv", "nv", cell, "n/a")
    assert labels(db)[-2:] == [["mel", "nv"], []]


def test_a_comma_inside_a_diagnosis_does_not_split_it(db):
    report = labelled(db, "Nevus", "Nevus, dysplastic", "Nevus, dysplastic; scar")
    assert labels(db) == [["Nevus"], ["Nevus, dysplastic"], ["Nevus, dysplastic", "scar"]]
    assert "'Nevus, dysplastic' is taken as one" in str(report)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'file,dx,size\na,1,"1,5"\nb,10,2\nc,"1,10",2\nd,"3,4",2\n'),
        ("a.csv", "file;dx;size\na;1;1,5\nb;10;2\nc;1,10;2\nd;3,4;2\n"),
        ("a.jsonl", '{"file": "a", "dx": 1, "size": 1.5} {"file": "b", "dx": 10} '
                    '{"file": "c", "dx": "1,10"} {"file": "d", "dx": "3,4"}'),
    ],
)  # fmt: skip
@pytest.mark.parametrize("chosen_later", [False, True])
def test_numbered_labels_with_commas_are_not_decimals(db, tmp_path, name, text, chosen_later):
    add(db, "/a.jpg", "/b.jpg", "/c.jpg", "/d.jpg")
    (tmp_path / name).write_text(text)
    if chosen_later:
        attach(db, tmp_path / name)
        assert "attach their file again" in str(attach(db, label="dx"))
    (note,) = attach(db, tmp_path / name, label=None if chosen_later else "DX").problems
    assert labels(db) == [["1"], ["10"], ["1", "10"], ["3,4"]]
    assert "'3,4' is taken as one" in note
    assert column(db, "size")[0] == 1.5


def test_spellings_of_a_label_are_one_class_whose_name_stays(db):
    labelled(db, "BASAL  cell", "Basal cell", " Basal\xa0cell", "basalcell")
    assert labels(db) == [["Basal cell"]] * 4
    assert read_label_table(db, "dx")[2] == ("Basal cell",)
    add(db, "/a.jpg", "/b.jpg", "/c.jpg")
    attach(db, table(file=["a", "b", "c"], dx=["basal cell"] * 3))
    assert labels(db) == [["Basal cell"]] * 7


def test_groups_name_a_class_in_any_spelling():
    assert check_groups([["MEL", "basal  cell"], ["nv"]], ["Basal cell", "mel", "nv"]) == [
        ["mel", "Basal cell"],
        ["nv"],
    ]


def test_folders_label_the_images_that_come_later_too(db):
    add(db, "/data/mel/a.jpg", "C:\\data\\nv\\b.jpg")
    assert "Of 2 images, 2 have a label" in str(attach(db, label_folders=True))
    add(db, "/more/Mel/c.jpg")
    relink(db)
    assert labels(db) == [["mel"], ["nv"], ["mel"]]


def test_a_copy_in_another_label_s_folder_is_named(db, tmp_path):
    add(db, "/mel/a.jpg")
    (tmp_path / "a.jpg").touch()
    db.rows("INSERT INTO cbir_paths VALUES (?, '/mel/a.jpg', 0, 0)", [str(tmp_path / "a.jpg")])
    assert "is the same image as /mel/a.jpg" in str(attach(db, label_folders=True))


def test_dicom_tags_are_columns_labels_and_cases_without_a_table(db):
    assert "No image has a study_uid yet" in str(attach(db, case="study_uid", label="body_part"))
    add(db, "/a.dcm", "/b.dcm", "/c.jpg")
    tag(db, "study_uid", a="1.2.10", b="1.2.10")
    tag(db, "body_part", b="EAR")
    relink(db)
    assert column(db, "(study_uid, body_part)") == [("1.2.10", None), ("1.2.10", "EAR"), (None, None)]
    assert db.rows("FROM cbir_cases ORDER BY 1") == [(1, "1.2.10"), (2, "1.2.10")]
    assert labels(db) == [[], ["EAR"], []]


@pytest.mark.parametrize("key", ["study_uid", "StudyInstanceUID"])
@pytest.mark.parametrize("table_first", [False, True])
def test_a_table_is_keyed_by_a_tag_and_overrides_another(db, key, table_first):
    studies = table(**{key: ["1.2.1", "1.2.10"], "body_part": ["NOSE", None]})
    if table_first:
        attach(db, studies)
    add(db, "/a.dcm", "/b.dcm", "/c.dcm")
    tag(db, "study_uid", a="1.2.1", b="1.2.1", c="1.2.10")
    tag(db, "body_part", a="EAR", c="EAR")
    assert (relink(db) if table_first else attach(db, studies)).key == key
    assert column(db, "body_part") == ["NOSE", "NOSE", "EAR"]


def test_an_annotation_takes_the_place_of_the_slide_s_label(db):
    add(db, "/slide.svs", frames=3)
    db.rows("UPDATE cbir_items SET tile_x = frame")
    db.rows("INSERT INTO cbir_annotations VALUES (1, 'Tumor'), (1, 'Necrosis')")
    relink(db)
    assert labels(db) == [["Necrosis", "Tumor"], [], []]
    attach(db, table(slide=["slide"], dx=["adenoma"], patient=[None]), label="dx", case="patient")
    assert labels(db) == [["Necrosis", "Tumor"], ["adenoma"], ["adenoma"]]
    assert column(db, "annotation") == ["Necrosis|Tumor", None, None]
    assert db.rows("SELECT cbir_case FROM cbir_cases") == [("/slide.svs",)] * 3


def test_a_table_of_the_database_is_attached_by_name(db):
    add(db, "/a.jpg")
    db.rows("""CREATE SCHEMA lab; CREATE TABLE lab."my cases" AS SELECT 'a' AS file, 'mel' AS dx""")
    attach(db, table='lab."my cases"', label="dx")
    assert labels(db) == [["mel"]]
    with pytest.raises(CbirError, match="no table 'cases' for --table"):
        attach(db, table="cases")


def test_the_view_has_every_image_without_a_join_and_relink_rests(db):
    labelled(db, "mel")
    version = db.version()
    assert relink(db) is None and db.version() == version
    add(db, "/new.jpg")
    assert column(db, "(cbir_id, dx)") == [(1, "mel"), (2, None)]
    assert "join" not in str(db.rows("EXPLAIN FROM cbir_metadata WHERE dx IS NULL")).lower()
    assert relink(db).unmatched_images == 1


def test_a_collection_is_labelled_by_its_folders(empty, draw, tmp_path):
    draw(tmp_path / "mel", 2)
    draw(tmp_path / "nv", 1, seed=1)
    empty.ingest(tmp_path / "mel", label_folders=True)
    empty.ingest(tmp_path / "nv")
    assert empty.con.sql("FROM cbir_labels ORDER BY 1").fetchall() == [(1, "mel"), (2, "mel"), (3, "nv")]
