"""Importing what the base install leaves out."""

from collections.abc import Iterator
from contextlib import contextmanager

from cbirdb.errors import CbirError


@contextmanager
def needing(extra: str, user: str) -> Iterator[None]:
    """Turn a failed import into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise CbirError(f"{user} needs {error.name}: run `pip install 'cbirdb[{extra}]'`.") from error
