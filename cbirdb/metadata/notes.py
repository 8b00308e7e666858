"""Sentences about values that were not taken as their writer may expect."""

import re
from datetime import date, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from cbirdb.metadata.merge import CASE_SETTING, LABEL_SETTING, column_type
from cbirdb.metadata.own import FOLDER, FOLDER_COLUMN
from cbirdb.metadata.report import how_many
from cbirdb.metadata.sources import Source
from cbirdb.metadata.table import find_column
from cbirdb.sqltext import identifier
from cbirdb.store.database import Database

UNIT = r"(?i:%|[$€£]|[mcµμu]m|k?g|y|yrs?|years?|months?|weeks?|days?)"
NUMBER = rf"[$€£]?-?\pN[\pN\pZ.,'\x{{ff0e}}]*{UNIT}?"
DATE = r"\d{1,4}[-/. ](\d\d?|[A-Za-z]{3})[-/. ]\d{1,4}([ T]\d\d?:\d\d.*)?"
DATE_NAME = re.compile(r"(?i:(?<![a-z])(dates?|datum|fecha|dob|born)(?![a-z])|(birth|visit)da(te|y))|Date")
# Spreadsheets count days from this one. The range runs from 1908 to 2064.
DAY_ZERO, FIRST_SERIAL, LAST_SERIAL = date(1899, 12, 30), 3_000, 60_000


def text_notes(db: Database, source: Source) -> list[str]:
    """Name the columns that look like numbers or dates, but will compare as text."""
    notes, names = [], (source.key, db.setting(LABEL_SETTING))
    for column in source.columns:
        if column not in names and column_type(db, source.table, column) == "VARCHAR":
            odd = db.value(
                "SELECT min(cell) FILTER (isfinite(try_cast(cell AS DOUBLE)) IS NOT true) "
                f"FROM (SELECT {identifier(column)}, count(*) FROM {source.table} GROUP BY 1) cells(cell, n) "
                "WHERE cell NOTNULL HAVING 2 * sum(n) FILTER (regexp_full_match(cell, ?)) > sum(n)",
                [f"{NUMBER}|{DATE}"],
            )
            if odd:
                notes.append(
                    f"The column {column} is kept as text, because of values such as {odd!r}: "
                    "to compare by size, write numbers as 1234.5 and dates as 2024-12-31."
                )
    return notes


def serial_date_notes(rows: pa.Table) -> list[str]:
    """A date that lost its format is a count of days. Only the column's name tells it from another number."""
    notes = []
    for column, values in zip(rows.column_names, rows.columns, strict=True):
        if DATE_NAME.search(column) and values.type in (pa.int64(), pa.float64()):
            least, most = pc.min_max(values).as_py().values()
            if least and FIRST_SERIAL <= least <= most <= LAST_SERIAL:
                notes.append(
                    f"The column {column} is kept as numbers, such as {most:g}: if that is a spreadsheet's "
                    f"{DAY_ZERO + timedelta(most)}, format the column as dates and save it again."
                )
    return notes


def decimal_label_notes(db: Database, label: str | None) -> list[str]:
    """A table that was attached before its label column was chosen has read 1,2 there as a decimal."""
    column = find_column(label or "", db.columns("cbir_metadata"))
    if not column or column_type(db, "cbir_metadata", column) != "DOUBLE":
        return []
    decimal = db.value("SELECT min(label) FROM cbir_labels WHERE contains(label, '.')")
    note = (
        f"The labels are decimal numbers, such as {decimal}: "
        f"if the cells of {column} list several labels, as in 1,2, attach their file again."
    )
    return [note] if decimal else []


def label_notes(db: Database) -> list[str]:
    notes = []
    columns = db.columns("cbir_metadata")
    for column in filter(None, map(db.setting, (LABEL_SETTING, CASE_SETTING))):
        if not find_column(column, columns):
            notes.append(f"No image has a {column} yet: it comes from DICOM files.")
    if whole := db.value("SELECT min(label) FROM cbir_labels WHERE contains(label, ',')"):
        notes.append(f"A label such as {whole!r} is taken as one: between several labels, write | or ;.")
    if db.setting(LABEL_SETTING) == FOLDER_COLUMN:
        elsewhere = db.rows(
            f"SELECT i.path, p.path FROM (SELECT DISTINCT content_hash, path, {FOLDER} AS folder "
            "FROM cbir_items) i "
            f"JOIN (SELECT *, {FOLDER} AS folder FROM cbir_paths) p USING (content_hash) "
            "WHERE lower(i.folder) <> lower(p.folder) ORDER BY ALL"
        )
        if copies := [(shown, copy) for shown, copy in elsewhere if Path(copy).exists()]:
            notes.append(
                f"Copies in other folders give no label ({how_many(len(copies), 'file')}): "
                f"{copies[0][1]} is the same image as {copies[0][0]}, and has its label."
            )
    return notes


def withheld_notes(rows: int) -> list[str]:
    note = (
        f"Left out {how_many(rows, 'row')} about removed images: if those come back, attach the table again."
    )
    return [note] if rows else []
