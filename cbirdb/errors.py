"""The errors that cbirdb raises on purpose. Each message names the thing, the cause and the way out."""

import re
from collections.abc import Iterator
from contextlib import contextmanager


class CbirError(Exception):
    """Something that the user can put right."""


class ImageError(CbirError):
    """A file or picture that cannot be described. Ingest records it and goes on."""


class VersionError(CbirError):
    """The caller and the search see different states of the collection."""

    def __init__(self) -> None:
        super().__init__(
            "the collection has changed since this search began, or in a transaction that is still open: "
            "commit or roll back any changes, then search again."
        )


def folder_is_read_only(folder: object) -> CbirError:
    return CbirError(
        f"{folder} is a folder, and an export cannot be changed: name a database file, "
        f"which `cbirdb import DB {folder}` makes from an export."
    )


def explain(error: BaseException) -> str:
    """The error as one line, less what DuckDB wraps round it."""
    text = str(error).strip()
    if ours := re.search(r"\b(?:Cbir|Image|Version)Error: (.*?)(?:\n\nAt:|\Z)", text, re.DOTALL):
        return ours[1]
    if isinstance(error, CbirError):
        return text
    if gone := re.search(
        r'(?:No files found|Cannot open file).*?"(.*)[/\\]cbir-export-[0-9a-f]{16}[/\\]', text
    ):
        return f"the export in {gone[1]} has been replaced or deleted since it was opened: open it again."
    return " ".join(re.split(r"\n+LINE \d+:", text)[0].split())


@contextmanager
def plain_errors() -> Iterator[None]:
    """Raise what goes wrong in DuckDB as a CbirError."""
    import duckdb  # here, so that the command line's help stays quick

    try:
        yield
    except duckdb.InterruptException:
        raise
    except duckdb.Error as error:
        raise CbirError(explain(error)) from error
