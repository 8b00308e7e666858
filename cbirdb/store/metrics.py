"""The named metrics of a collection."""

import json
import re
from dataclasses import asdict

from cbirdb.distances import distance_for
from cbirdb.errors import CbirError
from cbirdb.metric import Metric
from cbirdb.store.database import Database
from cbirdb.store.vectors import stored_features

DEFAULT, UNTRAINED = "default", "histograms"


class Metrics(dict[str, Metric]):
    """Every metric by name. `default` is another name for one of them, unless the user has defined it."""

    def __init__(self, db: Database) -> None:
        rows = db.rows("SELECT name, definition FROM cbir_metrics ORDER BY name")
        super().__init__((name, Metric.from_plain(json.loads(text))) for name, text in rows)
        self.default: str = DEFAULT if DEFAULT in self else db.setting("default_metric", UNTRAINED)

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
    for term in metric.terms:
        if term.feature not in features:
            known = f"use {', '.join(features)}" if features else "ingest images first"
            raise CbirError(f"the collection has no feature '{term.feature}': {known}.")
        distance_for(term.distance, features[term.feature].kind)
    db.rows("DELETE FROM cbir_metrics WHERE name = ?", [name])
    db.rows("INSERT INTO cbir_metrics VALUES (?, ?)", [name, json.dumps(asdict(metric))])
