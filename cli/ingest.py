"""`cbirdb ingest`: the images that go into a collection."""

from pathlib import Path
from typing import Annotated

import typer

from cbirdb.errors import CbirError

from .messages import progress_bars, say
from .metadata import Case, Key, Label, LabelFolders, Worksheet
from .opening import created_for
from .options import Created


def ingest(
    database: Created,
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="PATH", help="Images, or folders of them. None: complete the stored ones."),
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
    worksheet: Worksheet = None,
    key: Key = None,
    label: Label = None,
    case: Case = None,
    label_folders: LabelFolders = False,
    mpp: Annotated[
        float | None, typer.Option(metavar="M", help="Microns per pixel of a slide's tiles. 0.5 at first.")
    ] = None,
    tile_size: Annotated[
        int | None, typer.Option(metavar="PIXELS", help="The side of a slide's tiles. 256 at first.")
    ] = None,
    assume_mpp: Annotated[
        float | None, typer.Option(metavar="M", help="Microns per pixel of the slides that record no scale.")
    ] = None,
    annotations: Annotated[
        Path | None, typer.Option(metavar="PATH", help="QuPath's GeoJSON to label tiles: a file or a folder.")
    ] = None,
    dicom_tag: Annotated[
        list[str] | None, typer.Option(metavar="KEYWORD", help="A DICOM tag to keep as a column. Repeatable.")
    ] = None,
    restore: Annotated[
        bool, typer.Option("--restore", help="Bring back what was removed of these files.")
    ] = False,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="A Dask scheduler, whose workers describe the images."),
    ] = None,
) -> None:
    """Add images, or add features to the stored ones."""
    paths = paths or []
    inputs = [*paths, *filter(None, [masks, metadata, annotations])]
    with created_for(database, inputs) as images, progress_bars() as show:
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
            worksheet=worksheet,
            label_folders=label_folders,
            mpp=mpp,
            tile_size=tile_size,
            assume_mpp=assume_mpp,
            annotations=annotations,
            dicom_tags=dicom_tag or (),
            restore=restore,
            scheduler=scheduler,
            progress=show,
        )
    say(report)
    if not paths and report.failed and not (report.updated or report.tagged):
        raise CbirError("no stored image could be read again: ingest the folder where the files now lie.")
    if paths and not (report.added or report.skipped or report.removed):
        raise CbirError(f"no image could be read from {', '.join(map(str, paths))}.")
    if report.annotations and not report.annotations.slides:
        raise CbirError(f"no annotations in {annotations} could be used.")
