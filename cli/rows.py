"""Rows on standard output, as a table, CSV or JSON. All three stream."""

import json
import sys
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING

from cbirdb.output.rowtext import Row, arrow_rows, csv_lines, json_text

from .table import print_table

if TYPE_CHECKING:
    import pyarrow as pa

__all__ = ["Format", "Row", "arrow_rows", "print_arrow", "print_rows"]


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
    for line in csv_lines(names, rows):
        sys.stdout.write(line)


def _print_json(names: Sequence[str], rows: Iterable[Row]) -> None:
    keys = [json.dumps(name) for name in names]
    lead = "["
    for row in rows:
        members = (f"{key}: {json_text(value)}" for key, value in zip(keys, row, strict=True))
        sys.stdout.write(f"{lead}\n  {{{', '.join(members)}}}")
        lead = ","
    print("[]" if lead == "[" else "\n]")
