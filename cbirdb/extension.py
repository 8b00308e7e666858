"""Loading cbirdb's SQL functions into a DuckDB connection."""

import os
import secrets
import threading
import weakref
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from cbirdb.arrays import Array, Ids
from cbirdb.errors import CbirError, plain_errors
from cbirdb.search.batch import shares_work
from cbirdb.search.diagnoses import CASES_SHOWN, diagnose
from cbirdb.search.query import Query, narrowed, pack
from cbirdb.search.repeats import Repeats
from cbirdb.search.search import Ranking
from cbirdb.search.searcher import Searcher
from cbirdb.sql_distances import register_distances
from cbirdb.sqltext import literal, script
from cbirdb.store.database import Connection, Database
from cbirdb.store.opening import open_database

_OPTIONS = {field.name: field.default for field in fields(Query) if field.name not in ("image", "among")}
_OPTIONS["filter"] = None
_COLUMNS = "rank BIGINT, cbir_id BIGINT, distance DOUBLE, path VARCHAR"
_DETAILS = 'metric VARCHAR, training VARCHAR, "group" VARCHAR, vote_share DOUBLE, why MAP(VARCHAR, DOUBLE)'


class Extension:
    """What one connection's functions share. It holds a cursor but never the connection, which it would
    keep from closing."""

    def __init__(self, db: Database) -> None:
        self.namespace = db.namespace
        self.searcher = Searcher(db)
        self.lock = threading.RLock()  # held while cbirdb uses the connection
        self.latest_statement = self.stopped_statement = -1
        self._repeats: Repeats | None = None  # of the latest statement's first search by id

    def _rank(self, statement: int, version: int, image: Any, among: bytes | None, *options: Any) -> Ranking:
        self._enter(statement)
        named = dict(zip(_OPTIONS, options, strict=True))
        if (condition := named.pop("filter")) is not None:
            among = narrowed(among, self._meeting(condition, version))
        return self.searcher.search(Query(image, among=among, **named), version)

    def _meeting(self, condition: object, version: int) -> Array:
        # Any other condition could depend on the caller's tables and settings, which the cursor cannot see.
        filters = self.searcher.snapshot(version).filters
        if not isinstance(condition, str) or (bitmap := filters.steady(condition)) is None:
            raise CbirError(
                f"the filter {condition!r} is not a text that compares the metadata's columns with "
                "constants, such as 'age > 50': check its names, or use among := (SELECT list(cbir_id) ...)."
            )
        return bitmap

    def _enter(self, statement: int) -> None:
        if statement != self.latest_statement:
            self.latest_statement, self._repeats = statement, None
        # DuckDB looks for an interrupt only between batches of 2,048 rows.
        if statement == self.stopped_statement:
            raise CbirError("the search was interrupted.")

    def search(self, *arguments: Any) -> list[tuple[Any, ...]]:
        statement, version, image, *options = arguments
        self._enter(statement)
        repeats, by_id = self._repeats, type(image) is int
        if by_id and repeats and repeats.key == (version, options) and (found := repeats.answer(image)):
            return _rows(*found)
        ranking = self._rank(*arguments)
        if by_id and not repeats and ranking.search and shares_work(ranking.search):
            self._repeats = Repeats(ranking.search, (version, options))
        return _rows(*ranking.columns)

    def explain(self, *arguments: Any) -> list[tuple[Any, ...]]:
        found = self._rank(*arguments)
        vote = found.stats.votes[-1] if found.stats.votes else (None, None)
        details = found.stats.metric, found.stats.training, *vote
        return [(*row, *details, why) for row, why in zip(_rows(*found.columns), found.why(), strict=True)]

    def diagnoses(self, *arguments: Any) -> list[tuple[Any, ...]]:
        found = self._rank(*arguments)
        count = found.search.query.count if found.search and found.search.query.k != "auto" else CASES_SHOWN
        return [
            (label, share, *row)
            for label, share, cases in diagnose(found, count)
            for row in _rows(*cases.columns) or [(None, None, None, None)]
        ]


def _rows(ids: Ids, distances: Array, paths: list[str]) -> list[tuple[Any, ...]]:
    return list(zip(range(1, len(ids) + 1), ids.tolist(), distances.tolist(), paths, strict=True))


_loaded: weakref.WeakKeyDictionary[Connection, Extension] = weakref.WeakKeyDictionary()


def connect(
    path: str | os.PathLike[str] = ":memory:", *, read_only: bool = False, create: bool = True
) -> Connection:
    """A plain DuckDB connection with the functions loaded. A folder that `export` wrote is read-only."""
    named = Path(path).expanduser()
    if path == ":memory:":
        con = duckdb.connect()
    elif os.path.isdir(named):  # noqa: PTH112 (Path.is_dir raises where a folder may not be entered)
        from cbirdb.parquet.opening import open_folder

        con = open_folder(named)
    else:
        con = open_database(named, read_only=read_only, create=create)
    try:
        return load(con)
    except BaseException:
        con.close()
        raise


def load(con: Connection) -> Connection:
    """Give a connection the functions, and its current schema the tables if it lacks them."""
    extension_of(con)
    return con


def extension_of(con: Connection) -> Extension:
    with plain_errors():
        db = Database(con)
        db.prepare()
        extension = _loaded.get(con)
        if extension is None or extension.namespace != db.namespace:
            extension = _loaded[con] = Extension(db)
            _register(db, extension)
    return extension


def _packed(lists: pa.ChunkedArray) -> pa.Array:
    return pa.array(
        [pack(ids.values.drop_null().to_numpy() if ids.is_valid else []) for ids in lists], pa.binary()
    )


def _register(db: Database, extension: Extension) -> None:
    def create(function: Callable[..., Any], *types: Any, **options: Any) -> str:
        # Functions are visible to the whole database but die with their connection, and calling a dead one
        # crashes. So each connection has its own, behind temporary macros.
        name = f"cbir_python_{secrets.token_hex(6)}"
        db.con.create_function(name, function, *types, **options)
        return name

    shared = {
        "pack": create(_packed, ["BIGINT[]"], "BLOB", type="arrow", null_handling="special"),
        "defaults": ", ".join(f"{name} := {_constant(default)}" for name, default in _OPTIONS.items()),
        "options": ", ".join(_OPTIONS),
        "namespace": db.namespace,
    }
    for macro, method, columns in (
        ("cbir_search", extension.search, _COLUMNS),
        ("cbir_explain", extension.explain, f"{_COLUMNS}, {_DETAILS}"),
        ("cbir_diagnoses", extension.diagnoses, f"label VARCHAR, share DOUBLE, {_COLUMNS}"),
    ):
        # With side effects, or DuckDB would search once at PREPARE and return those rows ever after.
        search = create(method, None, f"STRUCT({columns})[]", null_handling="special", side_effects=True)
        db.rows(script("macros").format(macro=macro, search=search, **shared))

    register_distances(db, create)


def _constant(value: object) -> str:
    return "NULL" if value is None else literal(value) if isinstance(value, str) else str(value)


def interrupt(con: Connection) -> None:
    """From another thread: stop the running statement, and the searches inside it."""
    if extension := _loaded.get(con):
        extension.stopped_statement = extension.latest_statement
    con.interrupt()
