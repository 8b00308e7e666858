"""Storing the user's own vectors as a feature, a batch at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.errors import CbirError
from cbirdb.imported.formats import Options, open_vectors, vector_files
from cbirdb.imported.matching import NOBODY, keyed_ids, tile_ids
from cbirdb.imported.vector_file import Tiles, VectorFile
from cbirdb.ingest.presets import check_free, define_cosine
from cbirdb.metadata.attach import MetadataReport, relink
from cbirdb.progress import Progress, counted
from cbirdb.store import fileless, images, vectors
from cbirdb.store.database import Database
from cbirdb.store.derived import derive
from cbirdb.store.metrics import Metrics, check_name


@dataclass
class ImportReport:
    name: str
    added: int = 0
    replaced: int = 0
    skipped: int = 0  # already there
    unmatched: int = 0  # they name no stored image
    guessed: int = 0  # slides whose tile size comes from the tiles' spacing
    lacking: int = 0  # images in the whole collection that have no such vector
    metadata: MetadataReport | None = None

    def __str__(self) -> str:
        lines = [
            f"Added {self.added:,} vectors as {self.name}, replaced {self.replaced:,}, "
            f"skipped {self.skipped:,} already there."
        ]
        if self.unmatched:
            lines.append(f"Left out {self.unmatched:,} vectors that name no stored image.")
        if self.lacking:
            lines.append(f"{self.lacking:,} images have none, so the metric {self.name} cannot find them.")
        if self.guessed:
            lines.append(f"{self.guessed:,} slides record no tile size, so it is the tiles' spacing.")
        return "\n".join([*lines, str(self.metadata)] if self.metadata else lines)


def import_vectors(
    db: Database, paths: Sequence[Path], name: str, options: Options, progress: Progress
) -> ImportReport:
    check_name(name)
    stored = vectors.stored_features(db).get(name)
    if not (stored and stored.imported):
        check_free(db, name, "give --name another name")
    files, report = vector_files(paths, options), ImportReport(name)
    before = db.version()
    try:
        for path in counted(files, progress, "importing", len(files)):
            with open_vectors(path, options) as file:
                _import_file(db, file, options.key, report)
    finally:  # the files before a faulty one stay, and are searchable
        if db.version() != before:
            with db.write():
                derive(db)
                report.metadata = relink(db)
                fileless.slides_as_cases(db)
    if name not in vectors.stored_features(db):
        raise CbirError(f"there are no vectors in {', '.join(map(str, paths)) or 'an empty list of files'}.")
    report.lacking = images.count_images(db) - len(vectors.described_ids(db, name))
    return report


def _import_file(db: Database, file: VectorFile, key: str | None, report: ImportReport) -> None:
    """Read twice: to refuse it before any write, then to store it. A transaction would hold it all."""
    if not (sizes := {batch.shape[1] for _, batch in file.checked_batches()}):
        return
    with db.write():
        _prepare_feature(db, report.name, file.path, sizes.pop())
        if isinstance(file.subjects, Tiles):
            ids = tile_ids(db, file.subjects)
            report.guessed += file.subjects.side_is_guessed
        else:
            ids = keyed_ids(db, file.path, file.subjects, key)
    # Copies of a file are one image, which takes the first of their vectors.
    wanted = np.zeros(len(ids), bool)
    wanted[np.unique(ids, return_index=True)[1]] = True
    wanted &= ids != NOBODY
    report.unmatched += int(np.sum(ids == NOBODY))
    report.skipped += int(np.sum(~wanted & (ids != NOBODY)))
    known = np.isin(ids, vectors.described_ids(db, report.name, among=ids))
    for rows, batch in file.checked_batches():
        kept = wanted[rows]
        with db.write():
            _save(db, ids[rows][kept], batch[kept], known[rows][kept], report)


def _prepare_feature(db: Database, name: str, path: Path, size: int) -> None:
    if (stored := vectors.stored_features(db).get(name)) is None:
        vectors.create_feature(db, vectors.StoredFeature(name, "vector", size, "", {"imported": True}))
        define_cosine(db, name)
        metrics = Metrics(db)
        if metrics.default not in metrics:
            db.remember("default_metric", name)
    elif stored.size != size:
        raise CbirError(
            f"the vectors in {path} have {size:,} numbers, and those of '{name}' have {stored.size:,}: "
            "import another model's vectors under another --name."
        )


def _save(db: Database, ids: Ids, batch: Array, known: Array, report: ImportReport) -> None:
    same = known.copy()
    if known.any():
        same[known] = (vectors.read_vectors(db, report.name, ids[known]) == batch[known]).all(axis=1)
    if len(stale := ids[known & ~same]):
        derived = [each.name for each in vectors.stored_features(db).values() if report.name in each.inputs]
        images.delete_vectors(db, [report.name, *derived], stale)
    if not same.all():
        vectors.add_vectors(db, report.name, ids[~same], batch[~same])
    report.added += int(np.sum(~known))
    report.replaced += len(stale)
    report.skipped += int(np.sum(same))
