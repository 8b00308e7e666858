"""Describing stored images again: those that lack a feature, and those that have a new mask."""

from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cbirdb.arrays import Ids
from cbirdb.describing import Describer, Description
from cbirdb.errors import ImageError
from cbirdb.ingest.saving import BATCH_IMAGES, in_batches, save_descriptions
from cbirdb.ingest.spreading import Spread, Work, on_cores, one_by_one
from cbirdb.progress import Progress, counted
from cbirdb.read.contents import stored_slide
from cbirdb.store import files, images, vectors
from cbirdb.store.database import Database
from cbirdb.store.fileless import fileless_ids
from cbirdb.store.masks import StoredMask, read_masks
from cbirdb.threads import batched


class _Job(NamedTuple):
    image: int
    item: images.Item
    features: list[str]
    mask: Path | StoredMask | None


_Outcome = tuple[_Job, Description | str]


def incomplete_ids(db: Database) -> Ids:
    """The images that lack a feature which their file could give. Metrics that use it cannot find them."""
    every, names = np.setdiff1d(images.all_ids(db), fileless_ids(db)), Describer.of(db).names
    return np.setdiff1d(every, vectors.complete_ids(db, names, every), assume_unique=True)


def backfill(
    db: Database, ids: Ids, new_masks: Mapping[int, Path], progress: Progress, spread: Spread = on_cores
) -> tuple[int, dict[str, str]]:
    """Returns how many images were brought up to date, and for each path that failed, the cause."""
    describer, updated = Describer.of(db), 0
    causes: dict[str, str] = {}
    work = Work(describer, partial(one_by_one, partial(_describe, describer)), _description_of, _failure_of)
    with closing(spread(work, batched(_jobs(db, describer, ids, new_masks), 1), 4)) as outcomes:
        for batch in in_batches(counted(outcomes, progress, "updating", len(ids))):
            done = {job.image: outcome for job, outcome in batch if isinstance(outcome, Description)}
            failed = dict(filter(None, map(_failure_of, batch)))
            updated, causes = updated + len(done), causes | failed
            with db.transaction():
                if done:
                    with db.write():
                        _replace(db, done)
                files.record_errors(db, failed, cleared={job.item.path for job, _ in batch} - causes.keys())
    return updated, causes


def _describe(describer: Describer, job: _Job) -> _Outcome:
    try:
        return job, describer.describe(describer.read_item(job.item), job.features, job.mask)
    except ImageError as error:
        return job, f"it cannot be described again: {error}"


def _description_of(outcome: _Outcome) -> Description | None:
    return outcome[1] if isinstance(outcome[1], Description) else None


def _failure_of(outcome: _Outcome) -> tuple[str, str] | None:
    job, result = outcome
    return (job.item.path, result) if isinstance(result, str) else None


def _jobs(db: Database, describer: Describer, ids: Ids, new_masks: Mapping[int, Path]) -> Iterator[_Job]:
    names = describer.names
    regional = np.isin(names, describer.regional)
    lacking = np.column_stack([~np.isin(ids, vectors.described_ids(db, name)) for name in names])
    for rows in batched(range(len(ids)), BATCH_IMAGES):
        some = ids[rows].tolist()
        stored = read_masks(db, some)
        for row, image, item in zip(rows, some, images.read_items(db, some), strict=True):
            if item.tile:  # hashed here, because an interruption would have to wait for a thread
                with suppress(ImageError):
                    stored_slide(Path(item.path), item.content_hash)
            mask = new_masks.get(image) or stored.get(image)
            outlined_anew = describer.has_lesions and not isinstance(mask, StoredMask)
            wanted = lacking[row] | np.logical_and(regional, outlined_anew)
            yield _Job(image, item, [names[column] for column in np.flatnonzero(wanted)], mask)


def _replace(db: Database, done: Mapping[int, Description]) -> None:
    for feature in vectors.stored_features(db).values():
        sources = feature.inputs or (feature.name,)
        if stale := [image for image, new in done.items() if not new.vectors.keys().isdisjoint(sources)]:
            images.delete_vectors(db, [feature.name], np.array(stale))
    save_descriptions(db, np.array(list(done), np.int64), list(done.values()))
