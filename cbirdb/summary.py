"""What a collection holds, for `info` and `metric`."""

import pyarrow as pa

from cbirdb.ingest.backfill import incomplete_ids
from cbirdb.metadata.merge import CASE_SETTING, LABEL_SETTING
from cbirdb.store.database import Database
from cbirdb.store.images import count_images
from cbirdb.store.metrics import Metrics
from cbirdb.store.vectors import stored_features


def list_metrics(db: Database) -> pa.Table:
    metrics = Metrics(db)
    trainings = {name: training.training_id for name, training in metrics.trainings.items()}
    return pa.table(
        {
            "name": pa.array(metrics, pa.string()),
            "default": pa.array((name == metrics.default for name in metrics), pa.bool_()),
            "training": pa.array((trainings.get(name) for name in metrics), pa.string()),
            "terms": pa.array((" ".join(map(str, metric.terms)) for metric in metrics.values()), pa.string()),
        }
    )


def telling_columns(db: Database) -> list[str]:
    return list(filter(None, map(db.setting, (LABEL_SETTING, CASE_SETTING))))


def describe_collection(db: Database) -> dict[str, object]:
    metrics = Metrics(db)
    return {
        "images": count_images(db),
        "labelled": db.value("SELECT count(DISTINCT cbir_id) FROM cbir_labels"),
        "labels": db.value("SELECT count(DISTINCT label) FROM cbir_labels"),
        "cases": db.value("SELECT count(DISTINCT cbir_case) FROM cbir_cases"),
        "errors": db.count("cbir_errors"),
        "incomplete": len(incomplete_ids(db)),
        "label_column": db.setting(LABEL_SETTING),
        "case_column": db.setting(CASE_SETTING),
        "preset": db.setting("preset"),
        "working_side": db.setting("working_side"),
        "features": list(stored_features(db)),
        "metrics": list(metrics),
        "default_metric": metrics.default,
        "format_version": db.value("SELECT format_version FROM cbir_state"),
    }
