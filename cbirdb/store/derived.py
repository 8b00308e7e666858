"""Derived features. They are stored like any others, so every metric takes one path through search."""

from functools import partial

import numpy as np

from cbirdb.arrays import Ids
from cbirdb.store import terms, vectors
from cbirdb.store.arrays import read_arrays, save_arrays
from cbirdb.store.database import Database
from cbirdb.store.vectors import StoredFeature
from cbirdb.transform import Transform

BATCH = 1024  # images; the inputs can be wide


def read_transform(db: Database, feature: StoredFeature) -> Transform:
    arrays = read_arrays(db, vectors.feature_table(feature.name))
    return Transform(feature.settings["method"], feature.inputs, arrays, feature.size)


def create_derived(db: Database, name: str, transform: Transform) -> None:
    settings = {"method": transform.method, "inputs": transform.inputs}
    vectors.create_feature(db, StoredFeature(name, "vector", transform.size, "", settings))
    save_arrays(db, vectors.feature_table(name), transform.arrays)


def empty_feature(db: Database, feature: StoredFeature) -> None:
    """Make its lost table anew, for `derive` to fill."""
    db.rows("DELETE FROM cbir_features WHERE name = ?", [feature.name])
    vectors.create_feature(db, feature)


def drop_feature(db: Database, name: str) -> None:
    for term in terms.stored_pivots(db):
        if term[0] == name:
            terms.drop_term(db, term)
    save_arrays(db, vectors.feature_table(name), {})
    vectors.drop_vectors(db, name)


def derive(db: Database, among: Ids | None = None) -> None:
    """Add the derived vectors that are missing, for the images that have their inputs."""
    for feature in vectors.stored_features(db).values():
        if not feature.inputs:
            continue
        ready = vectors.complete_ids(db, feature.inputs, among)
        missing = np.setdiff1d(ready, vectors.described_ids(db, feature.name, ready), assume_unique=True)
        if len(missing):
            transform = read_transform(db, feature)
            for ids in np.split(missing, range(BATCH, len(missing), BATCH)):
                rows = transform.apply(partial(vectors.read_vectors, db, ids=ids))
                vectors.add_vectors(db, feature.name, ids, rows)
