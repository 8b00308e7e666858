"""Rows on standard output, as a table, CSV or JSON. All three stream."""

import base64
import json
import math
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from enum import StrEnum
from itertools import chain
from typing import TYPE_CHECKING

from .table import print_table

if TYPE_CHECKING:
    import pyarrow as pa

Row = Sequence[object]


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def print_rows(names: Sequence[str], rows: Iterable[Row], form: Format) -> None:
    printer = {Format.table: print_table, Format.csv: _print_csv, Format.json: _print_json}[form]
    printer(_distinct(names), rows)
    sys.stdout.flush()


def print_arrow(table: "pa.Table", form: Format) -> None:
    print_rows(table.column_names, arrow_rows(table), form)


def arrow_rows(table: "pa.Table") -> Iterator[Row]:
    return zip(*(column.to_pylist() for column in table.columns), strict=True)


def _distinct(names: Sequence[str]) -> list[str]:
    """A repeated name gets a number, or a JSON reader would keep only one of its values."""
    distinct: list[str] = []
    for name in names:
        candidate, number = name, 0
        while candidate in distinct or (number and candidate in names):
            number += 1
            candidate = f"{name}_{number}"
        distinct.append(candidate)
    return distinct


def _print_csv(names: Sequence[str], rows: Iterable[Row]) -> None:
    """With plain line ends, the csv module leaves a lone CR unquoted, and that starts a new row."""
    for row in chain([names], rows):
        print(",".join(map(_csv, row)) or '""')


def _csv(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, int | float | Decimal):
        return str(value)
    text = _json(value) if isinstance(value, list | tuple | dict) else _plain(value)
    if text.lstrip().startswith(("=", "+", "-", "@")):
        text = "'" + text  # or a spreadsheet runs it as a formula
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text


def _print_json(names: Sequence[str], rows: Iterable[Row]) -> None:
    keys = [json.dumps(name) for name in names]
    lead = "["
    for row in rows:
        members = (f"{key}: {_json(value)}" for key, value in zip(keys, row, strict=True))
        sys.stdout.write(f"{lead}\n  {{{', '.join(members)}}}")
        lead = ","
    print("[]" if lead == "[" else "\n]")


def _json(value: object) -> str:
    """Unlike json.dumps, this writes null for NaN and infinity, and keeps every digit of a decimal."""
    if isinstance(value, float) and not math.isfinite(value):
        return "null"
    if value is None or isinstance(value, int | float):
        return json.dumps(value)
    if isinstance(value, Decimal):
        return str(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_json, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_json(_plain(key))}: {_json(item)}" for key, item in value.items()) + "}"
    return json.dumps(_plain(value))


def _plain(value: object) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)
