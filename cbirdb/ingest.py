"""Adding files to a collection: on all cores, in bounded memory, and a batch at a time."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cbirdb.arrays import Ids
from cbirdb.backfill import backfill, incomplete_ids
from cbirdb.describing import Describer, Description, read_file
from cbirdb.errors import CbirError, ImageError
from cbirdb.metadata.attach import MetadataReport
from cbirdb.outlining import update_segmenter
from cbirdb.progress import Progress, counted
from cbirdb.read.masks import MaskFinder
from cbirdb.read.photos import read_picture
from cbirdb.read.thumbnails import thumbnail
from cbirdb.read.walk import image_files
from cbirdb.saving import in_batches, save_descriptions
from cbirdb.store import files, images
from cbirdb.store.database import Database
from cbirdb.store.files import File
from cbirdb.store.images import Item
from cbirdb.store.masks import mask_hashes_by_path
from cbirdb.threads import batched, streamed

SHOWN_ERRORS = 5


@dataclass
class IngestReport:
    added: int = 0
    skipped: int = 0  # already there, under this path or another
    updated: int = 0  # already there, and given a mask or a feature
    unmasked: int = 0  # added with an automatic mask, though masks were given
    doubtful: int = 0  # masks, in the whole collection
    replaced: int = 0  # dropped, because their file now holds another image
    errors: dict[str, str] = field(default_factory=dict)  # the cause for each path
    metadata: MetadataReport | None = None

    @property
    def failed(self) -> int:
        return len(self.errors)

    def __str__(self) -> str:
        lines = [
            f"Added {self.added:,} images, skipped {self.skipped:,} already there, failed on {self.failed:,}."
        ]
        lines += [f"  {path}: {cause}" for path, cause in list(self.errors.items())[:SHOWN_ERRORS]]
        if self.errors:
            lines.append("  The table cbir_errors lists every failure.")
        if self.updated:
            lines.append(f"Gave {self.updated:,} stored images their new masks or features.")
        if self.unmasked:
            lines.append(f"Found no mask for {self.unmasked:,} new files, and outlined them automatically.")
        if self.doubtful:
            lines.append(f"{self.doubtful:,} masks are doubtful: see the column doubtful of cbir_masks.")
        if self.replaced:
            lines.append(f"Dropped {self.replaced:,} images whose files have changed.")
        return "\n".join([*lines, str(self.metadata)] if self.metadata else lines)


class _New(NamedTuple):
    item: Item
    thumbnail: bytes
    description: Description


class _Outcome(NamedTuple):
    file: File
    content_hash: str = ""
    new: _New | None = None
    cause: str | None = None


def list_files(paths: Sequence[Path], masks: Path | None) -> dict[File, Path]:
    """Each file as the tables name it, and where to read it. Bytes that are not UTF-8 are named as \\xNN."""
    if not paths:
        return {}
    listed = {}
    for path in image_files([path.expanduser().resolve() for path in paths], exclude=masks):
        status = path.stat()
        name = os.fsencode(path).decode(errors="backslashreplace")
        listed[File(name, status.st_size, status.st_mtime_ns)] = path
    if not listed:
        raise CbirError(f"there are no image files in {', '.join(map(str, paths))}.")
    return listed


def ingest_files(
    db: Database, listed: Mapping[File, Path], masks: Path | None, progress: Progress
) -> IngestReport:
    report = IngestReport()
    found = _find_masks(db, listed, masks, report) if db.setting("preset") == "skin" else {}
    usable = [file for file in listed if file.path not in report.errors]
    waiting = files.unseen(db, usable)
    report.skipped = len(usable) - len(waiting)
    known = files.known_contents(db) if waiting else set()

    # Supplied masks go first, since the segmenter that outlines the other images learns from them.
    _add(
        db,
        {file: (listed[file], found[file.path]) for file in waiting if file.path in found},
        known,
        report,
        progress,
    )
    new_masks = _new_masks(db, found)
    remasked = np.array(sorted(new_masks), np.int64)
    _update(db, remasked, new_masks, report, progress)
    update_segmenter(db, remasked)
    added = report.added
    _add(
        db,
        {file: (listed[file], None) for file in waiting if file.path not in found},
        known,
        report,
        progress,
    )
    report.unmasked = report.added - added if masks else 0

    _tidy(db, report)
    _update(db, np.setdiff1d(incomplete_ids(db), remasked), {}, report, progress)
    report.doubtful = db.value("SELECT count(*) FROM cbir_masks WHERE doubtful")
    return report


def _find_masks(
    db: Database, listed: Mapping[File, Path], folder: Path | None, report: IngestReport
) -> dict[str, Path]:
    finder, found = MaskFinder(folder, listed.values()), {}
    for file, path in listed.items():
        try:
            if mask := finder.find(path):
                found[file.path] = mask
        except ImageError as error:
            report.errors[file.path] = str(error)
    if folder and not found and not report.errors:
        raise CbirError(f"no file in {folder} is named after an image: name masks <stem>_segmentation.png.")
    with db.write():
        files.record_errors(db, report.errors)
    return found


def _new_masks(db: Database, found: Mapping[str, Path]) -> dict[int, Path]:
    """For each stored image, the mask to take, unless it has one of those found for its paths."""
    stored = mask_hashes_by_path(db) if found else {}
    offered, current = {}, set()
    for path in sorted(found.keys() & stored.keys()):
        image, file_hash = stored[path]
        offered[image] = found[path]
        with suppress(ImageError):  # reported when it is read as a mask
            if read_file(found[path])[1] == file_hash:
                current.add(image)
    return {image: mask for image, mask in offered.items() if image not in current}


def _update(
    db: Database, ids: Ids, masks: Mapping[int, Path], report: IngestReport, progress: Progress
) -> None:
    if len(ids):
        updated, causes = backfill(db, ids, masks, progress)
        report.updated += updated
        report.errors |= causes


def _add(
    db: Database,
    waiting: Mapping[File, tuple[Path, Path | None]],
    known: set[str],
    report: IngestReport,
    progress: Progress,
) -> None:
    """`waiting` has each file's path, and its mask's."""
    describer = Describer.of(db)

    def examine(file: File) -> _Outcome:
        path, mask = waiting[file]
        try:
            content, content_hash = read_file(path)
            if content_hash in known:
                return _Outcome(file, content_hash)
            picture = read_picture(content, describer.side)
            description = describer.describe(picture, describer.names, mask)
            return _Outcome(
                file, content_hash, _New(Item(file.path, content_hash), thumbnail(picture), description)
            )
        except ImageError as error:
            return _Outcome(file, cause=str(error))

    ahead = 2 if describer.has_encoders else 32  # an encoder's input is far larger than a description
    examined = describer.completed(
        chain.from_iterable(streamed(lambda some: list(map(examine, some)), batched(waiting, 8), ahead)),
        lambda outcome: outcome.new.description if outcome.new else None,
    )
    for batch in in_batches(counted(examined, progress, "describing", len(waiting))):
        _commit(db, batch, known, report)


def _commit(db: Database, batch: Sequence[_Outcome], known: set[str], report: IngestReport) -> None:
    read = {outcome.file: outcome.content_hash for outcome in batch if outcome.cause is None}
    causes = {outcome.file.path: outcome.cause for outcome in batch if outcome.cause is not None}
    new = []
    for outcome in batch:
        if outcome.new and outcome.content_hash not in known:
            known.add(outcome.content_hash)
            new.append(outcome.new)
    with db.write():
        if new:
            items, thumbnails, descriptions = zip(*new, strict=True)
            save_descriptions(db, images.add_items(db, items, thumbnails), descriptions)
        if read:
            files.record_files(db, read)
        files.record_errors(db, causes)
    report.added += len(new)
    report.skipped += len(read) - len(new)
    report.errors |= causes


def _tidy(db: Database, report: IngestReport) -> None:
    """Last of all, since content that left one path may have turned up under a later one."""
    with db.write():
        replaced = images.replaced_ids(db)
        if len(replaced):
            images.delete_images(db, replaced)
        files.follow_moves(db)
    report.replaced = len(replaced)
