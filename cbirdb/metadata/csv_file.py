"""A CSV file as a typed table."""

import csv
import glob
from collections import Counter
from itertools import islice
from pathlib import Path

import duckdb
import pyarrow as pa

from cbirdb.metadata.cells import HEAD_LINES, filled, header_place, typed

DELIMITERS = ",;\t|"


def read_csv(path: Path) -> pa.Table:
    with path.open(encoding="utf-8-sig", newline="") as file:
        head = list(islice(file, HEAD_LINES))
    delimiter = max(DELIMITERS, key=lambda candidate: _regularity(head, candidate))
    rows = list(csv.reader(head, delimiter=delimiter))
    rows_read = header_place(rows, path.name, width=_regularity(head, delimiter)[1]) + 1
    header = rows[rows_read - 1]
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
    # Files with semicolons come from where the comma is the decimal mark, and the point groups thousands.
    columns = [typed(column, grouping="." if delimiter == ";" else ",") for column in cells.columns]
    return pa.table(columns, names=header)


def _widths(head: list[str], delimiter: str) -> Counter[int]:
    return Counter(len(row) for row in csv.reader(head, delimiter=delimiter) if filled(row))


def _regularity(head: list[str], delimiter: str) -> tuple[int, int]:
    """How many lines the delimiter cuts into the same number of cells, and that number."""
    return max(((lines, n) for n, lines in _widths(head, delimiter).items() if n > 1), default=(0, 0))
