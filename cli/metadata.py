"""`cbirdb metadata`: the clinical data, labels and cases of a collection."""

from pathlib import Path
from typing import Annotated

import typer

from .messages import say
from .opening import created_for
from .options import Created

Key = Annotated[
    str | None, typer.Option(metavar="COL", help="The column that names the images. Found if left out.")
]
Label = Annotated[str | None, typer.Option(metavar="COL", help="The column that holds the diagnosis.")]
Case = Annotated[
    str | None, typer.Option(metavar="COL", help="The column that ties views of one patient or lesion.")
]
Worksheet = Annotated[str | None, typer.Option(metavar="NAME", help="The sheet to read from a workbook.")]
LabelFolders = Annotated[
    bool, typer.Option("--label-folders", help="Label each image by its folder, in later ingests too.")
]


def metadata(
    database: Created,
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="A CSV, TSV, xlsx, Parquet or JSON table.")
    ] = None,
    table: Annotated[
        str | None, typer.Option(metavar="NAME", help="A table of the database, in place of FILE.")
    ] = None,
    worksheet: Worksheet = None,
    key: Key = None,
    label: Label = None,
    case: Case = None,
    label_folders: LabelFolders = False,
) -> None:
    """Attach a table about the images, such as the clinical data."""
    with created_for(database, [file] if file else []) as images:
        report = images.add_metadata(
            file,
            table=table,
            worksheet=worksheet,
            key=key,
            label=label,
            case=case,
            label_folders=label_folders,
        )
        say(report)
