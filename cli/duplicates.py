"""`cbirdb duplicates`: the pictures that a collection holds more than once."""

from pathlib import Path
from typing import Annotated

import typer

from .messages import progress_bars
from .opening import existing
from .options import Database, RowFormat
from .rows import Format
from .sheets import check_sheet, show_report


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
    show_report(found, sheet, form)
