"""What ingest makes of one file. No database and only plain data, so that any process can do it."""

import os
import sys
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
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


def examine(describer: Describer, dicom_tags: Sequence[str], passed: Container[str], job: Job) -> Outcome:
    """A file whose hash is in `passed` is not decoded. One of many images is left `unfinished`, to be cut."""
    if is_slide(job.path):
        return Outcome(job.file, unfinished=True)
    try:
        content, content_hash = read_file(job.path)
        if content_hash in passed:
            return Outcome(job.file, content_hash)
        frames = read_frames(content, describer.side)
        picture = next(frames)
        if next(frames, None):
            return Outcome(job.file, unfinished=True)
        new = described(describer, Item(job.file.path, content_hash), picture, job.mask)
        return Outcome(job.file, content_hash, new, read_tags(content, dicom_tags))
    except ImageError as error:
        return Outcome(job.file, cause=str(error))


def examine_all(
    describer: Describer, dicom_tags: Sequence[str], passed: Container[str], jobs: Sequence[Job]
) -> list[Outcome]:
    for job in jobs[1:]:
        _read_ahead(job)
    return [examine(describer, dicom_tags, passed, job) for job in jobs]


def _read_ahead(job: Job) -> None:
    """Have the disk fetch a file while those before it are described."""
    if sys.platform == "linux" and job.file.size:  # a pipe has no size, and must be opened only once
        with suppress(OSError), job.path.open("rb", buffering=0) as file:
            os.posix_fadvise(file.fileno(), 0, READ_AHEAD_BYTES, os.POSIX_FADV_WILLNEED)


def described(describer: Describer, item: Item, picture: Picture, mask: Path | None) -> New:
    return New(item, thumbnail(picture), describer.describe(picture, describer.names, mask))


def description_of(outcome: Outcome) -> Description | None:
    return outcome.new.description if outcome.new else None


def failure_of(outcome: Outcome) -> tuple[str, str] | None:
    return None if outcome.cause is None else (outcome.file.path, outcome.cause)
