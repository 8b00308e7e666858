import datetime
import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cbirdb.errors import CbirError
from cbirdb.metadata.table import read_table, with_types

CLEAN = "id,sex,size,seen\n007,F,1.5,2024-02-01\n010,F,12.25,\n"
ROWS = [
    {"id": "007", "sex": "F", "size": 1.5, "seen": datetime.date(2024, 2, 1)},
    {"id": "010", "sex": "F", "size": 12.25, "seen": None},
]


@pytest.fixture
def read(tmp_path):
    def read(content, name="cases [1].csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return with_types(read_table(tmp_path / name)).to_pylist()

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        "Cases, by date\n\n" + CLEAN,
        "\ufeffExported:,today,,\n,,,\n" + CLEAN,
        '"A title\non two lines",,,\n' + CLEAN,
        CLEAN.replace("\n", "\n\n,,,\n"),
        CLEAN.replace("\n", ",,\n"),
        ("\n\nCases\n\n\n" + CLEAN).replace("\n", "\r\n"),
        "\ufeff\n" + CLEAN,
        '\ufeff"id"' + CLEAN[2:],
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\n", 2),
        CLEAN.replace("\n", "\n  \n"),
        CLEAN.replace("01\n", "01,\n"),
        CLEAN.replace(",F,", ', "F" ,'),
    ],
)
def test_a_csv_reads_the_same_however_it_was_saved(read, text):
    assert read(text) == ROWS


RECORDS = [json.dumps(row, default=str) for row in ROWS]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.tsv", CLEAN.replace(",", "\t")),
        ("a.json", f"\ufeff[{', '.join(RECORDS)}]"),
        ("a.json", f'{{"count": 2, "results": [{", ".join(RECORDS)}]}}'),
        ("a.json", "\n".join(RECORDS)),
        ("a.jsonl", "\r\n\r\n".join(RECORDS).replace(', "seen": null', "")),
    ],
)
def test_other_formats_give_the_rows_of_the_csv(read, name, text):
    assert read(text, name) == ROWS


def test_json_may_nest_objects_and_lists(read):
    rows = read('[{"meta": {"age": 7}, "dx": ["a", "b"]}, {"dx": "c"}]', "a.json")
    assert rows == [{"meta.age": 7, "dx": ["a", "b"]}, {"meta.age": None, "dx": ["c"]}]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "NA"], [1, None]),
        (["NA", "EU"], ["NA", "EU"]),
        (["12345678901234567890", "1"], ["12345678901234567890", "1"]),
        (["1E5", "2E3"], ["1E5", "2E3"]),
        (["1.5", "#DIV/0!"], [1.5, None]),
        (["ne\u0301vus", "mel\0"], ["névus", "mel"]),
        (["2024/02/01"], [datetime.date(2024, 2, 1)]),
        (['"a ""b"" , ""c""" ', '5" mole'], ['a "b" , "c"', '5" mole']),
        (["#1", "#2"], ["#1", "#2"]),
        (["True", "false"], [True, False]),
        (["01/02/2024", "03/04/2024"], ["01/02/2024", "03/04/2024"]),
        (['"1,234"', "12"], ["1,234", "12"]),
        (["1"] * 30_000 + ["02"], ["1"] * 30_000 + ["02"]),
    ],
)
def test_a_column_is_converted_only_when_every_value_is_plain(read, cells, values):
    assert [row["value"] for row in read("id,value\n" + "".join(f"a,{cell}\n" for cell in cells))] == values


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("", "a.csv", "is empty"),
        ("id,dx\n", "a.csv", "has no rows"),
        ("id,dx,DX\na,b,c\n", "a.csv", "two columns named 'DX'"),
        ("id,dx\na,b\nc,d,e\nf,g\n", "a.csv", "2 columns, but 3 in line 3"),
        ('Cases\nid,dx\na,"b\nc"\nd\nf,g\n', "a.csv", "2 columns, but 1 in line 5"),
        ('id,dx\na,b\nc,"d\ne,f\n', "a.csv", "stray quote in line 3"),
        ('id,dx\na,"b\nc,"d"\n', "a.csv", "stray quote in line 2"),
        ("id,dx\na,nævus\n".encode("latin-1"), "a.csv", "not UTF-8"),
        (b"PK", "a.xlsx", "cannot be read as a workbook"),
        (b"PK", "a.ods", "save it as .xlsx"),
        ('{"id": "a"}\n{"id": }', "a.jsonl", "line 2"),
        ('{"id": {"0": "a"}, "dx": {"0": "mel"}}', "a.json", "list of records"),
        ("id,dx\n", "a.parquet", "cannot be read"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(read, content, name, cause):
    with pytest.raises(CbirError, match=f"{name}.*{cause}"):
        read(content, name)


def test_parquet_pandas_and_arrow_give_the_same_rows(tmp_path):
    table = pa.Table.from_pylist(ROWS)
    pq.write_table(table, tmp_path / "cases.parquet")
    for source in (table, tmp_path / "cases.parquet", pd.DataFrame(ROWS), pd.DataFrame(ROWS).set_index("id")):
        assert read_table(source).to_pylist() == ROWS


def test_the_row_numbers_of_a_filtered_data_frame_are_not_a_column():
    frame = pd.DataFrame({"id": list("abcd")})
    assert read_table(frame.iloc[[0, 1, 3]]).column_names == ["id"]


def test_ids_that_are_equal_only_as_numbers_stay_apart(tmp_path):
    (tmp_path / "t.csv").write_text("lesion,size\n1.1,2.0\n1.10,2\n2.1,2.50\n")
    table = with_types(read_table(tmp_path / "t.csv"))
    assert table.to_pydict() == {"lesion": ["1.1", "1.10", "2.1"], "size": [2, 2, 2.5]}


def test_a_cell_may_hold_a_long_report(read):
    report = "No atypia. " * 20_000 + "End."
    assert read(f'id,report\na,"{report}"\n') == [{"id": "a", "report": report}]
