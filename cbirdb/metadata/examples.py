"""The labelled images, as learning takes them."""

from collections.abc import Collection
from functools import partial

import numpy as np
import pyarrow.compute as pc

from cbirdb.arrays import Ids
from cbirdb.errors import CbirError
from cbirdb.learning.examples import Examples
from cbirdb.metadata.merge import label_rows
from cbirdb.store import vectors
from cbirdb.store.database import Database

KEPT_NUMBERS = 80_000_000  # of all features together


def read_label_table(db: Database, label: str | None) -> tuple[Ids, Ids, tuple[str, ...]]:
    """A row for each label of each image: its cbir_id and its place among the classes, then the classes."""
    rows = db.arrow("FROM cbir_labels" if label is None else label_rows(db, label))
    classes = pc.unique(rows.column(1)).sort()
    places = pc.index_in(rows.column(1), classes).to_numpy()
    return rows.column(0).to_numpy(), places, tuple(classes.to_pylist())


def load_examples(
    db: Database, ids: Ids | None = None, label: str | None = None, without: Collection[str] = ()
) -> Examples:
    """Those of the images that have a label and every feature. Vectors are read on `db` when asked for."""
    images, places, classes = read_label_table(db, label)
    if not len(images):
        raise CbirError("no image has a label: attach a table with `cbirdb metadata DB FILE --label COL`.")
    features = {
        name: stored
        for name, stored in vectors.stored_features(db).items()
        if not stored.inputs and name not in without
    }
    chosen = np.intersect1d(images, vectors.complete_ids(db, list(features), ids))
    if not len(chosen):
        raise CbirError(
            "none of the chosen images has a label and every feature: "
            "widen the condition, or see `cbirdb info`."
        )
    kept = np.isin(images, chosen)
    labels = np.zeros((len(chosen), len(classes)), bool)
    labels[np.searchsorted(chosen, images[kept]), places[kept]] = True
    present = np.unique(places[kept])

    firsts = db.arrow("SELECT cbir_id, min(cbir_id) OVER (PARTITION BY cbir_case) FROM cbir_cases")
    cases = np.arange(db.next_id())
    cases[firsts.column(0).to_numpy()] = firsts.column(1).to_numpy()

    names = tuple(classes[place] for place in present)
    kinds = {name: stored.kind for name, stored in features.items()}
    read = partial(vectors.read_vectors, db)
    examples = Examples(chosen, labels[:, present], names, cases[chosen], kinds, read)
    small = len(chosen) * sum(stored.size for stored in features.values()) <= KEPT_NUMBERS
    return examples.in_memory() if small else examples
