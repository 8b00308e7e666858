"""Reading a database file in visits, so that a writer can have it in between.

The file is attached read-only to a DuckDB in memory, and detached when idle. That DuckDB keeps the functions,
the index and the cards, so the next visit pays only for attaching. All of it goes once the file changes.
"""

import gc
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import duckdb

from cbirdb.browse.catalog import Catalog
from cbirdb.collection import Collection
from cbirdb.errors import CbirError, plain_errors
from cbirdb.read.contents import forget_files
from cbirdb.sqltext import literal
from cbirdb.store.database import Connection
from cbirdb.store.frugal import FRUGAL_MEGABYTES

IDLE_SECONDS = 1.5


class Unavailable(CbirError):
    """The file cannot be read just now."""


class Visit(NamedTuple):
    images: Collection
    catalog: Catalog


class Visits:
    def __init__(self, path: Path, idle_seconds: float = IDLE_SECONDS) -> None:
        self._path, self._idle_seconds = path.absolute(), idle_seconds
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._host: Connection | None = None
        self._visit: Visit | None = None
        self._attached, self._visitors, self._last_left = False, 0, 0.0
        self._stamp_seen = self._stamp()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    @contextmanager
    def visit(self) -> Iterator[Visit]:
        with self._lock:
            visit = self._visit if self._attached and self._visit else self._enter()
            self._visitors += 1
        try:
            yield visit
        finally:
            with self._lock:
                self._visitors -= 1
                self._last_left = time.monotonic()

    def close(self) -> None:
        self._closed.set()
        self._watcher.join()
        with self._lock:
            self._forget()

    def _enter(self) -> Visit:
        host = self._attach()
        try:
            with plain_errors():
                if self._visit:
                    [(version,)] = host.execute("SELECT version FROM served.cbir_state").fetchall()
                    if version == self._visit.catalog.version:
                        return self._visit
                    self._forget()
                    host = self._attach()
                con = host.cursor().execute("USE served")
                self._visit = Visit(Collection(con), Catalog(con))
                return self._visit
        except BaseException:
            self._forget()
            raise

    def _attach(self) -> Connection:
        if self._host is None:
            limits = {"memory_limit": f"{FRUGAL_MEGABYTES}MB", "temp_directory": f"{self._path}.tmp"}
            self._host = duckdb.connect(config={**limits})
        try:
            self._host.execute(f"ATTACH {literal(str(self._path))} AS served (TYPE duckdb, READ_ONLY)")
        except duckdb.Error as error:
            if self._path.exists() and "lock" in str(error).replace(str(self._path), ""):
                raise Unavailable("another program is changing the collection: try again soon.") from error
            raise Unavailable("the database has gone, or cannot be read: check it on the server.") from error
        self._attached, self._stamp_seen = True, self._stamp()
        return self._host

    def _watch(self) -> None:
        while not self._closed.wait(self._idle_seconds / 4):
            with self._lock:
                if self._visitors or time.monotonic() - self._last_left < self._idle_seconds:
                    continue
                if self._attached and self._host:
                    self._host.execute("DETACH served")
                    self._attached = False
                elif self._visit and self._stamp() != self._stamp_seen:
                    self._forget()  # without waiting for a visitor, since images may have been erased

    def _forget(self) -> None:
        if self._host:
            self._host.close()
        self._host, self._visit, self._attached = None, None, False
        forget_files()
        gc.collect()  # the mapped cache is held in cycles

    def _stamp(self) -> tuple[int, int, int] | None:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns
