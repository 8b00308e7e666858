"""Erasing images from a collection: their rows, what was learned from them alone, and their bytes."""

from collections.abc import Sequence
from dataclasses import dataclass

import duckdb
import numpy as np
import pyarrow as pa

from cbirdb.arrays import Ids
from cbirdb.errors import CbirError, explain
from cbirdb.ingest.outlining import update_segmenter
from cbirdb.metadata.attach import forget, is_matched, relink
from cbirdb.progress import Progress
from cbirdb.store import images
from cbirdb.store.cache import Cache
from cbirdb.store.database import Database
from cbirdb.store.erasing import rewrite
from cbirdb.store.fileless import FILELESS
from cbirdb.store.metrics import DEFAULT, Metrics, forget_examples
from cbirdb.store.vectors import stored_features

PENDING = "erasure_pending"  # the setting; it lists the metrics to fit again, each with its training_id


@dataclass(frozen=True)
class RemovalReport:
    images: pa.Table  # cbir_id, path
    dry_run: bool
    trained: Sequence[str] = ()  # the metrics whose training saw some of them
    refitted: Sequence[str] = ()  # those of the metrics that held a row for each image
    pending: bool = False
    partial: bool = False  # a dry run cannot match the metadata to images that lack it

    def __str__(self) -> str:
        lines = [f"{'Would remove' if self.dry_run else 'Removed'} {len(self.images):,} images."]
        if self.partial:
            lines.append("There may be more, as an ingest was cut short: run `cbirdb check`, and list again.")
        if self.trained:
            lines.append(f"These metrics were trained on some of them: {', '.join(self.trained)}.")
        if self.refitted and not self.dry_run:
            lines.append(
                f"Erasure fits again without them, or drops if no label is left: {', '.join(self.refitted)}."
            )
        if len(self.trained) > len(self.refitted) and not self.dry_run:
            kept = ", ".join(name for name in self.trained if name not in self.refitted)
            lines.append(
                f"They still count in the weights and averages of {kept}, until you run `cbirdb train`."
            )
        if self.pending:
            lines.append("Their bytes are still in the file: commit, then run `check` to erase them.")
        return "\n".join(lines)


def remove_images(db: Database, where: str, dry_run: bool, progress: Progress) -> RemovalReport:
    if not dry_run:
        relink(db)  # after an ingest that was cut short, the condition would not see the new images' rows
    ids = images.matching_ids(db, where)
    metrics = Metrics(db)
    with db.lend(pa.table({"cbir_id": ids})) as chosen:
        listed = db.arrow(
            f"SELECT cbir_id, path FROM cbir_items SEMI JOIN {chosen} USING (cbir_id) ORDER BY 1"
        )
        saw = db.rows(f"SELECT DISTINCT training_id FROM cbir_trained_on SEMI JOIN {chosen} USING (cbir_id)")
    trainings = {name: training.training_id for name, training in sorted(metrics.trainings.items())}
    trained = [name for name, training in trainings.items() if (training,) in saw and name != DEFAULT]
    # A kernel classifier keeps a projection of every example. Deleting that row would not do: the other
    # rows' coefficients give it away.
    kernels = {f.name for f in stored_features(db).values() if f.settings.get("method") == "class_scores"}
    refitted = {name: trainings[name] for name in trained if metrics[name].features() & kernels}
    if dry_run:
        return RemovalReport(listed, dry_run, trained, list(refitted), partial=not is_matched(db))
    if len(ids):
        with db.write():
            _delete(db, ids)
            db.remember(PENDING, db.setting(PENDING, {}) | refitted)
    finish_removal(db, progress)
    return RemovalReport(listed, dry_run, trained, list(refitted), is_pending(db))


def _delete(db: Database, ids: Ids) -> None:
    with db.lend(pa.table({"cbir_id": ids})) as gone:
        whole = f"SELECT content_hash FROM cbir_items GROUP BY 1 HAVING bool_and(cbir_id IN (FROM {gone}))"
        db.rows(
            f"DELETE FROM cbir_errors WHERE path IN "
            f"(SELECT path FROM cbir_paths WHERE content_hash IN ({whole}))"
        )
        # An imported slide has its name where others have a hash, and the name must go.
        db.rows(
            f"INSERT INTO cbir_removed SELECT content_hash FROM cbir_items SEMI JOIN {gone} USING (cbir_id) "
            "WHERE NOT starts_with(content_hash, ?) EXCEPT FROM cbir_removed",
            [FILELESS],
        )
    forget(db, ids)
    forget_examples(db, ids)
    images.delete_images(db, ids)
    relink(db)


def is_pending(db: Database) -> bool:
    return db.setting(PENDING) is not None


def finish_removal(db: Database, progress: Progress) -> None:
    """Complete a pending erasure, unless the caller's transaction is open. Each step can be done twice."""
    if not is_pending(db) or db.in_transaction():
        return
    for name, training_id in db.setting(PENDING).items():
        from cbirdb.training.refitting import refit  # slow to import

        refit(db, name, training_id, progress)
    update_segmenter(db, np.empty(0, np.int64))
    progress("erasing", 0, 1)
    try:
        Cache(db).erase()
        rewrite(db)
    except (CbirError, duckdb.Error, OSError) as error:
        if isinstance(error, duckdb.InterruptException):
            raise
        raise CbirError(
            f"removed images' bytes are still in {db.path}, because {explain(error).rstrip('.')}: "
            "put that right, then run `cbirdb check`."
        ) from error
    with db.write():
        db.rows("DELETE FROM cbir_settings WHERE name = ?", [PENDING])
    progress("erasing", 1, 1)
