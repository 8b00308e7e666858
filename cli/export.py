"""`cbirdb export`: the collection as a folder of Parquet."""

from pathlib import Path
from typing import Annotated

import typer

from .messages import progress_bars, say
from .opening import existing
from .options import Database


def export(
    database: Database,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder, or an earlier export.")],
    where: Annotated[
        str | None, typer.Option(metavar="SQL", help="Only the images that meet this condition.")
    ] = None,
    columns: Annotated[
        str | None, typer.Option(metavar="LIST", help="Only these columns of the metadata: dx,age.")
    ] = None,
    no_paths: Annotated[bool, typer.Option("--no-paths", help="Leave out the files' names.")] = False,
    no_thumbnails: Annotated[bool, typer.Option("--no-thumbnails", help="Leave out the pictures.")] = False,
    shards: Annotated[int, typer.Option(metavar="N", min=1, help="For a cluster to search.")] = 1,
) -> None:
    """Write the collection, or a part to share, as Parquet."""
    kept = None if columns is None else [name for name in columns.split(",") if name.strip()]
    with existing(database) as images, progress_bars() as show:
        report = images.export(
            folder,
            where=where,
            columns=kept,
            paths=not no_paths,
            thumbnails=not no_thumbnails,
            shards=shards,
            progress=show,
        )
    say(report)
