"""A collection's tables on one connection: their creation, transactions and settings."""

import json
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from cbirdb.errors import CbirError, folder_is_read_only
from cbirdb.sqltext import identifier, script

FORMAT_VERSION = 1
Connection = duckdb.DuckDBPyConnection


def random_stamp() -> int:
    """A value that no other write has, in this file or in any copy of it. Never 0."""
    return secrets.randbits(62) + 1


class Database:
    """The schema that `con` is using. Like the connection, it serves one thread at a time."""

    def __init__(self, con: Connection) -> None:
        self.con = con
        self.is_frugal = False  # see frugal.py
        [(self.catalog, self.schema, path, self.read_only)] = self.rows(
            "SELECT database_name, current_schema(), path, readonly FROM duckdb_databases() "
            "WHERE database_name = current_database()"
        )
        self.path = Path(path).absolute() if path else None
        # A folder of Parquet is open as views in memory. The comment on its cbir_state says where it is.
        state = "duckdb_tables() WHERE (database_name, schema_name, table_name) = (?, ?, 'cbir_state')"
        folder = None if path else self.value(f"SELECT comment FROM {state}", [self.catalog, self.schema])
        self.is_folder = bool(folder)
        if folder:
            self.path, self.read_only = Path(folder), True
        self.namespace = f"{identifier(self.catalog)}.{identifier(self.schema)}"

    def cursor(self) -> "Database":
        """The same tables on a connection of their own, which sees committed data only."""
        con = self.con.cursor()
        con.execute(f"USE {self.namespace}")
        return Database(con)

    def check_in_use(self) -> None:
        """Statements name their tables plainly, so after a USE they would reach another collection's."""
        if self.rows("SELECT current_database(), current_schema()") != [(self.catalog, self.schema)]:
            raise CbirError(
                f"this collection is in {self.namespace}, which the connection is no longer using: "
                f"run USE {self.namespace}, or give the collection a cursor of its own."
            )

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[tuple[Any, ...]]:
        return self.con.execute(sql, parameters).fetchall()

    def value(self, sql: str, parameters: Sequence[object] = ()) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(sql, parameters)
        return rows[0][0] if rows else None

    def arrow(self, sql: str, parameters: Sequence[object] = ()) -> pa.Table:
        return self.con.sql(sql, params=parameters).to_arrow_table()

    @contextmanager
    def lend(self, table: pa.Table) -> Iterator[str]:
        """Make an Arrow table readable in SQL, under the name that this yields."""
        name = f"cbir_lent_{secrets.token_hex(6)}"
        self.con.register(name, table)
        try:
            yield name
        finally:
            with suppress(duckdb.TransactionException):  # a failed transaction's rollback drops the view
                self.con.unregister(name)

    def insert(self, table: str, rows: pa.Table) -> None:
        with self.lend(rows) as lent:
            self.rows(f"INSERT INTO {identifier(table)} BY NAME FROM {lent}")

    def count(self, table: str) -> int:
        return int(self.value(f"SELECT count(*) FROM {identifier(table)}"))

    def columns(self, table: str) -> list[str]:
        return list(self.types(identifier(table)))

    def types(self, source: str) -> dict[str, str]:
        """The type of each column of a table or a query, which is given as SQL."""
        return {name: kind for name, kind, *_ in self.rows(f"DESCRIBE {source}")}

    def tables(self) -> list[str]:
        """The names of the collection's own tables."""
        views = (
            " UNION ALL BY NAME SELECT *, view_name AS table_name FROM duckdb_views() WHERE comment NOTNULL"
        )
        found = self.rows(
            f"SELECT table_name FROM (FROM duckdb_tables(){views if self.is_folder else ''}) "
            "WHERE database_name = ? AND schema_name = ? "
            "AND starts_with(table_name, 'cbir_') ORDER BY 1",
            [self.catalog, self.schema],
        )
        return [name for (name,) in found]

    def prepare(self) -> None:
        """Create the tables if there are none, and refuse a format that this release cannot read."""
        if "cbir_state" in self.tables():
            found = self.value("SELECT format_version FROM cbir_state")
            if found > FORMAT_VERSION:
                raise CbirError(
                    f"{self.path} has format version {found}, and this cbirdb reads up to {FORMAT_VERSION}: "
                    "upgrade cbirdb."
                )
        elif self.read_only:
            raise CbirError(
                f"{self.path} holds no collection in the schema {self.schema} and is open read-only: "
                "ingest images into it, or open it for writing."
            )
        else:
            with self.transaction():
                self.rows(script("schema"))
                self.rows("INSERT INTO cbir_state VALUES (?, uuid(), ?, 1)", [FORMAT_VERSION, random_stamp()])

    def in_transaction(self) -> bool:
        return bool(self.value("SELECT txid_current()") == self.value("SELECT txid_current()"))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. Inside a transaction that is already open, it becomes part of that one."""
        if self.in_transaction():
            yield
            return
        self.con.begin()
        try:
            yield
        except BaseException:
            self.con.rollback()
            raise
        self.con.commit()

    def refuse_folder(self) -> None:
        if self.is_folder:
            raise folder_is_read_only(self.path)

    @contextmanager
    def write(self) -> Iterator[None]:
        """A transaction that changes the collection, and so its version."""
        self.refuse_folder()
        if self.read_only:
            raise CbirError(f"{self.path} is open read-only: connect without read_only to change it.")
        with self.transaction():
            self.rows("UPDATE cbir_state SET version = ?", [random_stamp()])
            yield

    def version(self) -> int:
        return int(self.value(f"SELECT version FROM {self.namespace}.cbir_state"))

    def next_id(self) -> int:
        """Every cbir_id so far lies below it."""
        return int(self.value("SELECT next_id FROM cbir_state"))

    def setting(self, name: str, default: Any = None) -> Any:
        text = self.value("SELECT value FROM cbir_settings WHERE name = ?", [name])
        return default if text is None else json.loads(text)

    def remember(self, name: str, value: object) -> None:
        """Store a setting. Call it inside `write`."""
        self.rows("DELETE FROM cbir_settings WHERE name = ?", [name])
        self.rows("INSERT INTO cbir_settings VALUES (?, ?)", [name, json.dumps(value)])
