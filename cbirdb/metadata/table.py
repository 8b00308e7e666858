"""Load a clinical table from a file or from memory, and settle its column names."""

import csv
import json
import os
from collections.abc import Iterable
from functools import reduce
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from cbirdb.errors import CbirError
from cbirdb.metadata.cells import GROUPING
from cbirdb.metadata.column_types import typed
from cbirdb.metadata.csv_file import read_csv
from cbirdb.metadata.json_file import read_json
from cbirdb.store.database import Database

TableSource = Any  # a path, a pandas DataFrame or an Arrow table
RESERVED = ("path", "rank", "distance", "query")
RENAMED_PREFIX = "metadata_"
WORKBOOKS = (".xlsx", ".xlsm")
OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
UNNAMED_INDEX = "__index_level_0__"
TITLE, UNTITLED = b"cbirdb.title", "The metadata"


def read_table(source: TableSource, worksheet: str | None = None) -> pa.Table:
    """The rows of a file, a DataFrame or an Arrow table, before `with_types`. It accepts its own result."""
    is_file = isinstance(source, str | os.PathLike)
    if worksheet is not None and not (is_file and Path(source).suffix.lower() in WORKBOOKS):
        raise CbirError("--worksheet chooses a sheet of an .xlsx file: give such a file, or leave it out.")
    if is_file:
        table, name = _read_file(Path(source), worksheet), Path(source).name
    else:
        table = _from_memory(source)
        name = title(table)
    about = {**(table.schema.metadata or {}), TITLE: name.encode(errors="replace")}
    kept = {key: about[key] for key in (TITLE, GROUPING) if key in about}
    return _filled_rows(_named(table, name).replace_schema_metadata(kept))


def with_types(table: pa.Table, label: str = "") -> pa.Table:
    """A file's text as numbers, dates and booleans. What a comma means depends on which column is `label`."""
    if not (grouping := table.schema.metadata.get(GROUPING)):
        return table
    labels = find_column(label, table.column_names)
    columns = {
        name: typed(cells, grouping.decode(), name == labels) if cells.type == pa.string() else cells
        for name, cells in zip(table.column_names, table.columns, strict=True)
    }
    return _filled_rows(pa.table(columns, metadata={TITLE: title(table)}))


def _filled_rows(table: pa.Table) -> pa.Table:
    if table.num_columns:
        table = table.filter(reduce(pc.or_, map(pc.is_valid, table.columns)))
    if not table.num_rows:
        raise CbirError(f"{title(table)} has no rows: it needs column names, then a row for each image.")
    return table


def copy_table(db: Database, name: str) -> pa.Table:
    """The rows that a table or view of the database has now."""
    try:
        rows = db.arrow("FROM query_table(?)", [name])
    except (duckdb.CatalogException, duckdb.ParserException, duckdb.BinderException) as error:
        raise CbirError(
            f"the database has no table {name!r} for --table: `cbirdb sql DB 'SHOW TABLES'` lists them."
        ) from error
    return rows.replace_schema_metadata({TITLE: name})


def title(table: pa.Table) -> str:
    """What messages call the table."""
    return str((table.schema.metadata or {}).get(TITLE, b"").decode()) or UNTITLED


def stored_name(column: str) -> str:
    """A column's name in `cbir_metadata`, where it must not hide one of a search's own."""
    name = " ".join(column.split())
    return RENAMED_PREFIX + name if name.lower() in RESERVED or name.lower().startswith("cbir_") else name


def find_column(wanted: str, columns: Iterable[str]) -> str | None:
    """The column that `wanted` means. As in SQL, letter case does not matter."""
    return next((column for column in columns if column.lower() == stored_name(wanted).lower()), None)


def _read_file(path: Path, worksheet: str | None) -> pa.Table:
    if not path.is_file():
        raise CbirError(f"There is no file {path}: give the path of a CSV, xlsx, Parquet or JSON file.")
    suffix = path.suffix.lower()
    if suffix in OTHER_SPREADSHEETS:
        raise CbirError(f"{path.name} is a spreadsheet of another kind: save it as .xlsx and give that file.")
    try:
        if suffix in WORKBOOKS:
            from cbirdb.metadata.xlsx_file import read_xlsx

            return read_xlsx(path, worksheet)
        if suffix in (".json", ".jsonl", ".ndjson"):
            return read_json(path)
        if suffix in (".parquet", ".pq"):
            import pyarrow.parquet

            return pyarrow.parquet.ParquetFile(path).read()
        return read_csv(path)
    except (OSError, UnicodeError, json.JSONDecodeError, csv.Error, pa.ArrowException) as error:
        raise CbirError(f"{path.name} cannot be read: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        return "it is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, 'CSV UTF-8' or .xlsx)."
    return f"{' '.join(str(error).split()).rstrip('.')}. Correct the file and try again."


def _from_memory(source: TableSource) -> pa.Table:
    try:
        table = pa.table(source)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise CbirError(
            f"The metadata cannot be read as a table ({error}): give a path, a DataFrame or an Arrow table, "
            "with values of one type in each column."
        ) from error
    # Arrow keeps a DataFrame's index as a column. Unnamed numbers only count the rows.
    if UNNAMED_INDEX in table.column_names and pa.types.is_integer(table[UNNAMED_INDEX].type):
        return table.drop_columns(UNNAMED_INDEX)
    return table


def _named(table: pa.Table, name: str) -> pa.Table:
    columns: dict[str, pa.ChunkedArray] = {}
    for position, (given, values) in enumerate(zip(table.column_names, table.columns, strict=True), 1):
        empty = values.null_count == len(values)
        if empty and not given.strip():
            continue
        column = stored_name(given) or f"column_{position}"
        if find_column(column, columns):
            raise CbirError(f"{name} has two columns named {column!r}: rename one of them.")
        columns[column] = pa.nulls(len(values), pa.string()) if empty else values
    return pa.table(columns)
