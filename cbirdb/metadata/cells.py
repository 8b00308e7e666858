"""The cells of a file as a table of text, before its columns get their types."""

import unicodedata
from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from cbirdb.errors import CbirError

HEAD_LINES = 200
GROUPING = b"cbirdb.grouping"  # only a table of text has this in its schema's metadata


def filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def header_place(head: Sequence[Sequence[str]], name: str, width: int) -> int:
    """Which of the first rows has the column names. A title fills few of the cells."""
    most = max(map(filled, head), default=0)
    for place, row in enumerate(head):
        unnamed_index = bool(row) and not row[0] and filled(row) == len(row) - 1
        if filled(row) and 2 * (filled(row) + unnamed_index) > min(most, width):
            return place
    raise CbirError(f"{name} is empty: it needs a line of column names, then a line for each image.")


def text_table(names: Sequence[str], columns: Iterable[pa.ChunkedArray], grouping: str = ",") -> pa.Table:
    """`grouping` is the mark that may stand between thousands."""
    cleaned = [_cleaned(cells) if cells.type == pa.string() else cells for cells in columns]
    return pa.table(cleaned, names=list(names), metadata={GROUPING: grouping})


def _cleaned(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    # Fixed-width exports pad with NUL, and macOS writes accents as characters of their own.
    text = _composed(pc.utf8_trim_whitespace(pc.utf8_rtrim(cells, "\0")))
    return pc.if_else(pc.equal(text, ""), None, text)


def _composed(text: pa.ChunkedArray) -> pa.ChunkedArray:
    if pc.all(pc.string_is_ascii(text)).as_py() is not False:
        return text
    return pa.array([cell and unicodedata.normalize("NFC", cell) for cell in text.to_pylist()], pa.string())
