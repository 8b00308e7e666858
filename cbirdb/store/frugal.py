"""DuckDB's settings during a long job."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache

import duckdb

from cbirdb.sqltext import literal
from cbirdb.store.database import Database

FRUGAL_MEGABYTES = 700
LARGE_FILE = 250_000_000  # bytes


@cache
def _default_memory_limit() -> str:
    with duckdb.connect() as con:
        return str(con.execute("SELECT current_setting('memory_limit')").fetchall()[0][0])


@contextmanager
def frugal(db: Database) -> Iterator[None]:
    """DuckDB would keep every block written, up to 80% of the machine's memory, checkpoint after every batch,
    and merge row groups, which for vectors takes gigabytes at once."""
    before = db.value("SELECT current_setting('memory_limit')")
    # A limit that the user has set stays: it reads back rounded, so it could not be restored.
    if db.path is None or db.in_transaction() or before != _default_memory_limit():
        yield
        return
    db.rows(f"SET memory_limit = '{FRUGAL_MEGABYTES}MB'")
    [(threshold, tasks)] = db.rows(
        "SELECT current_setting('checkpoint_threshold'), current_setting('max_vacuum_tasks')"
    )
    db.rows("SET checkpoint_threshold = '256MB'; SET max_vacuum_tasks = 0")
    db.is_frugal = True
    try:
        yield
    finally:
        # In a large file, leave nothing for the checkpoint on closing, which would merge after all.
        if not db.read_only and db.path.stat().st_size > LARGE_FILE:
            with suppress(duckdb.Error):  # what is committed is safe in the log
                db.rows("CHECKPOINT")
        db.is_frugal = False
        db.rows(f"SET memory_limit = {literal(before)}")
        db.rows("RESET memory_limit")
        db.rows(f"SET checkpoint_threshold = {literal(threshold)}; SET max_vacuum_tasks = {tasks}")


@contextmanager
def _while_frugal(db: Database, setting: str, value: str, afterwards: str) -> Iterator[None]:
    if db.is_frugal:
        db.rows(f"SET {setting} = {literal(value)}")
    try:
        yield
    finally:
        if db.is_frugal:
            db.rows(f"SET {setting} = {literal(afterwards)}")


def reading_once(db: Database) -> AbstractContextManager[None]:
    """A lower limit, for when DuckDB gains nothing from keeping blocks and a layout needs the room."""
    return _while_frugal(db, "memory_limit", "300MB", f"{FRUGAL_MEGABYTES}MB")


def unlimited(db: Database) -> AbstractContextManager[None]:
    return _while_frugal(db, "memory_limit", _default_memory_limit(), f"{FRUGAL_MEGABYTES}MB")


def uncompressed(db: Database) -> AbstractContextManager[None]:
    """Write floats as they are."""
    setting = "disabled_compression_methods"
    return _while_frugal(db, setting, "alp,alprd", db.value(f"SELECT current_setting('{setting}')"))
