"""`cbirdb import`: restore an export, or merge it into a collection."""

from pathlib import Path
from typing import Annotated

import typer

from .messages import progress_bars, say
from .opening import created_for
from .options import Created


def import_(
    database: Created,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="What `cbirdb export` wrote.")],
) -> None:
    """Restore an export, or add its new images."""
    with created_for(database, [folder]) as images:
        with progress_bars() as show:
            report = images.import_folder(folder, progress=show)
        say(report)
