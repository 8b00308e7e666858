"""Reading an export into a database, all or nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cbirdb.metadata.attach import relink
from cbirdb.parquet.merging import merge
from cbirdb.parquet.opening import open_folder
from cbirdb.parquet.tables import MERGED, create_feature, own_tables, piped, pour
from cbirdb.progress import Progress, counted
from cbirdb.sqltext import identifier, script
from cbirdb.store import terms, vectors
from cbirdb.store.database import Database
from cbirdb.store.images import count_images


@dataclass(frozen=True)
class FolderReport:
    added: int
    known: int = 0
    removed: int = 0  # from this collection earlier, and so not added
    notes: Sequence[str] = ()

    def __str__(self) -> str:
        lines = [f"Imported {self.added:,} images."]
        if self.known:
            lines.append(f"Skipped {self.known:,} that the collection has already.")
        if self.removed:
            lines.append(f"Skipped {self.removed:,} of files that were removed from it.")
        return "\n".join([*lines, *self.notes])


def import_folder(db: Database, folder: Path, progress: Progress) -> FolderReport:
    with open_folder(folder.expanduser()) as con, db.write():
        source = Database(con)
        is_blank = not (db.next_id() > 1 or db.rows("FROM cbir_features") or db.rows("FROM cbir_settings"))
        if not is_blank:
            return FolderReport(*merge(source, db, progress))
        _restore(source, db, progress)
        return FolderReport(count_images(db))


def _restore(source: Database, db: Database, progress: Progress) -> None:
    db.rows(script("metadata_schema"))
    [state] = source.rows("SELECT collection_id, next_id FROM cbir_state")
    db.rows("UPDATE cbir_state SET collection_id = ?, next_id = ?", state)
    for feature in vectors.stored_features(source).values():
        create_feature(db, feature)
    for term, pivots in terms.stored_pivots(source).items():
        terms.create_term(db, term, pivots)
    tables = own_tables(source)
    for table, columns in counted(tables.items(), progress, "importing", len(tables)):
        query = f"FROM {identifier(table)}"
        if table in ("cbir_state", "cbir_features", "cbir_pivots", MERGED):
            continue
        if columns:
            pour(source, f"{query} ORDER BY cbir_id" if "distances" in columns else query, db, table)
        else:
            with piped(source, query, db) as rows:
                db.rows(f"CREATE TABLE {identifier(table)} AS FROM {rows}")
    relink(db, force=True)
