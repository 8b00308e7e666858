"""`cbirdb vectors`: import vectors that were made elsewhere."""

from pathlib import Path
from typing import Annotated

import typer

from .messages import progress_bars, say
from .metadata import Key
from .opening import created_for
from .options import Created


def vectors(
    database: Created,
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE", help="Parquet, NumPy or HDF5 files, or folders of them."),
    ],
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="For the feature and its metric.")],
    key: Key = None,
    keys: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For a .npy file: an image's name on each line.")
    ] = None,
    column: Annotated[
        str | None, typer.Option(metavar="COL", help="The column of vectors, where there are several.")
    ] = None,
    tile_size: Annotated[
        int | None, typer.Option(metavar="N", help="For HDF5 files: a tile's side, in level-0 pixels.")
    ] = None,
) -> None:
    """Import your own vectors: for stored images, or for the tiles of slides."""
    with created_for(database, [*files, *filter(None, [keys])]) as images, progress_bars() as show:
        report = images.add_vectors(
            files, name, key=key, keys=keys, column=column, tile_size=tile_size, progress=show
        )
    say(report)
