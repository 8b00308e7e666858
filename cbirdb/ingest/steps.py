"""The steps of an ingest. Each finds for itself what is left to do, and writes nothing if that is nothing."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from cbirdb.arrays import Ids
from cbirdb.errors import CbirError, ImageError
from cbirdb.ingest.adding import Adder
from cbirdb.ingest.backfill import backfill, incomplete_ids
from cbirdb.ingest.listing import Listing, list_files
from cbirdb.ingest.outlining import update_segmenter
from cbirdb.ingest.report import IngestReport
from cbirdb.ingest.spreading import Spread, on_cores
from cbirdb.ingest.tagging import tag_stored
from cbirdb.progress import Progress
from cbirdb.read.contents import read_file
from cbirdb.read.masks import MaskFinder
from cbirdb.store import files, images
from cbirdb.store.database import Database
from cbirdb.store.masks import mask_hashes_by_path

__all__ = ["IngestReport", "ingest_files", "list_files"]


def ingest_files(
    db: Database,
    listed: Listing,
    masks: Path | None,
    progress: Progress,
    dicom_tags: Sequence[str] = (),
    restore: bool = False,
    spread: Spread = on_cores,
) -> IngestReport:
    report = IngestReport()
    found = _find_masks(db, listed, masks, report) if db.setting("preset") == "skin" else {}
    usable = listed.split(list(report.errors))[1]
    masked, bare = Listing(files.unseen(db, usable.table, restore)).split(list(found))
    report.skipped = len(usable) - len(masked) - len(bare)

    def add(waiting: Listing) -> None:
        if waiting:
            Adder(db, report, dicom_tags, restore, progress, spread).add(waiting, found)

    # Supplied masks go first, since the segmenter that outlines the other images learns from them.
    add(masked)
    new_masks = _new_masks(db, found)
    remasked = np.array(sorted(new_masks), np.int64)
    _update(db, remasked, new_masks, report, progress, spread)
    update_segmenter(db, remasked)
    added = report.added
    add(bare)
    report.unmasked = report.added - added if masks else 0

    _tidy(db, report)
    _update(db, np.setdiff1d(incomplete_ids(db), remasked), {}, report, progress, spread)
    if dicom_tags:
        report.tagged, causes = tag_stored(db, dicom_tags, progress)
        report.errors |= causes
    report.doubtful = db.value("SELECT count(*) FROM cbir_masks WHERE doubtful")
    return report


def _find_masks(db: Database, listed: Listing, folder: Path | None, report: IngestReport) -> dict[str, Path]:
    finder, found = MaskFinder(folder, (path for _, path in listed)), {}
    for file, path in listed:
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
    db: Database,
    ids: Ids,
    masks: Mapping[int, Path],
    report: IngestReport,
    progress: Progress,
    spread: Spread,
) -> None:
    if len(ids):
        updated, causes = backfill(db, ids, masks, progress, spread)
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
