"""`cbirdb train`: learn metrics from the labels."""

from typing import Annotated

import typer

from .messages import progress_bars, say
from .opening import existing
from .options import Database


def train(
    database: Database,
    groups: Annotated[
        str | None, typer.Option(metavar="TEXT", help='The hierarchy\'s groups: "a,b;c,d", or a JSON file.')
    ] = None,
) -> None:
    """Learn metrics from the labelled images."""
    with existing(database, write=True) as images, progress_bars() as show:
        report = images.train(groups=groups, progress=show)
    say(report)
