"""`cbirdb audit`: the labels most likely to be wrong."""

from pathlib import Path
from typing import Annotated

import typer

from .messages import progress_bars
from .opening import existing
from .options import Database, RowFormat
from .rows import Format
from .sheets import check_sheet, show_report


def audit(
    database: Database,
    where: Annotated[
        str | None, typer.Option(metavar="SQL", help="List only the images that meet this condition.")
    ] = None,
    label: Annotated[str | None, typer.Option(metavar="COL", help="Audit another column.")] = None,
    limit: Annotated[int, typer.Option(metavar="N", help="How many images to list.")] = 50,
    sheet: Annotated[Path | None, typer.Option(metavar="OUT.png", help="Draw the images.")] = None,
    form: RowFormat = Format.table,
) -> None:
    """List the labels most likely to be wrong."""
    if sheet:
        check_sheet(sheet, [database])
    with existing(database) as images, progress_bars() as progress:
        found = images.audit(where=where, label=label, limit=limit, progress=progress)
    show_report(found, sheet, form)
