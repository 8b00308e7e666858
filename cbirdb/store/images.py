"""The images of a collection: adding them, picking them out with SQL, and deleting them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import duckdb
import numpy as np
import pyarrow as pa

from cbirdb.arrays import Ids, Vector
from cbirdb.errors import CbirError, explain
from cbirdb.sqltext import identifier
from cbirdb.store import terms, vectors
from cbirdb.store.database import Database
from cbirdb.store.matrices import read_ids


@dataclass(frozen=True)
class NewImage:
    path: str
    content_hash: str
    vectors: Mapping[str, Vector]
    thumbnail: bytes


def count_images(db: Database) -> int:
    return int(db.value("SELECT count(*) FROM cbir_items"))


def add_images(db: Database, images: Sequence[NewImage]) -> None:
    first = db.value("SELECT next_id FROM cbir_state")
    db.rows("UPDATE cbir_state SET next_id = ?", [first + len(images)])
    ids = np.arange(first, first + len(images))
    hashes, paths = [image.content_hash for image in images], [image.path for image in images]
    db.insert("cbir_items", pa.table({"cbir_id": ids, "content_hash": hashes, "path": paths}))
    db.insert("cbir_thumbnails", pa.table({"cbir_id": ids, "jpeg": [image.thumbnail for image in images]}))
    for name in images[0].vectors:
        vectors.add_vectors(db, name, ids, np.stack([image.vectors[name] for image in images]))


def matching_ids(db: Database, where: str) -> Ids:
    """The images for which an SQL condition on cbir_images and cbir_metadata holds."""
    try:
        # The relation takes one expression, so a stray quote or semicolon cannot start another statement.
        matches = db.con.sql("FROM cbir_images JOIN cbir_metadata USING (cbir_id)").filter(where)
        return np.unique(np.asarray(matches.select("cbir_id").fetchnumpy()["cbir_id"], np.int64))
    except (duckdb.ParserException, duckdb.BinderException, duckdb.ConversionException) as error:
        raise CbirError(f"the condition {where!r} does not work: {explain(error)}") from error


def replaced_ids(db: Database) -> Ids:
    """The images whose every path now holds other content."""
    return read_ids(db, "SELECT cbir_id FROM cbir_items ANTI JOIN cbir_paths USING (content_hash)")


def delete_images(db: Database, ids: Ids) -> None:
    """Delete their rows, and the terms that had one of them as a pivot."""
    tables = ["cbir_items", "cbir_thumbnails", "cbir_labels", "cbir_cases"]
    tables += map(vectors.feature_table, vectors.stored_features(db))
    for term, pivots in terms.stored_pivots(db).items():
        if np.isin(pivots.ids, ids).any():
            terms.drop_term(db, term)
        else:
            tables.append(terms.term_table(term))
    with db.lend(pa.table({"cbir_id": ids})) as doomed:
        for table in tables:
            db.rows(f"DELETE FROM {identifier(table)} WHERE cbir_id IN (FROM {doomed})")
    db.rows("DELETE FROM cbir_paths WHERE content_hash NOT IN (SELECT content_hash FROM cbir_items)")


def read_thumbnails(db: Database, ids: Sequence[int]) -> list[bytes]:
    sql = "SELECT cbir_id, jpeg FROM cbir_thumbnails WHERE cbir_id IN (SELECT unnest(?::BIGINT[]))"
    found = dict(db.rows(sql, [ids]))
    if missing := set(ids) - found.keys():
        raise CbirError(f"there is no image with cbir_id {min(missing)}.")
    return [found[image] for image in ids]


def read_labels(db: Database, ids: Sequence[int]) -> list[list[str]]:
    sql = (
        "SELECT cbir_id, list(label ORDER BY label) FROM cbir_labels "
        "WHERE cbir_id IN (SELECT unnest(?::BIGINT[])) GROUP BY cbir_id"
    )
    found = dict(db.rows(sql, [ids]))
    return [found.get(image, []) for image in ids]
