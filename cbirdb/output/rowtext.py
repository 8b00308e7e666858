"""Rows as CSV, and values as JSON. Text stays text, even in a spreadsheet."""

import base64
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import chain
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa

Row = Sequence[object]


def arrow_rows(table: "pa.Table") -> Iterator[Row]:
    return zip(*(column.to_pylist() for column in table.columns), strict=True)


def csv_lines(names: Sequence[str], rows: Iterable[Row]) -> Iterator[str]:
    """With plain line ends, the csv module leaves a lone CR unquoted, and that starts a new row."""
    for row in chain([names], rows):
        yield (",".join(map(_csv, row)) or '""') + "\n"


def _csv(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, int | float | Decimal):
        return str(value)
    text = json_text(value) if isinstance(value, list | tuple | dict) else _plain(value)
    if text.lstrip().startswith(("=", "+", "-", "@")):
        text = "'" + text  # or a spreadsheet runs it as a formula
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text


def json_text(value: object) -> str:
    """Unlike json.dumps, this writes null for NaN and infinity, and keeps every digit of a decimal."""
    if isinstance(value, float) and not math.isfinite(value):
        return "null"
    if value is None or isinstance(value, int | float):
        return json.dumps(value)
    if isinstance(value, Decimal):
        return str(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(json_text, value))}]"
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(f"{json_text(_plain(key))}: {json_text(item)}" for key, item in value.items())
            + "}"
        )
    return json.dumps(_plain(value))


def _plain(value: object) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)
