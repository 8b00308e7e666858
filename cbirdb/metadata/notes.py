"""Sentences about values that were not taken as their writer may expect."""

from pathlib import Path

from cbirdb.metadata.merge import CASE_SETTING, LABEL_SETTING, column_type
from cbirdb.metadata.own import FOLDER, FOLDER_COLUMN
from cbirdb.metadata.report import counted
from cbirdb.metadata.sources import Source
from cbirdb.metadata.table import find_column
from cbirdb.sqltext import identifier
from cbirdb.store.database import Database

NUMBER_OR_DATE = r"-?\pN[\pN\pZ.,'\x{ff0e}]*%?|\d{1,4}[-/ ](\d\d?|[A-Za-z]{3})[-/ ]\d{1,4}"


def text_notes(db: Database, source: Source) -> list[str]:
    """Name the columns that look like numbers or dates, but will compare as text."""
    notes = []
    for column in source.columns:
        if column != source.key and column_type(db, source.table, column) == "VARCHAR":
            name = identifier(column)
            odd = db.value(
                f"SELECT min({name}) FILTER (try_cast({name} AS DOUBLE) IS NULL) FROM {source.table} "
                f"HAVING avg(regexp_full_match({name}, ?)::INTEGER) > 0.5",
                [NUMBER_OR_DATE],
            )
            if odd:
                notes.append(
                    f"The column {column} is kept as text, because of values such as {odd!r}: "
                    "to compare by size, write numbers as 1234.5 and dates as 2024-12-31."
                )
    return notes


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
                f"Copies in other folders give no label ({counted(len(copies), 'file')}): "
                f"{copies[0][1]} is the same image as {copies[0][0]}, and has its label."
            )
    return notes


def withheld_notes(rows: int) -> list[str]:
    note = (
        f"Left out {counted(rows, 'row')} about removed images: if those come back, attach the table again."
    )
    return [note] if rows else []
