"""Each lesion's mask, and where it came from."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from cbirdb.arrays import Ids
from cbirdb.store.database import Database
from cbirdb.store.matrices import delete_rows

SEGMENTER = "segmenter"  # the owner of its arrays


class StoredMask(NamedTuple):
    png: bytes
    doubtful: bool
    file_hash: str | None  # None for an automatic mask


def save_masks(db: Database, ids: Ids, masks: Sequence[StoredMask]) -> None:
    delete_rows(db, ["cbir_masks"], ids)
    png, doubtful, file_hash = zip(*masks, strict=True)
    columns = {"png": png, "doubtful": doubtful, "file_hash": pa.array(file_hash, pa.string())}
    db.insert("cbir_masks", pa.table({"cbir_id": ids, **columns}))


def read_masks(db: Database, ids: Sequence[int]) -> dict[int, StoredMask]:
    sql = "FROM cbir_masks WHERE cbir_id IN (SELECT unnest(?::BIGINT[]))"
    return {image: StoredMask(*mask) for image, *mask in db.rows(sql, [ids])}


def mask_hashes_by_path(db: Database) -> dict[str, tuple[int, str | None]]:
    """For each path of a whole picture: its cbir_id, and the hash of the mask file that it was given."""
    rows = db.rows(
        "SELECT p.path, cbir_id, file_hash FROM cbir_paths p JOIN cbir_items USING (content_hash) "
        "LEFT JOIN cbir_masks USING (cbir_id) WHERE frame = 0 AND tile_x IS NULL"
    )
    return {path: (image, file_hash) for path, image, file_hash in rows}
