"""Adding files to a collection: on all cores, in bounded memory, and a batch at a time."""

import hashlib
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from cbirdb.errors import CbirError, ImageError
from cbirdb.features.catalog import FEATURES, HISTOGRAMS, PRESETS, describe, matching_feature
from cbirdb.features.feature import Feature
from cbirdb.metadata.attach import MetadataReport
from cbirdb.metric import Metric, Term
from cbirdb.progress import Progress
from cbirdb.read.photos import read_picture
from cbirdb.read.scale import WORKING_SIDE
from cbirdb.read.thumbnails import thumbnail
from cbirdb.read.walk import image_files
from cbirdb.store import files, images, vectors
from cbirdb.store.database import Database
from cbirdb.store.files import File
from cbirdb.store.images import NewImage
from cbirdb.store.metrics import UNTRAINED, Metrics, save_metric
from cbirdb.threads import batched, streamed

# A batch is committed when it is this long or this old, which bounds memory and what a crash can cost.
BATCH_FILES, BATCH_SECONDS = 2048, 10
SHOWN_ERRORS = 5


@dataclass
class IngestReport:
    added: int = 0
    skipped: int = 0  # already there, under this path or another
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
        if self.replaced:
            lines.append(f"Dropped {self.replaced:,} images whose files have changed.")
        return "\n".join([*lines, str(self.metadata)] if self.metadata else lines)


@dataclass(frozen=True)
class _Outcome:
    file: File
    content_hash: str = ""
    image: NewImage | None = None
    cause: str | None = None


def list_files(paths: Sequence[Path]) -> dict[File, Path]:
    """Each file as the tables name it, and where to read it. Bytes that are not UTF-8 are named as \\xNN."""
    listed = {}
    for path in image_files([path.expanduser().resolve() for path in paths]):
        status = path.stat()
        name = os.fsencode(path).decode(errors="backslashreplace")
        listed[File(name, status.st_size, status.st_mtime_ns)] = path
    if not listed:
        raise CbirError(f"there are no image files in {', '.join(map(str, paths))}.")
    return listed


def ingest_files(
    db: Database, listed: Mapping[File, Path], preset: str | None, progress: Progress
) -> IngestReport:
    features = _set_up(db, preset)
    side, waiting = db.setting("working_side"), files.unseen(db, list(listed))
    known = files.known_contents(db) if waiting else set()
    report = IngestReport(skipped=len(listed) - len(waiting))

    def examine(file: File) -> _Outcome:
        try:
            content = listed[file].read_bytes()
            content_hash = hashlib.sha256(content).hexdigest()
            if content_hash in known:
                return _Outcome(file, content_hash)
            picture = read_picture(content, side)
            image = NewImage(file.path, content_hash, describe(picture, features), thumbnail(picture))
            return _Outcome(file, content_hash, image)
        except ImageError as error:
            return _Outcome(file, cause=str(error))
        except OSError as error:
            return _Outcome(file, cause=f"the file cannot be read: {error.strerror}")

    batch, due = [], time.monotonic() + BATCH_SECONDS
    examined = streamed(lambda some: list(map(examine, some)), batched(waiting, 8), ahead=32)
    for done, outcome in enumerate(chain.from_iterable(examined), 1):
        batch.append(outcome)
        if len(batch) >= BATCH_FILES or time.monotonic() > due or done == len(waiting):
            _commit(db, batch, known, report)
            batch, due = [], time.monotonic() + BATCH_SECONDS
        progress("describing", done, len(waiting))
    _tidy(db, report)
    return report


def _set_up(db: Database, preset: str | None) -> list[Feature]:
    """Create what the preset needs and the collection lacks. Returns the features to take."""
    preset = preset or db.setting("preset", "tissue")
    if preset not in PRESETS:
        raise CbirError(f"there is no preset '{preset}': use {' or '.join(PRESETS)}.")
    features, stored = [FEATURES[name] for name in PRESETS[preset]], vectors.stored_features(db)
    for old in stored.values():
        matching_feature(old.name, old.fingerprint)
    if missing := [feature for feature in features if feature.name not in stored]:
        if images.count_images(db):
            raise CbirError(
                f"the collection's images lack the feature '{missing[0].name}' of the preset '{preset}': "
                "ingest into a new database."
            )
        with db.write():
            db.remember("preset", preset)
            db.remember("working_side", db.setting("working_side", WORKING_SIDE))
            for new in missing:
                vectors.create_feature(
                    db, vectors.StoredFeature(new.name, new.kind, new.size, new.fingerprint, new.settings)
                )
            if UNTRAINED not in Metrics(db):
                save_metric(db, UNTRAINED, Metric(tuple(Term(name, "jensen_shannon") for name in HISTOGRAMS)))
    return features


def _commit(db: Database, batch: Sequence[_Outcome], known: set[str], report: IngestReport) -> None:
    read = {outcome.file: outcome.content_hash for outcome in batch if outcome.cause is None}
    causes = {outcome.file.path: outcome.cause for outcome in batch if outcome.cause is not None}
    new = []
    for outcome in batch:
        if outcome.image and outcome.content_hash not in known:
            known.add(outcome.content_hash)
            new.append(outcome.image)
    with db.write():
        if new:
            images.add_images(db, new)
        if read:
            files.record_files(db, read)
        if causes:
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
