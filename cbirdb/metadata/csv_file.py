"""A CSV file as a table of text."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa

from cbirdb.errors import CbirError
from cbirdb.metadata.cells import HEAD_LINES, filled, header_place, text_table
from cbirdb.threads import batched

DELIMITERS = ",;\t|"
BATCH = 4096  # rows
LONGEST_CELL = 2**21  # characters: a whole report fits


def read_csv(path: Path) -> pa.Table:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    with path.open(encoding="utf-8-sig", newline="") as file:
        head = list(islice(file, HEAD_LINES))
        delimiter = max(DELIMITERS, key=lambda candidate: _regularity(head, candidate))
        reader = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
        rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True) if head else ((), ())
        place = header_place(rows, path.name, width=_regularity(head, delimiter)[1])
        header, above = rows[place], ends[place]
        chunks: list[list[pa.Array]] = [[] for _ in header]
        body = _rows(chain(head[above:], file), delimiter, len(header), path.name, above)
        for batch in batched(body, BATCH):
            for column, cells in zip(chunks, zip(*batch, strict=False), strict=False):
                column.append(pa.array(cells, pa.string()))
    # Files with semicolons come from where the comma is the decimal mark, and the point groups thousands.
    grouping = "." if delimiter == ";" else ","
    return text_table(header, [pa.chunked_array(column, pa.string()) for column in chunks], grouping)


def _rows(lines: Iterable[str], delimiter: str, width: int, name: str, above: int) -> Iterator[list[str]]:
    """Each has at least `width` cells, and any beyond them are empty."""
    # A strict reader does not let a stray quote swallow the next rows, but it refuses spaces after a quote.
    padded = re.compile(rf'(?<!")("(?:"")*) +(?=[\r\n{delimiter}]|$)')
    lines = (padded.sub(r"\1", line) if '" ' in line else line for line in lines)
    reader, done = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True), 0
    try:
        for row in reader:
            if len(row) == width or (len(row) > width and not filled(row[width:])):
                yield row
            elif filled(row):
                raise CbirError(
                    f"{name} has {width} columns, but {len(row)} in line {above + done + 1:,}: "
                    f"add the missing cells, or put quotes round a value that holds {delimiter!r}."
                )
            done = reader.line_num
    except csv.Error as error:
        raise CbirError(
            f"{name} has a stray quote in line {above + done + 1:,} ({error}): "
            'close it, and inside a quoted value write a quote as "".'
        ) from error


def _widths(head: list[str], delimiter: str) -> Counter[int]:
    return Counter(
        len(row) for row in csv.reader(head, delimiter=delimiter, skipinitialspace=True) if filled(row)
    )


def _regularity(head: list[str], delimiter: str) -> tuple[int, int]:
    """How many lines the delimiter cuts into the same number of cells, and that number."""
    return max(((lines, n) for n, lines in _widths(head, delimiter).items() if n > 1), default=(0, 0))
