"""Images that are known only from imported vectors, and have no file to read."""

from cbirdb.arrays import Ids
from cbirdb.store.database import Database
from cbirdb.store.matrices import read_ids

# Starts their content_hash, where others have a SHA-256.
FILELESS = "imported:"


def fileless_ids(db: Database) -> Ids:
    return read_ids(db, "SELECT cbir_id FROM cbir_items WHERE starts_with(content_hash, ?)", (FILELESS,))
