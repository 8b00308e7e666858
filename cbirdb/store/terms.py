"""The LAESA tables: each term's pivots, and every image's distances to them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from cbirdb.arrays import Array, Ids
from cbirdb.sqltext import identifier
from cbirdb.store.database import Database
from cbirdb.store.matrices import as_column, read_batches, read_ids

TermKey = tuple[str, str]  # feature, distance


@dataclass(frozen=True)
class Pivots:
    ids: Ids
    chosen_from: int


def term_table(term: TermKey) -> str:
    return "cbir_term_{}_{}".format(*term)


def stored_pivots(db: Database) -> dict[TermKey, Pivots]:
    rows = db.rows("SELECT feature, distance, pivot_ids, chosen_from FROM cbir_pivots")
    return {(feature, distance): Pivots(np.array(ids), count) for feature, distance, ids, count in rows}


def drop_term(db: Database, term: TermKey) -> None:
    db.rows(f"DROP TABLE IF EXISTS {identifier(term_table(term))}")
    db.rows("DELETE FROM cbir_pivots WHERE feature = ? AND distance = ?", term)


def create_term(db: Database, term: TermKey, pivots: Pivots) -> None:
    drop_term(db, term)
    db.rows(
        f"CREATE TABLE {identifier(term_table(term))} "
        f"(cbir_id BIGINT NOT NULL, distances FLOAT[{len(pivots.ids)}] NOT NULL)"
    )
    db.rows("INSERT INTO cbir_pivots VALUES (?, ?, ?, ?)", [*term, pivots.ids.tolist(), pivots.chosen_from])


def add_distances(db: Database, term: TermKey, ids: Ids, distances: Array) -> None:
    db.insert(term_table(term), pa.table({"cbir_id": ids, "distances": as_column(distances)}))


def measured_ids(db: Database, term: TermKey) -> Ids:
    return read_ids(db, f"SELECT cbir_id FROM {identifier(term_table(term))}")


def distance_batches(db: Database, term: TermKey, ids: Ids) -> Iterator[Array]:
    return (distances for _, distances in read_batches(db, term_table(term), "distances", ids))
