"""`cbirdb metric`: list the metrics, or define one."""

from typing import Annotated

import typer

from cbirdb.errors import CbirError

from .messages import progress_bars, say
from .opening import existing
from .options import Database, RowFormat
from .rows import Format, print_arrow


def metric(
    database: Database,
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="The metric to define.")] = None,
    terms: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="TERM",
            help="FEATURE:DISTANCE[:WEIGHT], as color:cosine:2. `cbirdb info` lists the features.",
        ),
    ] = None,
    form: RowFormat = Format.table,
) -> None:
    """List the metrics, or define and index one."""
    if name is not None and not terms:
        raise CbirError(
            f"the metric {name!r} needs terms: follow its name with, say, color:jensen_shannon:2."
        )
    with existing(database, write=name is not None) as images:
        if name is not None and terms:
            with progress_bars() as show:
                images.define_metric(name, terms, progress=show)
            say(f"Defined the metric {name}.")
        print_arrow(images.metrics(), form)
