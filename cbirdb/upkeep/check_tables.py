"""Checking that the tables are there, and that each row belongs to one image."""

from collections.abc import Iterator

import numpy as np

from cbirdb.sqltext import identifier
from cbirdb.store import derived, terms, vectors
from cbirdb.store.database import Database
from cbirdb.store.images import IDENTITY
from cbirdb.store.metrics import Metrics
from cbirdb.upkeep.faults import Fault, blank_database, written

_ONE_ROW_EACH = ("cbir_items", "cbir_cases", "cbir_thumbnails", "cbir_masks", "cbir_feature_", "cbir_term_")


def missing_tables(db: Database) -> Iterator[Fault]:
    present, blank = db.tables(), blank_database()
    with blank.con:
        lacking = sorted({*blank.tables()} - {*present})
    yield from (Fault(table, "the table is missing") for table in lacking)
    if lacking:
        return
    features = vectors.stored_features(db)
    for name, feature in features.items():
        if (table := vectors.feature_table(name)) not in present:
            remake = written(db, derived.empty_feature, db, feature) if feature.inputs else None
            yield Fault(table, "the table is missing", remake)
    for term in terms.stored_pivots(db):
        if (table := terms.term_table(term)) not in present:
            yield Fault(table, "the table is missing", written(db, terms.drop_term, db, term))
    for name, metric in Metrics(db).items():
        if unknown := metric.features() - features.keys():
            yield Fault(f"metric {name}", f"it needs the unknown feature {min(unknown)}")


def stray_rows(db: Database) -> Iterator[Fault]:
    features = vectors.stored_features(db).values()
    rebuilt = {*map(terms.term_table, terms.stored_pivots(db)), "cbir_cases"}
    rebuilt |= {vectors.feature_table(feature.name) for feature in features if feature.inputs}
    given = {vectors.feature_table(feature.name): feature.name for feature in features if not feature.inputs}
    for table in db.tables():
        if table.startswith((*_ONE_ROW_EACH, "cbir_labels", "cbir_annotations")):
            yield from _orphans(db, table, "cbir_id")
        if not table.startswith(_ONE_ROW_EACH):
            continue
        if db.value(f"SELECT count(*) > count(DISTINCT cbir_id) FROM {identifier(table)}"):
            yield from _doubles(db, table, table in rebuilt)
        elif table in given and (count := _count_not_finite(db, given[table])):
            yield Fault(table, f"{count:,} vectors are not finite")
    for table in "cbir_paths", "cbir_slides", "cbir_tags":
        yield from _orphans(db, table, "content_hash")
    image = f"({', '.join(IDENTITY)})"
    twice = f"SELECT count(DISTINCT cbir_id) - count(DISTINCT {image}) FROM cbir_items"
    if (count := db.value(twice)) > 0:
        yield Fault("cbir_items", f"{count:,} images are stored twice")
    if db.value("SELECT (SELECT max(cbir_id) FROM cbir_items) >= next_id FROM cbir_state"):
        advance = "UPDATE cbir_state SET next_id = (SELECT max(cbir_id) + 1 FROM cbir_items)"
        yield Fault("cbir_state", "next_id is in use", written(db, db.rows, advance))


def _surplus(db: Database, table: str, problem: str, condition: str) -> Iterator[Fault]:
    rows = f"FROM {identifier(table)} WHERE {condition}"
    if count := db.value(f"SELECT count(*) {rows}"):
        yield Fault(table, f"{count:,} rows {problem}", written(db, db.rows, f"DELETE {rows}"))


def _orphans(db: Database, table: str, key: str) -> Iterator[Fault]:
    return _surplus(db, table, "belong to no image", f"{key} NOT IN (SELECT {key} FROM cbir_items)")


def _doubles(db: Database, table: str, is_rebuilt: bool) -> Iterator[Fault]:
    name = identifier(table)
    doubled = f"cbir_id IN (SELECT cbir_id FROM {name} GROUP BY 1 HAVING count(*) > 1)"
    if is_rebuilt:
        yield from _surplus(db, table, "share a cbir_id", doubled)
        return
    firsts = f"SELECT min(rowid) FROM {name} WHERE {doubled} GROUP BY {name}"
    yield from _surplus(db, table, "are exact doubles", f"{doubled} AND rowid NOT IN ({firsts})")
    distinct = f"SELECT DISTINCT * FROM {name} WHERE {doubled}"
    if count := db.value(f"SELECT count(*) - count(DISTINCT cbir_id) FROM ({distinct})"):
        yield Fault(table, f"{count:,} rows contradict another of the same cbir_id")


def _count_not_finite(db: Database, feature: str) -> int:
    batches = vectors.vector_batches(db, feature, vectors.described_ids(db, feature))
    return sum(int(np.count_nonzero(~np.isfinite(rows).all(axis=1))) for _, rows in batches)
