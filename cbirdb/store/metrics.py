"""The named metrics of a collection."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from cbirdb.arrays import Ids
from cbirdb.distances import distance_for
from cbirdb.errors import CbirError
from cbirdb.learning.calibration import Calibration
from cbirdb.learning.examples import Examples
from cbirdb.learning.recipes import Recipe
from cbirdb.metric import Metric
from cbirdb.store.database import Database
from cbirdb.store.derived import drop_feature
from cbirdb.store.matrices import delete_rows
from cbirdb.store.vectors import stored_features

DEFAULT, UNTRAINED = "default", "histograms"
FORGOTTEN = "forgotten_examples"  # the setting: for each training_id, how many of its images were removed


@dataclass(frozen=True)
class Training:
    training_id: str
    recipe: Recipe
    label: str | None  # the column, unless it was the collection's own labels
    condition: str | None
    notes: Mapping[str, Any]


class Metrics(dict[str, Metric]):
    """Every metric by name. `default` is another name for one of them, unless the user has defined it."""

    def __init__(self, db: Database) -> None:
        rows = db.rows("SELECT name, definition FROM cbir_metrics ORDER BY name")
        super().__init__((name, Metric.from_plain(json.loads(text))) for name, text in rows)
        self.default: str = DEFAULT if DEFAULT in self else db.setting("default_metric", UNTRAINED)
        self.trainings = {
            name: Training(training_id, Recipe(**json.loads(recipe)), label, condition, json.loads(notes))
            for name, training_id, recipe, label, condition, notes in db.rows("FROM cbir_trainings")
        }

    def resolve(self, name: str | None) -> str:
        """The stored name that `name` stands for."""
        if name is None or name == DEFAULT:
            return self.default
        if name not in self:
            raise CbirError(f"there is no metric '{name}': use {', '.join(sorted({DEFAULT, *self}))}.")
        return name


def check_name(name: str) -> None:
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise CbirError(f"'{name}' cannot be a name: use lower-case letters, digits and _, a letter first.")


def save_metric(db: Database, name: str, metric: Metric) -> None:
    check_name(name)
    features = stored_features(db)
    for term in (term for node in metric.nodes() for term in node.terms):
        if term.feature not in features:
            known = f"use {', '.join(features)}" if features else "ingest images first"
            raise CbirError(f"the collection has no feature '{term.feature}': {known}.")
        distance_for(term.distance, features[term.feature].kind)
    stored = Metrics(db)
    learned = name in stored.trainings or any(features[used].inputs for used in metric.features())
    if stored.get(name) == metric and not learned:
        return
    _delete_metric(db, name)
    db.rows("INSERT INTO cbir_metrics VALUES (?, ?)", [name, json.dumps(asdict(metric))])


def _delete_metric(db: Database, name: str) -> None:
    db.rows("DELETE FROM cbir_metrics WHERE name = ?", [name])
    db.rows("DELETE FROM cbir_trainings WHERE metric = ?", [name])
    db.rows("DELETE FROM cbir_neighbors WHERE metric = ?", [name])
    db.remember(
        "calibrations", {own: kept for own, kept in db.setting("calibrations", {}).items() if own != name}
    )


def drop_metric(db: Database, name: str) -> None:
    """With the metrics that were defined on its derived features."""
    stored, features = Metrics(db), stored_features(db)
    own = {feature for feature in stored[name].features() if features[feature].inputs}
    dropped = {name} | {other for other, metric in stored.items() if metric.features() & own}
    for each in dropped:
        _delete_metric(db, each)
    if stored.default in dropped:
        _delete_metric(db, DEFAULT)
        db.remember("default_metric", min(stored.keys() - dropped, key=UNTRAINED.__ne__, default=UNTRAINED))
    drop_unused(db)


def forget_examples(db: Database, ids: Ids) -> None:
    """Keep only their number, by which to advise training again."""
    forgotten = db.setting(FORGOTTEN, {})
    for training_id, count in db.rows(
        "SELECT training_id, count(DISTINCT cbir_id) FROM cbir_trained_on "
        "WHERE cbir_id IN (SELECT unnest(?::BIGINT[])) GROUP BY 1 ORDER BY 1",
        [ids.tolist()],
    ):
        forgotten[training_id] = forgotten.get(training_id, 0) + count
    db.remember(FORGOTTEN, forgotten)
    delete_rows(db, ["cbir_trained_on"], ids)


def save_training(db: Database, name: str, training: Training, examples: Examples) -> None:
    recipe, notes = json.dumps(asdict(training.recipe)), json.dumps(training.notes)
    row = [name, training.training_id, recipe, training.label, training.condition, notes]
    db.rows("DELETE FROM cbir_trainings WHERE metric = ?", [name])
    db.rows("INSERT INTO cbir_trainings VALUES (?, ?, ?, ?, ?, ?)", row)
    if db.value("SELECT count(*) FROM cbir_trained_on WHERE training_id = ?", [training.training_id]):
        return  # the id is a fingerprint of the examples
    rows, classes = np.nonzero(examples.labels)
    seen = {"cbir_id": examples.ids[rows], "label": pa.array(examples.classes).take(classes)}
    db.insert(
        "cbir_trained_on", pa.table({"training_id": pa.repeat(training.training_id, len(rows)), **seen})
    )


def save_calibration(db: Database, name: str, label: str | None, calibration: Calibration) -> None:
    db.remember("calibrations", db.setting("calibrations", {}) | {name: [label, asdict(calibration)]})


def read_calibrations(db: Database) -> dict[str, tuple[str | None, Calibration]]:
    """For each metric that has one, the label column and the calibration."""
    stored = db.setting("calibrations", {})
    return {name: (label, Calibration.from_plain(plain)) for name, (label, plain) in stored.items()}


def drop_unused(db: Database) -> None:
    """Drop the derived features and the records of training that no metric needs any more."""
    used = {feature for metric in Metrics(db).values() for feature in metric.features()}
    for feature in stored_features(db).values():
        if feature.inputs and feature.name not in used:
            drop_feature(db, feature.name)
    db.rows("DELETE FROM cbir_trained_on WHERE training_id NOT IN (SELECT training_id FROM cbir_trainings)")
