"""A CSV file as a typed table. A column gets a type only if all of its values plainly have it."""

import csv
import glob
from collections import Counter
from itertools import islice
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from cbirdb.errors import CbirError

DELIMITERS = ",;\t|"
HEAD_LINES = 200
MISSING = r"(?i)na|n/a|#n/a|nan|null|-"
WHOLE = r"-?(0|[1-9]\d{0,17})"  # leading zeros and longer runs of digits are ids
FRACTION = r"-?(0|[1-9]\d*)?\.\d+([eE][-+]?\d+)?|-?\d[eE][-+]\d+"
GROUPED = r"-?[1-9]\d{0,2}[.,]\d{3}"  # 1,234 is a little over one, or over a thousand
DAY = r"\d{4}-\d\d-\d\d"
TYPES = [
    (WHOLE, pa.int64()),
    (f"{WHOLE}|{FRACTION}", pa.float64()),
    ("(?i)true|false", pa.bool_()),
    (DAY, pa.date32()),
    (DAY + r"([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?", pa.timestamp("us")),
]


def read_csv(path: Path) -> pa.Table:
    with path.open(encoding="utf-8-sig", newline="") as file:
        head = list(islice(file, HEAD_LINES))
    delimiter = max(DELIMITERS, key=lambda candidate: _regularity(head, candidate))
    rows_read, header = _header(head, delimiter, path)
    with duckdb.connect() as con:
        # Nothing is left to the sniffer: it drops rows that it takes for comments or for a preamble.
        cells = con.sql(
            "FROM read_csv(?, auto_detect = false, header = false, hive_partitioning = false, "
            "delim = ?, quote = '\"', escape = '\"', skip = ?, columns = ?)",
            params=[
                glob.escape(str(path)),
                delimiter,
                rows_read,
                {str(i): "VARCHAR" for i in range(len(header))},
            ],
        ).to_arrow_table()
    columns = [_typed(_trimmed(column), delimiter) for column in cells.columns]
    return pa.table(columns, names=header)


def _widths(head: list[str], delimiter: str) -> Counter[int]:
    return Counter(len(row) for row in csv.reader(head, delimiter=delimiter) if _filled(row))


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _regularity(head: list[str], delimiter: str) -> tuple[int, int]:
    """How many lines the delimiter cuts into the same number of cells, and that number."""
    return max(((lines, n) for n, lines in _widths(head, delimiter).items() if n > 1), default=(0, 0))


def _header(head: list[str], delimiter: str, path: Path) -> tuple[int, list[str]]:
    """The number of rows up to and with the header, and its names. A title fills few of the cells."""
    most = max(map(_filled, csv.reader(head, delimiter=delimiter)), default=0)
    _, width = _regularity(head, delimiter)
    for number, row in enumerate(csv.reader(head, delimiter=delimiter), 1):
        unnamed_index = bool(row) and not row[0]
        if _filled(row) and 2 * (_filled(row) + unnamed_index) > min(most, width):
            return number, row
    raise CbirError(f"{path.name} is empty: it needs a line of column names, then a line for each image.")


def _trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    text = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.equal(text, ""), None, text)


def _fits(text: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    return pc.match_substring_regex(text, f"^({pattern})$")


def _all_fit(text: pa.ChunkedArray, pattern: str) -> bool:
    """False where there are no values."""
    return bool(pc.all(_fits(text, pattern)).as_py())


def _typed(text: pa.ChunkedArray, delimiter: str) -> pa.ChunkedArray:
    values = pc.if_else(_fits(text, MISSING), None, text)
    # Files with semicolons come from where the comma is the decimal mark, and the point groups thousands.
    grouping = "." if delimiter == ";" else ","
    if _all_fit(values.filter(pc.match_substring(values, grouping)), GROUPED):
        return text
    values = pc.replace_substring(values, ",", ".")
    for pattern, kind in TYPES:
        if _all_fit(values, pattern):
            try:
                return values.cast(kind)
            except pa.ArrowInvalid:  # such as the 31st of February
                break
    return text
