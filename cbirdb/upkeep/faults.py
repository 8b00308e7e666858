"""What the stages of a check report, and what their repairs share."""

from collections.abc import Callable
from typing import NamedTuple

import duckdb

from cbirdb.store.cache import Cache
from cbirdb.store.database import Database


class Fault(NamedTuple):
    subject: str
    problem: str
    repair: Callable[[], object] | None = None


def written(db: Database, change: Callable[..., object], *arguments: object) -> Callable[[], None]:
    def repair() -> None:
        with db.write():
            change(*arguments)

    return repair


def discard_cache(db: Database) -> None:
    with db.write():  # a new version, so that open connections let go of their maps
        Cache(db).erase()


def blank_database() -> Database:
    db = Database(duckdb.connect())
    db.prepare()
    return db
