"""Images that are known only from imported vectors, and have no file to read."""

import io
from functools import cache

from PIL import Image

from cbirdb.arrays import Ids
from cbirdb.read.thumbnails import THUMBNAIL_SIDE
from cbirdb.store.database import Database
from cbirdb.store.matrices import read_ids

# Starts their content_hash, where others have a SHA-256.
FILELESS = "imported:"


def fileless_ids(db: Database) -> Ids:
    return read_ids(db, "SELECT cbir_id FROM cbir_items WHERE starts_with(content_hash, ?)", (FILELESS,))


def slides_as_cases(db: Database) -> None:
    """Give each tile or frame that has no case its file, so that its own neighbours are no results."""
    db.rows(
        "INSERT INTO cbir_cases SELECT cbir_id, path FROM cbir_items ANTI JOIN cbir_cases USING (cbir_id) "
        "WHERE tile_x IS NOT NULL OR content_hash IN (SELECT content_hash FROM cbir_items WHERE frame > 0) "
        "ORDER BY cbir_id"
    )


@cache
def placeholder() -> bytes:
    """The grey JPEG that stands in for their thumbnails."""
    encoded = io.BytesIO()
    Image.new("RGB", (THUMBNAIL_SIDE, THUMBNAIL_SIDE), "lightgray").save(encoded, "JPEG")
    return encoded.getvalue()
