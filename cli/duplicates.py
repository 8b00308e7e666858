"""`cbirdb duplicates`: the pictures that a collection holds more than once."""

from pathlib import Path
from typing import Annotated

import typer

from .messages import progress_bars, say
from .opening import existing
from .options import Database, RowFormat
from .rows import Format, print_arrow
from .search import check_sheet


def duplicates(
    database: Database,
    sheet: Annotated[Path | None, typer.Option(metavar="OUT.png", help="Draw the groups.")] = None,
    form: RowFormat = Format.table,
) -> None:
    """Find copies of one picture, and those whose labels or cases disagree."""
    if sheet:
        check_sheet(sheet, [database])
    with existing(database) as images, progress_bars() as progress:
        found = images.duplicates(progress=progress)
    if sheet:
        from cbirdb.sheet import draw_sheet

        draw_sheet(found.blocks()).save(sheet)
    print_arrow(found.to_arrow(), form)
    say(found)
    if sheet:
        say(f"Wrote {sheet}.")
