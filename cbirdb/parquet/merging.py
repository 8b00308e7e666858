"""Adding an export's new images to a collection that has its own."""

import numpy as np
import pyarrow as pa

from cbirdb.errors import CbirError
from cbirdb.ingest.presets import check_free, define_cosine
from cbirdb.metadata.attach import relink
from cbirdb.metadata.merge import CASE_SETTING, LABEL_SETTING
from cbirdb.metadata.table import find_column
from cbirdb.parquet.flattening import attach_flattened, metadata_columns, plain_values
from cbirdb.parquet.tables import create_feature, piped, pour
from cbirdb.progress import Progress, counted
from cbirdb.sqltext import identifier
from cbirdb.store import vectors
from cbirdb.store.database import Database
from cbirdb.store.derived import derive
from cbirdb.store.images import IDENTITY, count_images
from cbirdb.store.metrics import Metrics

_WAY_OUT = "import it into a new database, or ingest its files"


def merge(source: Database, db: Database, progress: Progress) -> tuple[int, int, int, list[str]]:
    """How many images were new, known and removed earlier, and what the user should know."""
    features, notes = _comparable_features(source, db)
    same = " AND ".join(f"theirs.{name} IS NOT DISTINCT FROM ours.{name}" for name in IDENTITY)
    with piped(source, "FROM cbir_items", db) as theirs:
        unknown = db.arrow(
            "SELECT cbir_id, content_hash IN (FROM cbir_removed) AS removed "
            f"FROM {theirs} theirs ANTI JOIN cbir_items ours ON {same} ORDER BY 1"
        )
    old = unknown["cbir_id"].to_numpy()[~unknown["removed"].to_numpy()]
    counts = len(old), count_images(source) - len(unknown), len(unknown) - len(old)
    if not len(old):
        return *counts, []
    first = db.next_id()
    new = np.arange(first, first + len(old))
    db.rows("UPDATE cbir_state SET next_id = ?", [first + len(old)])
    with source.lend(pa.table({"cbir_id": old, "cbir_new": new})) as ids:
        tables = ["cbir_items", "cbir_thumbnails", "cbir_masks", "cbir_annotations", *features]
        for table in counted(tables, progress, "importing", len(tables)):
            changed = "cbir_new AS cbir_id" + (f", {db.version()} AS stamp" if table in features else "")
            rows = f"{identifier(table)} t JOIN {ids} USING (cbir_id)"
            pour(source, f"SELECT t.* REPLACE ({changed}) FROM {rows} ORDER BY cbir_new", db, table)
        items = f"cbir_items SEMI JOIN {ids} USING (cbir_id)"
        _add_files(source, db, items, first)
    paths = db.arrow("SELECT path AS cbir_file FROM cbir_items WHERE cbir_id >= ? ORDER BY cbir_id", [first])
    with source.lend(paths.append_column("cbir_id", pa.array(old))) as files:
        notes += _add_metadata(source, db, files)
    derive(db, new)
    if others := sorted(Metrics(source).keys() - Metrics(db).keys()):
        notes.append(f"The collection keeps its own metrics, and does not get {', '.join(others)}.")
    return *counts, notes


def _comparable_features(source: Database, db: Database) -> tuple[list[str], list[str]]:
    """The tables whose vectors can be taken over. The collection derives its own from them."""
    if source.setting("preset") and not db.setting("preset"):
        raise CbirError(f"this collection has none of the features of the export's pictures: {_WAY_OUT}.")
    ours = vectors.stored_features(db)
    theirs = {
        name: feature for name, feature in vectors.stored_features(source).items() if not feature.inputs
    }
    scales = [(each.setting("working_side"), each.setting("tiling", {})) for each in (source, db)]
    if len({side for side, _ in scales} - {None}) > 1 or (
        all(each.rows("SELECT 1 FROM cbir_slides LIMIT 1") for each in (source, db))
        and len({(tiling.get("mpp"), tiling.get("tile_size")) for _, tiling in scales}) > 1
    ):
        raise CbirError(f"the export's images were described at another scale: {_WAY_OUT}.")
    if source.rows("SELECT 1 FROM cbir_slides LIMIT 1") and not db.rows("SELECT 1 FROM cbir_slides LIMIT 1"):
        db.remember("tiling", source.setting("tiling", {}))
    has_files = source.rows("SELECT 1 FROM cbir_paths LIMIT 1")
    for name, own in ours.items():
        other = theirs.get(name)
        if other and (other.kind, other.size, other.fingerprint) != (own.kind, own.size, own.fingerprint):
            raise CbirError(f"the export's feature '{name}' was computed in another way: {_WAY_OUT}.")
        if not other and has_files and not (own.inputs or own.imported):
            raise CbirError(f"the export lacks this collection's feature '{name}': {_WAY_OUT}.")
    for name, feature in theirs.items():
        if feature.imported and name not in ours:
            check_free(db, name, _WAY_OUT)
            create_feature(db, feature)
            define_cosine(db, name)
    ours = vectors.stored_features(db)
    taken = [vectors.feature_table(name) for name in theirs if name in ours]
    left = [name for name in theirs if name not in ours]
    return taken, [f"The collection has no use for the features {', '.join(left)}."] if left else []


def _add_files(source: Database, db: Database, items: str, first: int) -> None:
    for table in "cbir_paths", "cbir_slides", "cbir_tags":
        with piped(source, f"FROM {table} SEMI JOIN (FROM {items}) USING (content_hash)", db) as rows:
            db.rows(f"INSERT INTO {table} BY NAME FROM {rows} ANTI JOIN {table} USING (content_hash)")
    # Metadata is matched by path, so the two files would get each other's.
    if path := db.value(
        "SELECT path FROM (SELECT path, content_hash FROM cbir_paths UNION ALL "
        "SELECT path, content_hash FROM cbir_items) "
        "GROUP BY path HAVING min(content_hash) <> max(content_hash) "
        "INTERSECT SELECT path FROM cbir_paths WHERE content_hash IN "
        "(SELECT content_hash FROM cbir_items WHERE cbir_id >= ?) LIMIT 1",
        [first],
    ):
        raise CbirError(
            f"the export and the collection each have another image at {path}: export again with --no-paths."
        )
    db.rows(  # more tiles of a slide that is here already show its path
        "UPDATE cbir_items i SET path = o.path FROM (SELECT DISTINCT content_hash, path FROM cbir_items "
        "WHERE cbir_id < $1) o WHERE i.cbir_id >= $1 AND i.content_hash = o.content_hash",
        [first],
    )


def _add_metadata(source: Database, db: Database, files: str) -> list[str]:
    values, notes = plain_values(source, metadata_columns(source)), []
    for setting in LABEL_SETTING, CASE_SETTING:
        theirs, ours = find_column(source.setting(setting, ""), values), db.setting(setting)
        if theirs and not ours:
            db.remember(setting, theirs)
        elif theirs and not find_column(ours, values):
            values[ours] = values[theirs]
            notes.append(f"The export's column {theirs} also fills this collection's {ours}.")
    cases = source.arrow(f"SELECT DISTINCT cbir_case FROM cbir_cases SEMI JOIN {files} USING (cbir_id)")
    with db.lend(cases) as named:
        if shared := db.value(f"SELECT count(*) FROM {named} SEMI JOIN cbir_cases USING (cbir_case)"):
            notes.append(f"{shared:,} cases have the name of one in the collection, and count as that case.")
    attach_flattened(source, f"FROM {files}", values, db)
    relink(db, force=True)
    return notes
