"""`cbirdb segment`: write a lesion mask for each image."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cbirdb.errors import CbirError

from .messages import progress_bars, say
from .opening import connect
from .startup import load_library

if TYPE_CHECKING:
    from cbirdb.arrays import Array


def segment(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH", help="Images, or folders of them.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the masks.")],
    database: Annotated[
        Path | None, typer.Option(metavar="DB", help="Outline as this collection's supplied masks do.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace masks that are there.")] = False,
) -> None:
    """Outline the lesion in each image, and write the masks."""
    load_library()
    from cbirdb.regions.files import segment_files

    segmenter = _learned_segmenter(database) if database else None
    with progress_bars() as show:
        report = segment_files(paths, out, segmenter, overwrite, show)
    say(report)
    if not report.written:
        raise CbirError(f"no image could be read from {', '.join(map(str, paths))}.")


def _learned_segmenter(database: Path) -> dict[str, "Array"]:
    from cbirdb.store.arrays import read_arrays
    from cbirdb.store.database import Database
    from cbirdb.store.masks import SEGMENTER

    with connect(database, write=False) as con:
        segmenter = read_arrays(Database(con), SEGMENTER)
    if not segmenter:
        say(f"{database} has too few supplied masks to learn from, so the rules draw these.")
    return segmenter
