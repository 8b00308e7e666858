"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from .rows import Format

Database = Annotated[Path, typer.Argument(metavar="DB", help="The DuckDB file, or an export to read.")]
Changed = Annotated[Path, typer.Argument(metavar="DB", help="The DuckDB file.")]
Created = Annotated[Path, typer.Argument(metavar="DB", help="The DuckDB file, which is made if need be.")]
RowFormat = Annotated[Format, typer.Option("--format", help="How to print the rows.")]
