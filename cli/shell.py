"""A connection that runs the user's statements, prints their rows, and stops at Ctrl-C."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import TypeVar

from duckdb import Statement

import cbirdb
from cbirdb.errors import CbirError

from .messages import say, visible_lines
from .opening import check_writable, connect
from .rows import Format, Row, print_rows
from .statements import leaves_state, needs_writing

BATCH = 2048
Result = TypeVar("Result")


class Shell:
    """Reads only, so that others can read too, until a statement needs to write."""

    def __init__(self, database: Path, form: Format, *, write: bool = False) -> None:
        self._database = database
        self._form = form
        self._worker = ThreadPoolExecutor(max_workers=1)
        self._has_state = False
        self._open(write=write)

    def close(self) -> None:
        self._worker.shutdown()
        self._con.close()

    def run(self, statements: Sequence[Statement]) -> None:
        if not self._writable and any(map(needs_writing, statements)):
            self._reopen_for_writing()
        for statement in statements:
            self._run(statement)
            self._has_state |= leaves_state(statement)

    def _open(self, *, write: bool) -> None:
        self._con = connect(self._database, write=write)
        self._writable = write

    def _reopen_for_writing(self) -> None:
        check_writable(self._database)
        if self._has_state:
            raise CbirError(
                f"{self._database} is open read-only, and reopening it would lose this prompt's settings, "
                "temporary tables or transaction: start again with --write."
            )
        self._con.close()
        try:
            self._open(write=True)
        except CbirError:
            self._open(write=False)
            raise

    def _run(self, statement: Statement) -> None:
        self._stoppable(lambda: self._con.execute(statement.query))
        names = [column[0] for column in self._con.description or []]
        if not names or (names in (["Success"], ["Count"]) and statement.type.name != "SELECT"):
            for (count,) in self._rows():
                if names == ["Count"]:
                    say(f"{count:,} row{'' if count == 1 else 's'}.")
        elif statement.type.name == "EXPLAIN" and self._form is Format.table:
            for row in self._rows():
                print(visible_lines(str(row[-1])), flush=True)
        else:
            print_rows(names, self._rows(), self._form)

    def _rows(self) -> Iterator[Row]:
        while batch := self._stoppable(lambda: self._con.fetchmany(BATCH)):
            yield from batch

    def _stoppable(self, call: Callable[[], Result]) -> Result:
        """Python hears Ctrl-C only on its main thread, so DuckDB works on another."""
        future = self._worker.submit(call)
        try:
            return future.result()
        except KeyboardInterrupt:
            while not future.done():  # an interrupt that comes before the statement starts is lost
                cbirdb.interrupt(self._con)
                wait([future], timeout=0.05)
            raise
