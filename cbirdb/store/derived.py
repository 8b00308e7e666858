"""Derived features. They are stored like any others, so every metric takes one path through search."""

from collections.abc import Mapping

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.store import terms, vectors
from cbirdb.store.arrays import read_arrays, save_arrays
from cbirdb.store.database import Database
from cbirdb.store.vectors import StoredFeature
from cbirdb.threads import streamed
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
    missing = {}
    for feature in (feature for feature in vectors.stored_features(db).values() if feature.inputs):
        ready = vectors.complete_ids(db, feature.inputs, among)
        if len(
            ids := np.setdiff1d(ready, vectors.described_ids(db, feature.name, ready), assume_unique=True)
        ):
            missing[feature.name] = ids, read_transform(db, feature)
    # Mostly all lack the same images, and one reading of the inputs serves them all.
    while missing:
        ids = next(iter(missing.values()))[0]
        alike = {
            name: missing.pop(name)[1] for name in list(missing) if np.array_equal(missing[name][0], ids)
        }
        _derive_together(db, ids, alike)


def _derive_together(db: Database, ids: Ids, transforms: Mapping[str, Transform]) -> None:
    inputs = {name for transform in transforms.values() for name in transform.inputs}

    def apply(batch: tuple[Ids, dict[str, Array]]) -> tuple[Ids, dict[str, Array]]:
        return batch[0], {name: each.apply(batch[1].__getitem__) for name, each in transforms.items()}

    batches = (
        (some, {name: vectors.read_vectors(db, name, some) for name in inputs})
        for some in np.split(ids, range(BATCH, len(ids), BATCH))
    )
    for some, derived in streamed(apply, batches, 1):
        for name, rows in derived.items():
            vectors.add_vectors(db, name, some, rows)
