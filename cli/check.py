"""`cbirdb check`: verify a collection, and repair what is derived."""

from typing import Annotated

import typer

from .messages import progress_bars, say
from .opening import opened
from .options import Changed, RowFormat
from .rows import Format, print_arrow


def check(
    database: Changed,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Report, and repair nothing.")] = False,
    form: RowFormat = Format.table,
) -> None:
    """Verify the tables, the index and the cache, and repair what is derived."""
    with opened(database, write=not dry_run) as images, progress_bars() as show:
        report = images.check(dry_run=dry_run, progress=show)
    if report.findings or form is not Format.table:
        print_arrow(report.to_arrow(), form)
    say(report)
    if not report.ok:
        raise typer.Exit(1)
