"""Cells of text as a table. A column gets a type only if all of its values plainly have it."""

import unicodedata
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from cbirdb.errors import CbirError

HEAD_LINES = 200
MISSING = r"(?i)na|n/a|#n/a|nan|null|-|#(div/0!|value!|ref!|num!|null!|name\?)"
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


def typed(cells: pa.ChunkedArray, grouping: str = ",") -> pa.ChunkedArray:
    """`grouping` is the mark that may stand between thousands."""
    # Fixed-width exports pad with NUL, and macOS writes accents as characters of their own.
    text = _composed(pc.utf8_trim_whitespace(pc.utf8_rtrim(cells, "\0")))
    text = pc.if_else(pc.equal(text, ""), None, text)
    values = pc.if_else(_fits(text, MISSING), None, text)
    if _all_fit(values.filter(pc.match_substring(values, grouping)), GROUPED):
        return text
    values = pc.replace_substring(values, ",", ".")
    values = pc.replace_substring_regex(values, r"^(\d{4})/(\d\d)/(\d\d)", r"\1-\2-\3")
    for pattern, kind in TYPES:
        if _all_fit(values, pattern):
            if kind == pa.float64() and _would_merge(values):
                break
            try:
                return values.cast(kind)
            except pa.ArrowInvalid:  # such as the 31st of February
                break
    return text


def _would_merge(numbers: pa.ChunkedArray) -> bool:
    """Whether there are the likes of both 1.1 and 1.10, which as ids are two."""
    fractions = pc.unique(numbers.filter(_fits(numbers, r"\d+\.\d*[1-9]0*")))
    return len(pc.unique(fractions.cast(pa.float64()))) < len(fractions)


def _composed(text: pa.ChunkedArray) -> pa.ChunkedArray:
    if pc.all(pc.string_is_ascii(text)).as_py() is not False:
        return text
    return pa.array([cell and unicodedata.normalize("NFC", cell) for cell in text.to_pylist()], pa.string())


def _fits(text: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    return pc.match_substring_regex(text, f"^({pattern})$")


def _all_fit(text: pa.ChunkedArray, pattern: str) -> bool:
    """False where there are no values."""
    return bool(pc.all(_fits(text, pattern)).as_py())
