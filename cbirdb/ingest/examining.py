"""What ingest makes of one file. No database and only plain data, so that any process can do it."""

import os
import sys
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from cbirdb.describing import Describer, Description
from cbirdb.errors import ImageError
from cbirdb.picture import Picture
from cbirdb.read.contents import read_file
from cbirdb.read.dicom import read_tags
from cbirdb.read.photos import read_frames
from cbirdb.read.slides import is_slide
from cbirdb.read.thumbnails import thumbnail
from cbirdb.store.files import File
from cbirdb.store.images import Item
from cbirdb.store.slides import StoredSlide

READ_AHEAD_BYTES = 1 << 20
# A share is several small files, but one large one: it is held in memory, and an interruption waits for it.
SHARE_FILES, SHARE_BYTES = 8, 500_000


class Job(NamedTuple):
    file: File
    path: Path
    mask: Path | None = None


class New(NamedTuple):
    item: Item
    thumbnail: bytes
    description: Description


class Outcome(NamedTuple):
    """Of a file, or of one of its tiles or frames."""

    file: File
    content_hash: str = ""
    new: New | None = None
    tags: Mapping[str, str] | None = None
    slide: StoredSlide | None = None
    cause: str | None = None
    unfinished: bool = False  # the file has tiles or frames still to come


class _Decoded(NamedTuple):
    outcome: Outcome
    picture: Picture | None = None  # None: the outcome is final


def shares(jobs: Iterable[Job]) -> Iterator[list[Job]]:
    share, size = [], 0
    for job in jobs:
        share.append(job)
        size += job.file.size
        if len(share) == SHARE_FILES or size >= SHARE_BYTES:
            yield share
            share, size = [], 0
    if share:
        yield share


def examine_all(
    describer: Describer, dicom_tags: Sequence[str], passed: Container[str], jobs: Sequence[Job]
) -> list[Outcome]:
    """A file whose hash is in `passed` is not decoded. One of many images is left `unfinished`, to be cut."""
    for job in jobs[1:]:
        _read_ahead(job)
    outcomes: list[Outcome] = []
    for share in shares(jobs):
        # A stage at a time, since each would push the others' code out of the processor's caches.
        decoded = [_decode(describer.side, dicom_tags, passed, job) for job in share]
        thumbnails = [thumbnail(picture) if picture else b"" for _, picture in decoded]
        outcomes += map(partial(_describe, describer), share, decoded, thumbnails)
    return outcomes


def _decode(side: int, dicom_tags: Sequence[str], passed: Container[str], job: Job) -> _Decoded:
    if is_slide(job.path):
        return _Decoded(Outcome(job.file, unfinished=True))
    try:
        content, content_hash = read_file(job.path)
        if content_hash in passed:
            return _Decoded(Outcome(job.file, content_hash))
        frames = read_frames(content, side)
        picture = next(frames)
        if next(frames, None):
            return _Decoded(Outcome(job.file, unfinished=True))
        return _Decoded(Outcome(job.file, content_hash, tags=read_tags(content, dicom_tags)), picture)
    except ImageError as error:
        return _Decoded(Outcome(job.file, cause=str(error)))


def _describe(describer: Describer, job: Job, decoded: _Decoded, jpeg: bytes) -> Outcome:
    outcome, picture = decoded
    if picture is None:
        return outcome
    try:
        description = describer.describe(picture, describer.names, job.mask)
    except ImageError as error:
        return Outcome(job.file, cause=str(error))
    return outcome._replace(new=New(Item(job.file.path, outcome.content_hash), jpeg, description))


def _read_ahead(job: Job) -> None:
    """Have the disk fetch a file while those before it are decoded."""
    if sys.platform == "linux" and job.file.size:  # a pipe has no size, and must be opened only once
        with suppress(OSError), job.path.open("rb", buffering=0) as file:
            os.posix_fadvise(file.fileno(), 0, READ_AHEAD_BYTES, os.POSIX_FADV_WILLNEED)


def description_of(outcome: Outcome) -> Description | None:
    return outcome.new.description if outcome.new else None


def failure_of(outcome: Outcome) -> tuple[str, str] | None:
    return None if outcome.cause is None else (outcome.file.path, outcome.cause)
