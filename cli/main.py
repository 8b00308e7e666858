"""The `cbirdb` program: its list of commands, and how it ends."""

import errno
import io
import os
import re
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from cbirdb.errors import CbirError, explain

from . import (
    audit,
    check,
    demo,
    duplicates,
    evaluate,
    export,
    import_,
    info,
    ingest,
    metadata,
    metric,
    neighbors,
    remove,
    search,
    segment,
    serve,
    sql,
    train,
    vectors,
)
from .messages import say
from .stopping import promptly

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)

_RESUME = "Stopped. What was saved is kept: run the same command to go on."
_WAY_ON = dict.fromkeys(("ingest", "vectors", "demo", "remove", "check"), _RESUME) | {
    "train": "Stopped. A training is saved whole or not at all: run the same command to train again.",
    "metadata": "Stopped. A table is attached whole or not at all: run the same command to attach it.",
    "export": "Stopped. An export appears whole or not at all: run the same command to start again.",
    "import": "Stopped. An export is imported whole or not at all: run the same command to finish.",
    "evaluate": "Stopped. Nothing has changed: run the same command to start again.",
}
_FULL = "|".join(map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)))

for command in (
    demo.demo,
    ingest.ingest,
    metadata.metadata,
    vectors.vectors,
    search.search,
    serve.serve,
    sql.sql,
    metric.metric,
    train.train,
    evaluate.evaluate,
    duplicates.duplicates,
    audit.audit,
    neighbors.neighbors,
    segment.segment,
    export.export,
    import_.import_,
    info.info,
    remove.remove,
    check.check,
):
    app.command(command.__name__.rstrip("_"), short_help=command.__doc__)(command)


@app.callback(invoke_without_command=True)
def program(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Find similar medical images in DuckDB. Start with `cbirdb demo`."""
    if version:
        import importlib.metadata

        print("cbirdb", importlib.metadata.version("cbirdb"), flush=True)
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help(), flush=True)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and give its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # SQL that opens with a comment is no option.
    given = sys.argv[1:] if arguments is None else arguments
    words = [f" {word}" if re.match(r"--[^=]*\s", word) else word for word in given]
    if words[:1] == ["sql"]:  # there, Ctrl-C stops a statement
        return _run(words)
    return promptly(lambda: _run(words), _WAY_ON.get(words[0] if words else "", "Stopped."))


def _run(words: list[str]) -> int:
    try:
        return int(app(words, prog_name="cbirdb", standalone_mode=False) or 0)
    except typer.TyperException as error:
        say(f"error: {error.format_message().rstrip('.')} (see --help).")
        return error.exit_code
    except Exception as error:
        sentence = _sentence(error)
        if sentence is None:
            raise  # a fault in cbirdb, which its traceback helps to find
        say(f"error: {sentence}")
        return 1


def _sentence(error: Exception) -> str | None:
    """What went wrong, if the user can put it right."""
    import duckdb

    if isinstance(error, CbirError | duckdb.Error | OSError) and re.search(_FULL, str(error)):
        return "the disk is full, and the command did not finish: free some space, then run it again."
    if isinstance(error, CbirError | duckdb.Error):
        return explain(error)
    if isinstance(error, OSError):
        cause = error.strerror or str(error)
        return f"{error.filename}: {cause}." if error.filename else f"{cause}."
    if isinstance(error, UnicodeError):
        return f"the input is not valid {getattr(error, 'encoding', 'utf-8')} text: convert it and try again."
    return None
