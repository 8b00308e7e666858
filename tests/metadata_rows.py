"""Images as bare rows, for the tests of metadata."""

import duckdb
import numpy as np
import pyarrow as pa

from cbirdb.metadata.attach import forget
from cbirdb.store.database import Database


def new_database(path=":memory:"):
    db = Database(duckdb.connect(path))
    db.prepare()
    return db


def add(db, *paths, frames=1):
    """Record images as ingest does. Their ids count up from 1."""
    first = db.next_id()
    items = [{"path": path, "content_hash": path, "frame": n} for path in paths for n in range(frames)]
    db.insert("cbir_items", pa.Table.from_pylist([{"cbir_id": i, **x} for i, x in enumerate(items, first)]))
    db.rows("INSERT INTO cbir_paths SELECT p, p, 0, 0 FROM unnest(?) t(p)", [list(paths)])
    db.rows("UPDATE cbir_state SET next_id = next_id + ?", [len(items)])


def remove(db, *ids):
    with db.write():
        forget(db, np.array(ids))
        db.rows("DELETE FROM cbir_items WHERE cbir_id IN ?", [list(ids)])
        db.rows("DELETE FROM cbir_paths WHERE content_hash NOT IN (SELECT content_hash FROM cbir_items)")


def table(**columns):
    return pa.table(columns)


def column(db, name):
    return [value for (value,) in db.rows(f"SELECT {name} FROM cbir_metadata ORDER BY cbir_id")]


def contents(db):
    return {name: db.rows(f"FROM {name} ORDER BY ALL") for name in db.tables() if name != "cbir_state"}
