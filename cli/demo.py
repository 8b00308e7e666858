"""`cbirdb demo`: build a small collection, search it in SQL, and draw the result."""

import shlex
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from .messages import progress_bars, say
from .options import RowFormat
from .rows import Format
from .startup import load_library


def demo(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to build it.")] = Path("cbirdb-demo"),
    form: RowFormat = Format.table,
) -> None:
    """Build a small collection from real images and search it."""
    load_library()
    from cbirdb.demo import Demo

    from .shell import Shell
    from .statements import split

    example = Demo(folder)
    say(f"Tiling the sample images of scikit-image into {folder}. A first run also compiles the kernels.")
    with progress_bars() as show:
        say(example.build(show))

    say(f"\nThe tiles most like one that was left out of the collection:\n\n{example.statement}\n")
    with closing(Shell(example.database, form)) as shell:
        shell.run(split(example.statement))

    example.draw()
    database, query = shlex.quote(str(example.database)), shlex.quote(str(example.queries[0]))
    say(f"\nOpen {example.sheet} to see them. Then try:\n")
    say(f"  cbirdb search {database} {query} --where \"subject <> 'colon'\" --stats")
    say(f"  cbirdb sql {database}")
