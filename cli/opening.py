"""The ways in which a command opens its database."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import cbirdb
from cbirdb.errors import CbirError, folder_is_read_only

from .messages import say
from .startup import load_library

if TYPE_CHECKING:
    from cbirdb.collection import Collection
    from cbirdb.store.database import Connection


def advise(images: "Collection") -> None:
    for sentence in images.advice():
        say(sentence)


def check_writable(database: Path) -> None:
    if database.is_dir():
        raise folder_is_read_only(database)


def connect(database: Path, *, write: bool, create: bool = False) -> "Connection":
    """Without `write`, other readers can open it meanwhile."""
    if write:
        check_writable(database)
    load_library()
    return cbirdb.connect(database, read_only=not write, create=create)


def _checkpoint(images: "Collection") -> None:
    """Closing does this too, but on a full disk it would leave the changes in the WAL without a word."""
    images.con.execute("CHECKPOINT")


@contextmanager
def opened(database: Path, *, write: bool) -> Iterator["Collection"]:
    """A database that must be there."""
    with connect(database, write=write) as con:
        yield (images := cbirdb.Collection(con))
        if write:
            _checkpoint(images)


@contextmanager
def existing(database: Path, *, write: bool = False) -> Iterator["Collection"]:
    """The same, with advice after a change."""
    with opened(database, write=write) as images:
        yield images
        if write:
            advise(images)


@contextmanager
def searched(database: Path, scheduler: str | None) -> Iterator["Collection"]:
    """On this machine, or on a scheduler's workers."""
    if scheduler is None:
        reading = existing(database)
    else:
        load_library()
        from cbirdb.cluster.search import on_cluster

        reading = on_cluster(database, scheduler)
    with reading as images:
        yield images


@contextmanager
def created_for(database: Path, inputs: Iterable[Path]) -> Iterator["Collection"]:
    """A database that is made if need be. A refused command leaves no empty one behind."""
    for path in inputs:
        if not path.exists():
            raise CbirError(f"{path} does not exist: check the path.")
    is_new = not database.exists()
    with connect(database, write=True, create=True) as con:
        try:
            yield (images := cbirdb.Collection(con))
            advise(images)
            _checkpoint(images)
        except CbirError:
            if is_new and not con.execute("FROM cbir_images LIMIT 1").fetchall():
                con.close()
                database.unlink(missing_ok=True)
            raise
