"""A file's content and its hash, and reading a stored file again only if that is still what it holds."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from cbirdb.errors import ImageError
from cbirdb.read.frames import file_content
from cbirdb.read.slides import Slide

_Stamp = tuple[int, int, int]
_opening = threading.Lock()  # so that threads which want the same slide hash it once


def read_file(path: Path) -> tuple[bytes, str]:
    """A file's content, and its hash."""
    with _file_errors(path):
        content = file_content(path)
    return content, hashlib.sha256(content).hexdigest()


def hash_file(path: Path) -> str:
    """The same hash, of a file of any size."""
    with _file_errors(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stored_content(path: Path, content_hash: str, keep: bool = False) -> bytes:
    """`keep` it for the next call, which will ask for another of its frames."""
    content, found = _kept_file(path, _stamp(path)) if keep else read_file(path)
    _check_same(path, found, content_hash)
    return content


def stored_slide(path: Path, content_hash: str) -> Slide:
    """It stays open for its other tiles, so do not close it."""
    with _opening:
        slide, found = _kept_slide(path, _stamp(path))
    _check_same(path, found, content_hash)
    return slide


@lru_cache(maxsize=1)
def _kept_file(path: Path, stamp: _Stamp) -> tuple[bytes, str]:
    return read_file(path)


@lru_cache(maxsize=4)
def _kept_slide(path: Path, stamp: _Stamp) -> tuple[Slide, str]:
    return Slide(path), hash_file(path)


def _stamp(path: Path) -> _Stamp:
    with _file_errors(path):
        status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _check_same(path: Path, found: str, content_hash: str) -> None:
    if found != content_hash:
        raise ImageError(f"{path} has changed since it was ingested")


@contextmanager
def _file_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ImageError(f"{path} cannot be read: {error.strerror}") from error


def forget_files() -> None:
    """Drop the files that are kept open or in memory."""
    _kept_file.cache_clear()
    _kept_slide.cache_clear()
