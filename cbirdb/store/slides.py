"""What is kept of a slide beside its tiles: its size, an overview, and the labels from its annotations."""

import io
from collections.abc import Mapping
from typing import NamedTuple

import pyarrow as pa
from PIL import Image

from cbirdb.arrays import Pixels
from cbirdb.store.database import Database

OVERVIEW_SIDE = 1024


class StoredSlide(NamedTuple):
    width: int
    height: int
    origin_x: int
    origin_y: int
    overview: bytes


def as_jpeg(overview: Pixels) -> bytes:
    encoded = io.BytesIO()
    Image.fromarray(overview).save(encoded, "JPEG", quality=80)
    return encoded.getvalue()


def save_slides(db: Database, slides: Mapping[str, StoredSlide]) -> None:
    """By content hash. One that is there already stays."""
    for content_hash, slide in slides.items():
        if not db.value("SELECT 1 FROM cbir_slides WHERE content_hash = ?", [content_hash]):
            db.insert(
                "cbir_slides", pa.Table.from_pylist([{"content_hash": content_hash, **slide._asdict()}])
            )


def slide_paths(db: Database) -> list[tuple[str, str]]:
    """The content hash and each path of everything that has tiles."""
    tiled = "FROM cbir_items WHERE tile_x IS NOT NULL"
    return db.rows(
        f"SELECT content_hash, path {tiled} UNION "
        f"SELECT content_hash, path FROM cbir_paths WHERE content_hash IN (SELECT content_hash {tiled})"
    )


def tiles_from_origin(db: Database, content_hash: str) -> list[tuple[int, int, int, int, int]]:
    """Each tile's id and rectangle, counted from the corner of the scanned part."""
    return db.rows(
        "SELECT cbir_id, tile_x - coalesce(origin_x, 0), tile_y - coalesce(origin_y, 0), "
        "tile_width, tile_height FROM cbir_items LEFT JOIN cbir_slides USING (content_hash) "
        "WHERE content_hash = ? ORDER BY 1",
        [content_hash],
    )


_OF_SLIDE = "FROM cbir_annotations WHERE cbir_id IN (SELECT cbir_id FROM cbir_items WHERE content_hash = ?)"


def read_annotations(db: Database, content_hash: str) -> set[tuple[int, str]]:
    return set(db.rows(f"SELECT cbir_id, label {_OF_SLIDE}", [content_hash]))


def replace_annotations(db: Database, content_hash: str, labels: set[tuple[int, str]]) -> None:
    db.rows(f"DELETE {_OF_SLIDE}", [content_hash])
    if labels:
        ids, names = zip(*sorted(labels), strict=True)
        db.insert("cbir_annotations", pa.table({"cbir_id": ids, "label": names}))
