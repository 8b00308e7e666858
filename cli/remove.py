"""`cbirdb remove`: take images out of a collection."""

from typing import Annotated

import typer

from .messages import progress_bars, say
from .opening import existing
from .options import Changed, RowFormat
from .rows import Format, print_arrow


def remove(
    database: Changed,
    where: Annotated[str, typer.Option(metavar="SQL", help="The condition that the images meet.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List them, and change nothing.")] = False,
    form: RowFormat = Format.table,
) -> None:
    """Erase images from the collection. Their files stay."""
    with existing(database, write=not dry_run) as images, progress_bars() as show:
        report = images.remove(where, dry_run=dry_run, progress=show)
    print_arrow(report.images, form)
    say(report)
