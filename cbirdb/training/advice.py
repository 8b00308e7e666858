"""Telling when a collection has changed enough to train again."""

from collections.abc import Iterator

import pyarrow as pa

from cbirdb.errors import CbirError
from cbirdb.metadata.merge import label_rows
from cbirdb.store.database import Database
from cbirdb.store.images import matching_ids
from cbirdb.store.metrics import DEFAULT, FORGOTTEN, Metrics, Training

ENOUGH = 0.1  # of the images that the training saw


def retraining_advice(db: Database) -> list[str]:
    """A sentence for each training that is out of date."""
    trainings, names = Metrics(db).trainings, {}
    for name, training in sorted(trainings.items(), key=lambda entry: entry[0] == DEFAULT):
        names[training.training_id] = name
    return [
        f"Since the metric {name} was trained, {' and '.join(changes)}: run `cbirdb train` again."
        for name in names.values()
        if (changes := list(_changes(db, trainings[name])))
    ]


def _changes(db: Database, training: Training) -> Iterator[str]:
    try:
        within = matching_ids(db, training.condition or "true")
    except CbirError:
        yield "its condition has stopped working"
        return
    labels = "FROM cbir_labels" if training.label is None else label_rows(db, training.label)
    with db.lend(pa.table({"cbir_id": within})) as chosen:
        [(seen, changed, classes)] = db.rows(
            f"WITH now AS (FROM ({labels}) l (cbir_id, label) SEMI JOIN {chosen} USING (cbir_id)), "
            "seen AS (SELECT cbir_id, label FROM cbir_trained_on WHERE training_id = ?) "
            "SELECT (SELECT count(DISTINCT cbir_id) FROM seen), "
            "(SELECT count(DISTINCT cbir_id) FROM "
            "((FROM now EXCEPT FROM seen) UNION ALL (FROM seen EXCEPT FROM now))), "
            "(SELECT list(DISTINCT label ORDER BY label) FROM now ANTI JOIN seen USING (label))",
            [training.training_id],
        )
    removed = db.setting(FORGOTTEN, {}).get(training.training_id, 0)
    seen, changed = seen + removed, changed + removed
    if changed >= ENOUGH * seen:
        yield f"{changed:,} images have come, gone or changed label (it saw {seen:,})"
    if classes:
        yield f"there are new classes ({', '.join(classes[:5])}{', …' * (len(classes) > 5)})"
