"""Taking images out of a collection."""

from dataclasses import dataclass

import pyarrow as pa

from cbirdb.metadata.attach import forget
from cbirdb.store import images
from cbirdb.store.cache import Cache
from cbirdb.store.database import Database


@dataclass(frozen=True)
class RemovalReport:
    images: pa.Table  # cbir_id, path
    dry_run: bool

    def __str__(self) -> str:
        return f"{'Would remove' if self.dry_run else 'Removed'} {len(self.images):,} images."


def remove_images(db: Database, where: str, dry_run: bool) -> RemovalReport:
    ids = images.matching_ids(db, where)
    with db.lend(pa.table({"cbir_id": ids})) as chosen:
        listed = db.arrow(
            f"SELECT cbir_id, path FROM cbir_items SEMI JOIN {chosen} USING (cbir_id) ORDER BY 1"
        )
    if len(ids) and not dry_run:
        with db.write():
            forget(db, ids)
            images.delete_images(db, ids)
        Cache(db).erase()
    return RemovalReport(listed, dry_run)
