"""The images of a collection: adding them, picking them out with SQL, and deleting them."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pyarrow as pa

from cbirdb.arrays import Array, Ids
from cbirdb.errors import CbirError, explain
from cbirdb.sqltext import identifier
from cbirdb.store import terms, vectors
from cbirdb.store.database import Database
from cbirdb.store.fileless import FILELESS, placeholder
from cbirdb.store.matrices import delete_rows, read_ids

_TILE = ("tile_x", "tile_y", "tile_width", "tile_height")
IDENTITY = ("content_hash", "frame", *_TILE)  # the columns that tell one image from another
_ITEM = f"path, content_hash, frame, if(tile_x IS NULL, NULL, row({', '.join(_TILE)}))"
_DESCRIBED = "FROM cbir_images JOIN cbir_metadata USING (cbir_id)"


class Item(NamedTuple):
    """Where an image's pixels are."""

    path: str
    content_hash: str
    frame: int = 0
    tile: tuple[int, int, int, int] | None = (
        None  # x, y, width and height at level 0; None: the whole picture
    )


def count_images(db: Database) -> int:
    return db.count("cbir_items")


def add_items(db: Database, items: Sequence[Item], thumbnails: Sequence[bytes] = ()) -> Ids:
    """Only fileless items come without thumbnails."""
    first = db.next_id()
    db.rows("UPDATE cbir_state SET next_id = ?", [first + len(items)])
    ids = np.arange(first, first + len(items))
    columns = dict(zip(Item._fields, zip(*items, strict=True), strict=True))
    tiles = zip(*(tile or [None] * len(_TILE) for tile in columns.pop("tile")), strict=True)
    columns |= {name: pa.array(part, pa.int64()) for name, part in zip(_TILE, tiles, strict=True)}
    db.insert("cbir_items", pa.table({"cbir_id": ids, **columns}))
    if thumbnails:
        db.insert("cbir_thumbnails", pa.table({"cbir_id": ids, "jpeg": thumbnails}))
    return ids


def add_cases(db: Database, cases: Mapping[int, str]) -> None:
    """For new images."""
    if cases:
        db.insert("cbir_cases", pa.table({"cbir_id": list(cases), "cbir_case": list(cases.values())}))


def all_ids(db: Database) -> Ids:
    return read_ids(db, "SELECT cbir_id FROM cbir_items")


def read_items(db: Database, ids: Sequence[int]) -> list[Item]:
    return [Item(*row) for row in _rows_of(db, "cbir_items", _ITEM, ids)]


def items_of_content(db: Database, content_hash: str) -> list[Item]:
    found = db.rows(f"SELECT {_ITEM} FROM cbir_items WHERE content_hash = ?", [content_hash])
    return [Item(*row) for row in found]


def _rows_of(db: Database, table: str, columns: str, ids: Sequence[int]) -> list[Sequence[Any]]:
    sql = f"SELECT cbir_id, {columns} FROM {table} WHERE cbir_id IN (SELECT unnest(?::BIGINT[]))"
    found = {row[0]: row[1:] for row in db.rows(sql, [ids])}
    if missing := set(ids) - found.keys():
        raise CbirError(f"there is no image with cbir_id {min(missing)}.")
    return [found[image] for image in ids]


def matching_ids(db: Database, where: str, ordered: bool = True) -> Ids:
    """The images for which an SQL condition on cbir_images and cbir_metadata holds."""

    def meeting(rows: str) -> Ids:
        # The relation takes one expression, so a stray quote or semicolon cannot start another statement.
        ids = np.asarray(db.con.sql(rows).filter(where).select("cbir_id").fetchnumpy()["cbir_id"], np.int64)
        return np.sort(ids) if ordered else ids

    try:
        with suppress(duckdb.BinderException):  # most conditions need no join, which would cost the most
            return meeting("FROM cbir_metadata")
        return meeting(_DESCRIBED)
    except (duckdb.ParserException, duckdb.BinderException, duckdb.ConversionException) as error:
        raise CbirError(f"the condition {where!r} does not work: {explain(error)}") from error


def condition_columns(db: Database) -> dict[str, str]:
    """The type of each column that a condition may name."""
    return db.types(_DESCRIBED)


def read_numbers(db: Database, column: str) -> tuple[Ids, Array]:
    """The images that have a value in a numeric column of the metadata, and those values."""
    name = identifier(column)
    rows = db.arrow(f"SELECT cbir_id, {name}::DOUBLE AS value FROM cbir_metadata WHERE {name} IS NOT NULL")
    return rows.column(0).to_numpy(), rows.column(1).to_numpy()


def replaced_ids(db: Database) -> Ids:
    """The images whose every path now holds other content."""
    sql = "SELECT cbir_id FROM cbir_items ANTI JOIN cbir_paths USING (content_hash)"
    return read_ids(db, f"{sql} WHERE NOT starts_with(content_hash, ?)", (FILELESS,))


def delete_vectors(db: Database, features: Collection[str], ids: Ids) -> None:
    """With their pivot distances, and the terms that had one of the images as a pivot."""
    tables = list(map(vectors.feature_table, features))
    for term, pivots in terms.stored_pivots(db).items():
        if term[0] in features and np.isin(pivots.ids, ids).any():
            terms.drop_term(db, term)
        elif term[0] in features:
            tables.append(terms.term_table(term))
    delete_rows(db, tables, ids)


def delete_images(db: Database, ids: Ids) -> None:
    delete_vectors(db, vectors.stored_features(db), ids)
    by_id = ["cbir_items", "cbir_thumbnails", "cbir_masks", "cbir_labels", "cbir_cases", "cbir_annotations"]
    delete_rows(db, [*by_id, "cbir_metadata_merged"], ids)
    db.rows("DELETE FROM cbir_neighbors WHERE cbir_id NOT IN (SELECT cbir_id FROM cbir_items)")
    db.rows("DELETE FROM cbir_neighbors WHERE neighbor_id NOT IN (SELECT cbir_id FROM cbir_items)")
    for table in "cbir_paths", "cbir_slides", "cbir_tags":
        db.rows(f"DELETE FROM {table} WHERE content_hash NOT IN (SELECT content_hash FROM cbir_items)")


def read_thumbnails(db: Database, ids: Sequence[int]) -> list[bytes]:
    items = zip(ids, read_items(db, ids), strict=True)
    pictured = [image for image, item in items if not item.content_hash.startswith(FILELESS)]
    found = dict(zip(pictured, _rows_of(db, "cbir_thumbnails", "jpeg", pictured), strict=True))
    return [found[image][0] if image in found else placeholder() for image in ids]


def read_labels(db: Database, ids: Sequence[int]) -> list[list[str]]:
    sql = (
        "SELECT cbir_id, list(label ORDER BY label) FROM cbir_labels "
        "WHERE cbir_id IN (SELECT unnest(?::BIGINT[])) GROUP BY cbir_id"
    )
    found = dict(db.rows(sql, [ids]))
    return [found.get(image, []) for image in ids]
