"""A worksheet as a table of text: the same one that its CSV export would give."""

import re
import warnings
from datetime import datetime, time
from pathlib import Path
from typing import Any

import openpyxl
import pyarrow as pa

from cbirdb.errors import CbirError
from cbirdb.metadata.cells import HEAD_LINES, filled, header_place, text_table

# A number format that pads an id with zeros, such as 00000, "P"000 or 000\-00.
FORMAT_PART = r'"[^"]*"|\\.|[-0]'
PADDED = re.compile(f"(?=.*00)({FORMAT_PART})+")


def read_xlsx(path: Path, worksheet: str | None) -> pa.Table:
    sheet = _choose(_open(path, data_only=True), path, worksheet)
    _check_formulas(path, sheet)
    rows = [list(map(_text, row)) for row in sheet.iter_rows()]
    merges = [merge.bounds for merge in sheet.merged_cells.ranges]
    for left, top, _, bottom in merges:
        for row in rows[top:bottom]:
            row[left - 1] = rows[top - 1][left - 1]
    head = rows[:HEAD_LINES]
    place = header_place(head, path.name, width=sheet.max_column)
    while place + 1 < len(rows) and _groups_columns(rows[place], place + 1, merges):
        place += 1
    body = rows[place + 1 :]
    columns = [pa.array([row[i] for row in body], pa.string()) for i in range(len(rows[place]))]
    return text_table(rows[place], columns)


def _open(path: Path, **options: bool) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and rules that it could not write back
            return openpyxl.load_workbook(path, keep_links=False, **options)
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise CbirError(
            f"{path.name} cannot be read as a workbook ({error}): save it as .xlsx, without a password."
        ) from error


def _choose(book: Any, path: Path, wanted: str | None) -> Any:
    if wanted is None:
        fitting = [
            sheet
            for sheet in book.worksheets
            if sheet.sheet_state == "visible" and any(map(any, sheet.values))
        ] or book.worksheets[:1]
    else:
        fitting = [
            sheet for sheet in book.worksheets if sheet.title.strip().lower() == wanted.strip().lower()
        ]
    if len(fitting) == 1:
        return fitting[0]
    names = ", ".join(repr(sheet.title) for sheet in fitting or book.worksheets)
    problem = "several worksheets" if fitting else f"no worksheet {wanted!r}"
    raise CbirError(f"{path.name} has {problem}: choose from {names} with --worksheet.")


def _check_formulas(path: Path, sheet: Any) -> None:
    """A script that writes formulas stores no results, and they would read as empty cells."""
    book = _open(path, read_only=True)
    try:
        formulas = book[sheet.title]
        formulas.reset_dimensions()
        for cell in (cell for row in formulas.iter_rows() for cell in row if cell.data_type == "f"):
            result = sheet[cell.coordinate]
            if result.value is None and result.data_type == "n":
                raise CbirError(
                    f"{path.name} has a formula with no stored result in {cell.coordinate}: "
                    "open the file in a spreadsheet and save it again."
                )
    finally:
        book.close()


def _groups_columns(row: list[str], number: int, merges: list[tuple[int, int, int, int]]) -> bool:
    """Whether all the row's text is in merged cells, as that of headings above the column names is."""
    merged = [
        row[left - 1]
        for left, top, right, bottom in merges
        if top <= number <= bottom and (right > left or bottom > number)
    ]
    return filled(merged) == filled(row)


def _text(cell: Any) -> str:
    value = cell.value
    if value is None or cell.data_type == "e":
        return ""
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    if type(value) in (int, float):
        digits = f"{value:.15g}" if isinstance(value, float) else str(value)  # all that a spreadsheet keeps
        is_id = digits.isdigit() and PADDED.fullmatch(cell.number_format)
        return _padded(digits, cell.number_format) if is_id else digits
    return str(value)


def _padded(digits: str, number_format: str) -> str:
    parts = re.findall(FORMAT_PART, number_format)
    places = parts.count("0")
    digits = digits.zfill(places)
    first = len(digits) - places + 1
    pieces = iter([digits[:first], *digits[first:]])
    return "".join(next(pieces) if part == "0" else part.strip('"').removeprefix("\\") for part in parts)
