"""Rows as aligned text, for people."""

import os
import shutil
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from numbers import Number

from rich.cells import cell_len, set_cell_size

from .messages import say, visible

SAMPLE = 1000  # rows that decide the widths; the rest stream
GAP = "  "
NARROWEST = 24  # text is cut to this width before any column is left out


@dataclass
class Column:
    name: str
    width: int
    numeric: bool
    is_path: bool
    limit: int | None = None  # text longer than this is cut

    def cell(self, value: object) -> str:
        text = _text(value)
        if self.limit and not isinstance(value, Number) and cell_len(text) > self.limit:
            if self.is_path:  # the end of a path tells the most
                text = "…" + set_cell_size(text[::-1], self.limit - 1)[::-1]
            else:
                text = set_cell_size(text, self.limit - 1) + "…"
        padding = " " * (self.width - cell_len(text))
        return padding + text if self.numeric else text + padding


def print_table(names: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """On a screen, the table is fitted to its width. In a pipe or a file, nothing is cut."""
    rows = iter(rows)
    sample = list(islice(rows, SAMPLE))
    columns = [_measure(name, [row[at] for row in sample]) for at, name in enumerate(names)]
    on_screen = sys.stdout.isatty() or "COLUMNS" in os.environ
    shown = _fit(columns, shutil.get_terminal_size().columns) if on_screen else columns

    heading = [[column.name for column in shown], ["-" * column.width for column in shown]]
    for row in chain(heading, sample, rows):
        cells = (column.cell(value) for column, value in zip(shown, row, strict=False))
        print(GAP.join(cells).rstrip())
    if left_out := [column.name for column in columns[len(shown) :]]:
        sys.stdout.flush()
        say(f"No room for {', '.join(left_out)}. --format csv or json shows every column.")


def _text(value: object) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, float):
        return f"{value:.6g}" if abs(value) < 1e4 else f"{value:.15g}"
    if isinstance(value, bytes):
        return f"<{len(value):,} bytes>"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_text, value))}]"
    return visible(str(value))


def _measure(name: str, values: list[object]) -> Column:
    known = [value for value in values if value is not None]
    return Column(
        name=visible(name),
        width=max(cell_len(_text(value)) for value in [name, *values]),
        numeric=bool(known) and all(isinstance(value, Number) for value in known),
        is_path=name in ("path", "query"),
    )


def _fit(columns: list[Column], room: int) -> list[Column]:
    """The leading columns that fit, with the widest text narrowed as far as it must be."""

    def width(some: list[Column], cap: int) -> int:
        widths = [column.width if column.numeric else min(column.width, cap) for column in some]
        return sum(widths) + len(GAP) * (len(some) - 1)

    shown = list(columns)
    while len(shown) > 1 and width(shown, NARROWEST) > room:
        shown.pop()
    cap = next((cap for cap in range(room, NARROWEST, -1) if width(shown, cap) <= room), NARROWEST)
    for column in shown:
        if not column.numeric:
            column.width, column.limit = min(column.width, cap), cap
    if not columns[-1].is_path:
        columns[-1].limit = None  # it can run on without pushing another out of line
    return shown
