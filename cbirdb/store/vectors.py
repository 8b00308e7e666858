"""The feature tables: one for each feature, with a row for each image."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from cbirdb.arrays import Array, Ids
from cbirdb.sqltext import identifier
from cbirdb.store.database import Database
from cbirdb.store.matrices import BATCH, as_column, read_batches, read_ids


@dataclass(frozen=True)
class StoredFeature:
    name: str
    kind: str
    size: int
    fingerprint: str
    settings: Mapping[str, Any]

    @property
    def inputs(self) -> tuple[str, ...]:
        """The features that it is derived from. None, if it is taken from the picture."""
        return tuple(self.settings.get("inputs", ()))

    @property
    def encoded(self) -> bool:
        return "encoder" in self.settings

    @property
    def imported(self) -> bool:
        """Whether the user brought the vectors, so that none can be made for a picture."""
        return "imported" in self.settings


def feature_table(name: str) -> str:
    return f"cbir_feature_{name}"


def stored_features(db: Database) -> dict[str, StoredFeature]:
    rows = db.rows("SELECT name, kind, size, fingerprint, settings FROM cbir_features")
    return {row[0]: StoredFeature(*row[:4], json.loads(row[4])) for row in rows}  # type: ignore[call-arg]


def create_feature(db: Database, feature: StoredFeature) -> None:
    # The stamp names the write that made the row. The cache holds stamps to tell which rows it has.
    db.rows(
        f"CREATE TABLE {identifier(feature_table(feature.name))} "
        f"(cbir_id BIGINT NOT NULL, vector FLOAT[{feature.size}] NOT NULL, stamp BIGINT NOT NULL)"
    )
    row = [feature.name, feature.kind, feature.size, feature.fingerprint, json.dumps(dict(feature.settings))]
    db.rows("INSERT INTO cbir_features VALUES (?, ?, ?, ?, ?)", row)


def change_settings(db: Database, name: str, settings: Mapping[str, Any]) -> None:
    db.rows("UPDATE cbir_features SET settings = ? WHERE name = ?", [json.dumps(dict(settings)), name])


def drop_vectors(db: Database, name: str) -> None:
    db.rows(f"DROP TABLE {identifier(feature_table(name))}")
    db.rows("DELETE FROM cbir_features WHERE name = ?", [name])


def add_vectors(db: Database, name: str, ids: Ids, vectors: Array) -> None:
    columns = {"cbir_id": ids, "vector": as_column(vectors), "stamp": np.full(len(ids), db.version())}
    db.insert(feature_table(name), pa.table(columns))


def described_ids(db: Database, name: str, among: Ids | None = None) -> Ids:
    sql = f"SELECT cbir_id FROM {identifier(feature_table(name))}"
    if among is None:
        return read_ids(db, sql)
    if not len(among):
        return among
    # The range lets DuckDB pass over whole row groups.
    found = read_ids(db, f"{sql} WHERE cbir_id BETWEEN ? AND ?", (int(among.min()), int(among.max())))
    return among[np.isin(among, found, kind="table")]


def complete_ids(db: Database, names: Sequence[str], among: Ids | None = None) -> Ids:
    """The images that have all these features."""
    ids = described_ids(db, names[0]) if among is None else among
    for name in names:
        ids = described_ids(db, name, ids)
    return ids


def batch_rows(size: int) -> int:
    """How many vectors of this size to handle at once."""
    return min(BATCH, BATCH * 512 // size + 1)


def vector_batches(db: Database, name: str, ids: Ids) -> Iterator[tuple[Ids, Array]]:
    size = db.value("SELECT size FROM cbir_features WHERE name = ?", [name])
    return read_batches(db, feature_table(name), "vector", ids, batch_rows(size))


def read_vectors(db: Database, name: str, ids: Ids) -> Array:
    """A row for each of these ids, in their order."""
    distinct, places = np.unique(ids, return_inverse=True)
    return np.concatenate([vectors for _, vectors in vector_batches(db, name, distinct)])[places]


def read_stamps(db: Database, name: str) -> Ids:
    """The stamp at each cbir_id, and 0 where there is no row."""
    rows = db.con.execute(f"SELECT cbir_id, stamp FROM {identifier(feature_table(name))}").fetchnumpy()
    stamps = np.zeros(db.next_id(), np.int64)
    stamps[rows["cbir_id"]] = rows["stamp"]
    return stamps
