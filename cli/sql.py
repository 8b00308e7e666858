"""`cbirdb sql`: statements from the argument, from standard input, or at a prompt."""

import sys
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Annotated

import typer

from cbirdb.errors import CbirError, explain

from .messages import say
from .options import Database, RowFormat
from .rows import Format

if TYPE_CHECKING:
    from .shell import Shell


def sql(
    database: Database,
    statement: Annotated[
        str | None, typer.Argument(metavar="STATEMENT", help="If left out: standard input, or a prompt.")
    ] = None,
    write: Annotated[bool, typer.Option("--write", help="Open for writing from the start.")] = False,
    form: RowFormat = Format.table,
) -> None:
    """Run SQL, with cbir_search and the distance functions loaded."""
    from .shell import Shell
    from .statements import needs_writing, split

    if statement is None and sys.stdin.isatty():
        with closing(Shell(database, form, write=write)) as shell:
            _prompt(shell)
        return
    statements = split(sys.stdin.read() if statement is None else statement)
    with closing(Shell(database, form, write=write or any(map(needs_writing, statements)))) as shell:
        shell.run(statements)


def _prompt(shell: "Shell") -> None:
    import duckdb

    from .statements import is_complete, split

    with suppress(ImportError):
        import readline  # noqa: F401 (gives input() its editing keys and history; Windows has none)

    say("End a statement with a semicolon. Ctrl-C stops it; Ctrl-D leaves.")
    while True:
        try:
            text = input("cbirdb> ")
            if text.strip(" .;").lower() in ("exit", "quit"):
                return
            while not is_complete(text):
                text += "\n" + input("   ...> ")
            shell.run(split(text))
        except EOFError:
            say("")
            return
        except KeyboardInterrupt:
            say("\nStopped.")
        except (CbirError, duckdb.Error) as error:
            say(f"error: {explain(error)}")
