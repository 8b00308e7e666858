"""The steps of an ingest. Each finds for itself what is left to do, and writes nothing if that is nothing."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from cbirdb.adding import Adder
from cbirdb.arrays import Ids
from cbirdb.backfill import backfill, incomplete_ids
from cbirdb.errors import CbirError, ImageError
from cbirdb.examining import Job
from cbirdb.ingest_report import IngestReport
from cbirdb.outlining import update_segmenter
from cbirdb.progress import Progress
from cbirdb.read.contents import read_file
from cbirdb.read.masks import MaskFinder
from cbirdb.read.walk import image_files
from cbirdb.store import files, images
from cbirdb.store.database import Database
from cbirdb.store.files import File
from cbirdb.store.masks import mask_hashes_by_path
from cbirdb.tagging import tag_stored

__all__ = ["IngestReport", "ingest_files", "list_files"]


def list_files(paths: Sequence[Path], masks: Path | None) -> dict[File, Path]:
    """Each file as the tables name it, and where to read it. Bytes that are not UTF-8 are named as \\xNN."""
    if not paths:
        return {}
    found = image_files([path.expanduser().resolve() for path in paths], exclude=masks)
    if not (listed := {_as_listed(path): path for path in found}):
        raise CbirError(f"there are no image files in {', '.join(map(str, paths))}.")
    return listed


def _as_listed(path: Path) -> File:
    name = os.fsencode(path).decode(errors="backslashreplace")
    try:
        status = path.stat()
    except OSError:  # reading it will give the cause
        return File(name, 0, 0)
    return File(name, status.st_size, status.st_mtime_ns)


def ingest_files(
    db: Database,
    listed: Mapping[File, Path],
    masks: Path | None,
    progress: Progress,
    dicom_tags: Sequence[str] = (),
    restore: bool = False,
) -> IngestReport:
    report = IngestReport()
    found = _find_masks(db, listed, masks, report) if db.setting("preset") == "skin" else {}
    usable = [file for file in listed if file.path not in report.errors]
    waiting = [Job(file, listed[file], found.get(file.path)) for file in files.unseen(db, usable, restore)]
    report.skipped = len(usable) - len(waiting)

    def add(jobs: Sequence[Job]) -> None:
        if jobs:
            Adder(db, report, dicom_tags, restore, progress).add(jobs)

    # Supplied masks go first, since the segmenter that outlines the other images learns from them.
    add([job for job in waiting if job.mask])
    new_masks = _new_masks(db, found)
    remasked = np.array(sorted(new_masks), np.int64)
    _update(db, remasked, new_masks, report, progress)
    update_segmenter(db, remasked)
    added = report.added
    add([job for job in waiting if not job.mask])
    report.unmasked = report.added - added if masks else 0

    _tidy(db, report)
    _update(db, np.setdiff1d(incomplete_ids(db), remasked), {}, report, progress)
    if dicom_tags:
        report.tagged, causes = tag_stored(db, dicom_tags, progress)
        report.errors |= causes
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


def _tidy(db: Database, report: IngestReport) -> None:
    """Last of all, since content that left one path may have turned up under a later one."""
    if len(replaced := images.replaced_ids(db)):
        with db.write():
            images.delete_images(db, replaced)
    if moves := files.find_moves(db):
        with db.write():
            files.follow_moves(db, moves)
    report.replaced = len(replaced)
