"""Writing a database into a new file. Nothing less takes deleted rows' bytes out of a DuckDB file."""

import os
import secrets
import shutil
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import duckdb

from cbirdb.errors import CbirError
from cbirdb.sqltext import identifier, literal
from cbirdb.store.database import Database
from cbirdb.store.frugal import unlimited

_CATALOGS = "schemas tables views columns sequences indexes constraints types functions triggers"
# What may differ in a faithful copy. A sequence's `sql` has its next value.
_INCIDENTAL = "_oid$|^oid$|^(database_name|estimated_size|constraint_index|start_value|last_value|is_bound)$"
_BRIEF_SECONDS, _LONG_SECONDS = 1, 60


def rewrite(db: Database) -> None:
    """Put a verified copy in the file's place. Connections and cursors carry on with the copy.

    Whatever goes wrong, the path holds one whole database: the old or the new.
    """
    if db.path is None:
        return
    own = "FROM duckdb_databases() WHERE database_name = current_database()"
    [(version, encrypted)] = db.rows(f"SELECT rtrim(tags['storage_version'], '+'), encrypted {own}")
    if encrypted:
        raise CbirError("the database is encrypted, and a copy made without its key would not be.")
    block_size = db.value(
        "SELECT block_size FROM pragma_database_size() WHERE database_name = ?", [db.catalog]
    )
    _checkpoint_alone(db)
    file, before = db.path.resolve(), _state(db.path)
    # An index, which only the user's own tables have, cannot spill under a long job's memory limit.
    indexed = db.rows("FROM duckdb_tables() WHERE database_name = ? AND index_count > 0", [db.catalog])
    with (
        unlimited(db) if indexed else nullcontext(),
        _private_folder(file.with_name(f"{file.name}.cbir-draft")) as folder,
    ):
        draft = folder / "draft"
        with _attached(db, draft, f"STORAGE_VERSION {literal(version)}, BLOCK_SIZE {block_size}") as copy:
            db.rows(f"COPY FROM DATABASE {identifier(db.catalog)} TO {copy}")
            db.rows(f"CHECKPOINT {copy}")
        # Opened anew, so that what is compared is what the disk holds.
        with _attached(db, draft, "READ_ONLY") as copy:
            _verify(db, copy)
        _copy_permissions(file, draft)
        with _closed(db, db.path):
            if _state(db.path) != before:
                raise CbirError("another connection wrote to the database while it was being copied.")
            draft.replace(file)
            _sync_folder(file.parent)


def _checkpoint_alone(db: Database) -> None:
    """An open transaction would keep the old file in use. CHECKPOINT refuses one, after an update."""
    db.rows("UPDATE cbir_state SET version = version")
    try:
        _patiently(db, "CHECKPOINT", duckdb.TransactionException, _BRIEF_SECONDS)
    except duckdb.TransactionException as error:
        raise CbirError(
            "another connection has an open transaction, or rows that it has not fetched."
        ) from error


def _patiently(db: Database, sql: str, busy: type[Exception], seconds: float) -> None:
    due = time.monotonic() + seconds
    while time.monotonic() < due:
        with suppress(busy):
            db.rows(sql)
            return
        time.sleep(0.02)
    db.rows(sql)


def _state(path: Path) -> tuple[int, int, bool]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, path.with_name(f"{path.name}.wal").exists()


@contextmanager
def _private_folder(folder: Path) -> Iterator[Path]:
    shutil.rmtree(folder, ignore_errors=True)  # left by a crash
    folder.mkdir(mode=0o700)
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


@contextmanager
def _attached(db: Database, path: Path, options: str, seconds: float = 0) -> Iterator[str]:
    name = f"cbir_copy_{secrets.token_hex(6)}"
    _patiently(
        db, f"ATTACH {literal(str(path))} AS {name} ({options})", duckdb.ResourceInUseException, seconds
    )
    try:
        yield name
    except BaseException:
        with suppress(duckdb.Error):  # on a full disk this fails too, and would hide the cause
            db.rows(f"DETACH {name}")
        raise
    db.rows(f"DETACH {name}")


@contextmanager
def _closed(db: Database, path: Path) -> Iterator[None]:
    """After DETACH, new cursors would start in some other attached database. OR REPLACE keeps the default."""
    name = identifier(db.catalog)
    try:
        db.rows(f"ATTACH OR REPLACE ':memory:' AS {name}")
        with _attached(db, path, "READ_ONLY", _LONG_SECONDS):
            pass  # DuckDB allows this once the last statement on the old file has ended
        yield
    finally:
        db.rows(f"ATTACH OR REPLACE {literal(str(path))} AS {name}")


def _verify(db: Database, copy: str) -> None:
    for catalog in _CATALOGS.split():
        # Once stored, a join is printed without its brackets.
        sql = (
            "SELECT translate(entry::VARCHAR, '()', '') "
            f"FROM (SELECT COLUMNS(lambda c: NOT regexp_matches(c, '{_INCIDENTAL}')) "
            f"FROM duckdb_{catalog}() WHERE database_name = ?) entry"
        )
        if Counter(db.rows(sql, [db.catalog])) != Counter(db.rows(sql, [copy])):
            raise CbirError(f"DuckDB's copy of the database has other {catalog} than the original.")
    for schema, table in db.rows(
        "SELECT schema_name, table_name FROM duckdb_tables() WHERE database_name = ?", [copy]
    ):
        name = f"{identifier(schema)}.{identifier(table)}"
        digest = "SELECT count(*), sum(hash(*COLUMNS(*))) FROM"
        if db.rows(f"{digest} {identifier(db.catalog)}.{name}") != db.rows(f"{digest} {copy}.{name}"):
            raise CbirError(f"DuckDB's copy of the table {name} differs from the original.")


def _copy_permissions(file: Path, draft: Path) -> None:
    status = file.stat()
    if hasattr(os, "chown"):
        os.chown(draft, -1, status.st_gid)
        with suppress(PermissionError):  # only the superuser may give a file away
            os.chown(draft, status.st_uid, -1)
    shutil.copystat(file, draft)  # with the access control list
    os.utime(draft)  # or a backup program would take it for the old file


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # not every system can
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
