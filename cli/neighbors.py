"""`cbirdb neighbors`: store every image's nearest images as a table."""

from typing import Annotated

import typer

from .messages import progress_bars, say
from .opening import existing
from .options import Changed


def neighbors(
    database: Changed,
    k: Annotated[int, typer.Option("-k", metavar="N", help="How many for each image.")] = 10,
    metric: Annotated[str | None, typer.Option(metavar="NAME", help="See `cbirdb metric`.")] = None,
    where: Annotated[str | None, typer.Option(metavar="SQL", help="Only the images that meet this.")] = None,
    same_case: Annotated[bool, typer.Option("--same-case", help="Let an image find its own case.")] = False,
    per_case: Annotated[int | None, typer.Option(metavar="N", help="At most N neighbours a case.")] = None,
) -> None:
    """Store every image's nearest images in the table cbir_neighbors."""
    with existing(database, write=True) as images, progress_bars() as show:
        report = images.neighbors(
            k, metric=metric, where=where, same_case=same_case, per_case=per_case, progress=show
        )
    say(report)
