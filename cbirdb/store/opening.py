"""Opening a database file, with a plain message for each way in which that fails."""

import re
import secrets
from pathlib import Path

import duckdb

from cbirdb.errors import CbirError, explain
from cbirdb.sqltext import literal
from cbirdb.store.database import Connection, Database

# Files made with DuckDB 2's default do not open in DuckDB 1.x, which R and BI tools still embed.
PORTABLE = "STORAGE_VERSION 'v1.0.0'"


def open_database(path: Path, *, read_only: bool, create: bool) -> Connection:
    try:
        if not path.exists():
            if read_only or not create:
                raise CbirError(f"there is no database at {path}: check the path, or ingest images into it.")
            _create(path)
        # Only DuckDB opens the file: closing it here would release this process's lock on it.
        con = duckdb.connect(path.absolute(), read_only=read_only)
        # DuckDB opens a CSV or Parquet file too, as a view in memory, and keeps nothing written.
        if Database(con).path is None:
            con.close()
            raise _no_database(path)
        return con
    except OSError as error:
        raise CbirError(f"cannot open {path}: {error.strerror}.") from error
    except duckdb.Error as error:
        if holder := re.search(r"Conflicting lock is held in (.*?\(PID \d+\))", str(error)):
            raise CbirError(
                f"{path} is held by {holder[1]}, and DuckDB allows one writer or many readers: "
                "wait for that program to finish, or close it."
            ) from error
        if re.search("not a valid DuckDB database|in-memory database in read-only", str(error)):
            raise _no_database(path) from error
        raise CbirError(f"cannot open {path}: {explain(error)}") from error


def _no_database(path: Path) -> CbirError:
    return CbirError(f"{path} is not a DuckDB database: the database comes before other files.")


def _create(path: Path) -> None:
    if not path.parent.is_dir():
        raise CbirError(f"cannot create {path}: there is no folder {path.parent}.")
    # Made under another name first, so that a crash cannot leave half a header.
    draft = path.absolute().with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with duckdb.connect() as con:
            con.execute(f"ATTACH {literal(str(draft))} AS draft ({PORTABLE})")
        if not path.exists():
            draft.rename(path)
    finally:
        draft.unlink(missing_ok=True)
