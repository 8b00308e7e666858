"""`cbirdb train`: learn metrics from the labels."""

from typing import Annotated

import typer

from .messages import progress_bars, say
from .opening import existing
from .options import Changed, RowFormat
from .rows import Format, print_arrow


def train(
    database: Changed,
    groups: Annotated[
        str | None, typer.Option(metavar="TEXT", help='The hierarchy\'s groups: "a,b;c,d", or a JSON file.')
    ] = None,
    nodes: Annotated[
        str, typer.Option(metavar="METRIC", help="At the hierarchy's nodes: selected, weighted or learned.")
    ] = "selected",
    where: Annotated[
        str | None, typer.Option(metavar="SQL", help="Train on only the images that meet this.")
    ] = None,
    label: Annotated[
        str | None, typer.Option(metavar="COL", help="Learn another column. Needs --name.")
    ] = None,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="Save the winner as NAME, and keep the default."),
    ] = None,
    form: RowFormat = Format.table,
) -> None:
    """Learn metrics from the labels, and make the best one the default."""
    with existing(database, write=True) as images, progress_bars() as show:
        report = images.train(groups=groups, nodes=nodes, where=where, label=label, name=name, progress=show)
    print_arrow(report.to_arrow(), form)
    say(report)
