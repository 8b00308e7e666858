"""`cbirdb ingest` and `cbirdb metadata`: what goes into a collection."""

from pathlib import Path
from typing import Annotated

import typer

from cbirdb.errors import CbirError

from .messages import progress_bars, say
from .opening import created_for
from .options import Database
from .startup import load_library

Key = Annotated[
    str | None, typer.Option(metavar="COL", help="The column that names the images. Found if left out.")
]
Label = Annotated[str | None, typer.Option(metavar="COL", help="The column that holds the diagnosis.")]
Case = Annotated[
    str | None, typer.Option(metavar="COL", help="The column that ties views of one patient or lesion.")
]


def ingest(
    database: Database,
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[PATH]...", help="Images, or folders of them. None: complete the stored ones."
        ),
    ] = None,
    preset: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="tissue (the default), or skin for lesion features too."),
    ] = None,
    feature: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A feature beyond the preset's. Repeatable.")
    ] = None,
    encoder: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="A vision model: its Hugging Face name, or a folder."),
    ] = None,
    masks: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The lesions' masks. Implies skin.")
    ] = None,
    metadata: Annotated[Path | None, typer.Option(metavar="FILE", help="A table about the images.")] = None,
    key: Key = None,
    label: Label = None,
    case: Case = None,
) -> None:
    """Add images, creating the database if need be, or add features to the stored ones."""
    load_library()
    paths = paths or []
    with created_for(database, [*paths, *filter(None, [masks, metadata])]) as images, progress_bars() as show:
        report = images.ingest(
            paths,
            preset=preset,
            features=feature or (),
            encoder=encoder,
            masks=masks,
            metadata=metadata,
            key=key,
            label=label,
            case=case,
            progress=show,
        )
    say(report)
    if not paths and report.failed and not report.updated:
        raise CbirError("no stored image could be read again: ingest the folder where the files now lie.")
    if paths and not report.added and not report.skipped:
        raise CbirError(f"no image could be read from {', '.join(map(str, paths))}.")


def metadata(
    database: Database,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A CSV or Parquet table.")],
    key: Key = None,
    label: Label = None,
    case: Case = None,
) -> None:
    """Attach a table about the images, such as the clinical data."""
    with created_for(database, [file]) as images:
        say(images.add_metadata(file, key=key, label=label, case=case))
