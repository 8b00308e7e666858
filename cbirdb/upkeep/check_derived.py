"""Checking what is made from the images and the attached tables: features, metadata and derived vectors."""

import tempfile
from collections.abc import Iterator
from functools import partial

import duckdb
import numpy as np

from cbirdb.arrays import Ids
from cbirdb.ingest.backfill import backfill, incomplete_ids
from cbirdb.metadata.attach import relink
from cbirdb.progress import silent
from cbirdb.sqltext import identifier, literal
from cbirdb.store import derived, images, vectors
from cbirdb.store.database import Database
from cbirdb.store.fileless import FILELESS
from cbirdb.store.frugal import FRUGAL_MEGABYTES
from cbirdb.upkeep.faults import Fault, blank_database, written

_BULKY = ("cbir_feature_", "cbir_term_", "cbir_thumbnails", "cbir_masks", "cbir_arrays", "cbir_neighbors")
_FROM_METADATA = ("cbir_metadata_links", "cbir_metadata", "cbir_labels", "cbir_cases")


def undescribed_images(db: Database) -> Iterator[Fault]:
    for table in (
        ("cbir_thumbnails", "cbir_masks") if db.setting("preset") == "skin" else ("cbir_thumbnails",)
    ):
        lacking = f"FROM cbir_items ANTI JOIN {table} USING (cbir_id) WHERE NOT starts_with(content_hash, ?)"
        if count := db.value(f"SELECT count(*) {lacking}", [FILELESS]):
            yield Fault(table, f"{count:,} images have no row")
    if db.setting("preset") and len(ids := incomplete_ids(db)):
        problem = f"{len(ids):,} images lack a feature, which only their files can give"
        yield Fault("features", problem, partial(backfill, db, ids, {}, silent))


def stale_metadata(db: Database) -> Iterator[Fault]:
    """The tables are matched afresh in a scratch database, since this one may be read-only."""
    scratch = blank_database()
    with tempfile.TemporaryDirectory() as spilled, scratch.con:
        scratch.rows(f"SET temp_directory = {literal(spilled)}; SET memory_limit = '{FRUGAL_MEGABYTES}MB'")
        for table in (table for table in db.tables() if not table.startswith(_BULKY)):
            with scratch.lend(db.con.sql(f"FROM {identifier(table)}").to_arrow_reader()) as rows:
                scratch.rows(f"CREATE OR REPLACE TABLE {identifier(table)} AS FROM {rows}")
        try:
            relink(scratch, force=True)
        except duckdb.CatalogException:
            yield Fault("metadata", "one of its tables is missing")
            return
        for table in _FROM_METADATA:
            if _digest(db, table) != _digest(scratch, table):
                yield Fault(table, "it differs from the attached tables", partial(relink, db, force=True))


def _digest(db: Database, table: str) -> object:
    exists = "FROM information_schema.tables WHERE (table_catalog, table_schema, table_name) = (?, ?, ?)"
    if not db.rows(exists, [db.catalog, db.schema, table]):
        return None
    return db.rows(f"SELECT count(*), sum(hash({table}::VARCHAR)) FROM {table}")


def wrong_derived_vectors(db: Database) -> Iterator[Fault]:
    def derive_again(name: str, ids: Ids) -> None:
        images.delete_vectors(db, [name], ids)
        derived.derive(db)

    for name, feature in vectors.stored_features(db).items():
        if not feature.inputs:
            continue
        table, transform = vectors.feature_table(name), derived.read_transform(db, feature)
        ready, held = vectors.complete_ids(db, feature.inputs), vectors.described_ids(db, name)
        parts, both = [np.setxor1d(ready, held)], np.intersect1d(ready, held)
        try:
            for start in range(0, len(both), derived.BATCH):
                ids = both[start : start + derived.BATCH]
                expected = transform.apply(partial(vectors.read_vectors, db, ids=ids))
                # A float32 matrix product rounds differently in a batch of another size.
                same = np.isclose(vectors.read_vectors(db, name, ids), expected, rtol=5e-3, atol=1e-3)
                parts.append(ids[~same.all(axis=1)])
        except (KeyError, ValueError):
            yield Fault("cbir_arrays", f"the model of {name} is incomplete: run `cbirdb train`")
            continue
        if len(wrong := np.sort(np.concatenate(parts))):
            yield Fault(
                table, f"{len(wrong):,} vectors are missing or wrong", written(db, derive_again, name, wrong)
            )
