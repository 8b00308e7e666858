import datetime
import re
import zipfile

import openpyxl
import pytest

from cbirdb.errors import CbirError
from cbirdb.metadata.table import read_table, with_types

DAY = datetime.date(2024, 2, 1)


@pytest.fixture
def book():
    return openpyxl.Workbook()


@pytest.fixture
def read(book, tmp_path):
    def read(*rows, merged=(), worksheet=None):
        for row in rows:
            book.active.append(row)
        for cells in merged:
            book.active.merge_cells(cells)
        book.save(tmp_path / "cases.xlsx")
        return with_types(read_table(tmp_path / "cases.xlsx", worksheet)).to_pydict()

    return read


def test_titles_margins_and_empty_rows_are_passed_over(read):
    header, first, second = (
        ["id", "size", "seen\nfirst", "ok"],
        ["007", 0.1 + 0.2, DAY, True],
        ["010", "#N/A"],
    )
    found = read([None, "Cases"], [], [None, *header], [None, *first], [], [None, *second], merged=["B1:E1"])
    assert found == {"id": ["007", "010"], "size": [0.3, None], "seen first": [DAY, None], "ok": [True, None]}


def test_a_merged_cell_holds_for_all_its_rows_and_an_empty_one_stays_empty(read):
    found = read(["image", "patient"], ["a", "Ann"], ["b"], ["c"], merged=["B2:B3"])
    assert found["patient"] == ["Ann", "Ann", None]


def test_headings_above_the_column_names_are_not_the_header(read):
    rows = (
        ["image", "Patient", None, "Lesion"],
        [None, "id", "age", "dx", "site"],
        ["a", "P1", 61, "mel", "ear"],
    )
    found = read(*rows, merged=["A1:A2", "B1:C1", "D1:E1"])
    assert found == {"image": ["a"], "id": ["P1"], "age": [61], "dx": ["mel"], "site": ["ear"]}


@pytest.mark.parametrize(
    ("number_format", "shown"),
    [
        ("0000", ["0007", "12345"]),
        ('"ISIC_"0000000', ["ISIC_0000007", "ISIC_0012345"]),
        (r"000\-00", ["000-07", "123-45"]),
        ("0.00", [7, 12345]),
        ("#,##0", [7, 12345]),
    ],
)
def test_an_id_is_read_as_its_number_format_shows_it(book, read, number_format, shown):
    book.active["A1"] = "id"
    for row, number in enumerate([7, 12345], 2):
        book.active.cell(row, 1, number).number_format = number_format
    assert read() == {"id": shown}


def test_a_formula_gives_its_stored_result_and_is_refused_without_one(read, tmp_path):
    with pytest.raises(CbirError, match="no stored result in B2"):
        read(["image", "age"], ["a", "=60+1"])
    with (
        zipfile.ZipFile(tmp_path / "cases.xlsx") as old,
        zipfile.ZipFile(tmp_path / "saved.xlsx", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, re.sub(rb"<v ?/>|<v></v>", b"<v>61</v>", old.read(name)))
    assert with_types(read_table(tmp_path / "saved.xlsx")).to_pydict() == {"image": ["a"], "age": [61]}


def test_one_of_several_worksheets_must_be_chosen(book, read):
    book.create_sheet("Empty")
    assert read(["image"], ["a"]) == {"image": ["a"]}
    later = book.create_sheet("Later")
    later["A1"], later["A2"] = "image", "b"
    with pytest.raises(CbirError, match="choose from 'Sheet', 'Later' with --worksheet"):
        read()
    with pytest.raises(CbirError, match="no worksheet 'Last'"):
        read(worksheet="Last")
    assert read(worksheet="later") == {"image": ["b"]}
