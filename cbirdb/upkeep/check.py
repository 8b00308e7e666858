"""Verifying a collection's tables, index and cache against one another, and repairing what is derived."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import duckdb
import numpy as np
import pyarrow as pa

from cbirdb.arrays import Ids
from cbirdb.distances import crossed, distance_for
from cbirdb.ingest.backfill import backfill, incomplete_ids
from cbirdb.metadata.attach import relink
from cbirdb.progress import Progress, silent
from cbirdb.search.searcher import Searcher
from cbirdb.search.snapshot import Snapshot
from cbirdb.search.space import Space
from cbirdb.sqltext import identifier
from cbirdb.store import derived, images, terms, vectors
from cbirdb.store.cache import Cache
from cbirdb.store.database import Database
from cbirdb.store.fileless import FILELESS
from cbirdb.store.metrics import Metrics
from cbirdb.upkeep.indexing import SMALLEST_INDEXED, update_index, wanted_terms
from cbirdb.upkeep.removal import finish_removal, is_pending

REPAIRED, REPAIRABLE, DAMAGED = "repaired", "repairable", "damaged"
_BULKY = ("cbir_feature_", "cbir_term_", "cbir_thumbnails", "cbir_masks", "cbir_arrays")
_ONE_ROW_EACH = (*_BULKY[:-1], "cbir_items", "cbir_cases")
_FROM_METADATA = ("cbir_metadata_links", "cbir_metadata", "cbir_labels", "cbir_cases")


class Finding(NamedTuple):
    subject: str
    problem: str
    state: str


@dataclass(frozen=True)
class CheckReport:
    findings: list[Finding]
    complete: bool  # whether every stage ran; a later one needs the rows to be sound

    @property
    def ok(self) -> bool:
        return all(finding.state == REPAIRED for finding in self.findings)

    def to_arrow(self) -> pa.Table:
        schema = pa.schema([(name, pa.string()) for name in Finding._fields])
        return pa.Table.from_pylist([finding._asdict() for finding in self.findings], schema)

    def __str__(self) -> str:
        states = [finding.state for finding in self.findings]
        sentences = {
            REPAIRED: "Repaired: {}.",
            REPAIRABLE: "Repairable: {}. Run `cbirdb check` without --dry-run.",
            DAMAGED: "Beyond repair: {}. Restore a backup, or ingest the images into a new database.",
        }
        lines = [text.format(states.count(state)) for state, text in sentences.items() if state in states]
        if not self.complete:
            lines.append("What is derived from those tables was not checked.")
        return "\n".join([*lines, "The tables, the index and the cache agree."] if self.ok else lines)


class _Fault(NamedTuple):
    subject: str
    problem: str
    repair: Callable[[], object] | None = None


def check(db: Database, searcher: Searcher, dry_run: bool, progress: Progress) -> CheckReport:
    """A fault counts as repaired only if its stage, run again, no longer finds it."""
    foundations = (_tables, _rows)
    stages = (*foundations, _descriptions, _metadata, _derived_vectors, _erasure, _index, _cache)
    findings: list[Finding] = []
    for done, stage in enumerate(stages):
        progress("checking", done, len(stages))
        faults = left = list(stage(db))
        if not dry_run and (repairs := [fault.repair for fault in faults if fault.repair]):
            for repair in repairs:
                repair()
            _discard_cache(db)
            left = list(stage(db))
        unsolved = {fault[:2] for fault in left}
        findings += [Finding(*fault[:2], REPAIRED) for fault in faults if fault[:2] not in unsolved]
        findings += [Finding(*f[:2], REPAIRABLE if dry_run and f.repair else DAMAGED) for f in left]
        if left and stage in foundations:
            return CheckReport(findings, complete=False)
        if left and stage is _index:
            break  # the cache is built from it, and goes when it is repaired
    if not dry_run and not db.in_transaction():
        searcher.snapshot(db.version()).fill_cache()
    progress("checking", len(stages), len(stages))
    return CheckReport(findings, complete=True)


def _written(db: Database, change: Callable[..., object], *arguments: object) -> Callable[[], None]:
    def repair() -> None:
        with db.write():
            change(*arguments)

    return repair


def _discard_cache(db: Database) -> None:
    with db.write():  # a new version, so that open connections let go of their maps
        Cache(db).erase()


def _blank() -> Database:
    db = Database(duckdb.connect())
    db.prepare()
    return db


def _tables(db: Database) -> Iterator[_Fault]:
    present, blank = db.tables(), _blank()
    with blank.con:
        lacking = sorted({*blank.tables()} - {*present})
    yield from (_Fault(table, "the table is missing") for table in lacking)
    if lacking:
        return
    features = vectors.stored_features(db)
    for name, feature in features.items():
        if (table := vectors.feature_table(name)) not in present:
            remake = _written(db, derived.empty_feature, db, feature) if feature.inputs else None
            yield _Fault(table, "the table is missing", remake)
    for term in terms.stored_pivots(db):
        if (table := terms.term_table(term)) not in present:
            yield _Fault(table, "the table is missing", _written(db, terms.drop_term, db, term))
    for name, metric in Metrics(db).items():
        if unknown := metric.features() - features.keys():
            yield _Fault(f"metric {name}", f"it needs the unknown feature {min(unknown)}")


def _rows(db: Database) -> Iterator[_Fault]:
    def surplus(table: str, problem: str, condition: str) -> Iterator[_Fault]:
        rows = f"FROM {identifier(table)} WHERE {condition}"
        if count := db.value(f"SELECT count(*) {rows}"):
            yield _Fault(table, f"{count:,} rows {problem}", _written(db, db.rows, f"DELETE {rows}"))

    rebuilt = {*map(terms.term_table, terms.stored_pivots(db)), "cbir_cases"}
    rebuilt |= {vectors.feature_table(f.name) for f in vectors.stored_features(db).values() if f.inputs}
    owned = (*_ONE_ROW_EACH, "cbir_labels", "cbir_annotations")
    for table in (table for table in db.tables() if table.startswith(owned)):
        name = identifier(table)
        yield from surplus(table, "belong to no image", "cbir_id NOT IN (SELECT cbir_id FROM cbir_items)")
        if not table.startswith(_ONE_ROW_EACH):
            continue
        doubled = f"cbir_id IN (SELECT cbir_id FROM {name} GROUP BY 1 HAVING count(*) > 1)"
        if table in rebuilt:
            yield from surplus(table, "share a cbir_id", doubled)
            continue
        firsts = f"SELECT min(rowid) FROM {name} WHERE {doubled} GROUP BY {name}"
        yield from surplus(table, "are exact doubles", f"{doubled} AND rowid NOT IN ({firsts})")
        if count := db.value(
            f"SELECT count(*) - count(DISTINCT cbir_id) FROM (SELECT DISTINCT * FROM {name} WHERE {doubled})"
        ):
            yield _Fault(table, f"{count:,} rows contradict another of the same cbir_id")
    for table in ("cbir_paths", "cbir_slides", "cbir_tags"):
        yield from surplus(
            table, "belong to no image", "content_hash NOT IN (SELECT content_hash FROM cbir_items)"
        )
    image = "(content_hash, frame, tile_x, tile_y, tile_width, tile_height)"
    twice = f"SELECT count(DISTINCT cbir_id) - count(DISTINCT {image}) FROM cbir_items"
    if (count := db.value(twice)) > 0:
        yield _Fault("cbir_items", f"{count:,} images are stored twice")
    if db.value("SELECT (SELECT max(cbir_id) FROM cbir_items) >= next_id FROM cbir_state"):
        advance = "UPDATE cbir_state SET next_id = (SELECT max(cbir_id) + 1 FROM cbir_items)"
        yield _Fault("cbir_state", "next_id is in use", _written(db, db.rows, advance))
    for name, feature in vectors.stored_features(db).items():
        batches = vectors.vector_batches(db, name, vectors.described_ids(db, name))
        table = identifier(vectors.feature_table(name))
        sound = db.value(f"SELECT count(*) = count(DISTINCT cbir_id) FROM {table}")
        if (
            sound
            and not feature.inputs
            and (count := sum((~np.isfinite(rows)).any(axis=1).sum() for _, rows in batches))
        ):
            yield _Fault(vectors.feature_table(name), f"{count:,} vectors are not finite")


def _descriptions(db: Database) -> Iterator[_Fault]:
    for table in (
        ("cbir_thumbnails", "cbir_masks") if db.setting("preset") == "skin" else ("cbir_thumbnails",)
    ):
        lacking = f"FROM cbir_items ANTI JOIN {table} USING (cbir_id) WHERE NOT starts_with(content_hash, ?)"
        if count := db.value(f"SELECT count(*) {lacking}", [FILELESS]):
            yield _Fault(table, f"{count:,} images have no row")
    if db.setting("preset") and len(ids := incomplete_ids(db)):
        problem = f"{len(ids):,} images lack a feature, which only their files can give"
        yield _Fault("features", problem, partial(backfill, db, ids, {}, silent))


def _metadata(db: Database) -> Iterator[_Fault]:
    """The tables are matched afresh in a scratch database, since this one may be read-only."""
    scratch = _blank()
    with scratch.con:
        for table in (table for table in db.tables() if not table.startswith(_BULKY)):
            with scratch.lend(db.arrow(f"FROM {identifier(table)}")) as rows:
                scratch.rows(f"CREATE OR REPLACE TABLE {identifier(table)} AS FROM {rows}")
        try:
            relink(scratch, force=True)
        except duckdb.CatalogException:
            yield _Fault("metadata", "one of its tables is missing")
            return
        for table in _FROM_METADATA:
            if _digest(db, table) != _digest(scratch, table):
                yield _Fault(table, "it differs from the attached tables", partial(relink, db, force=True))


def _digest(db: Database, table: str) -> object:
    exists = "FROM information_schema.tables WHERE (table_catalog, table_schema, table_name) = (?, ?, ?)"
    if not db.rows(exists, [db.catalog, db.schema, table]):
        return None
    return db.rows(f"SELECT count(*), sum(hash({table}::VARCHAR)) FROM {table}")


def _derived_vectors(db: Database) -> Iterator[_Fault]:
    def derive_again(name: str, ids: Ids) -> None:
        images.delete_vectors(db, [name], ids)
        derived.derive(db)

    for name, feature in vectors.stored_features(db).items():
        if not feature.inputs:
            continue
        table, transform = vectors.feature_table(name), derived.read_transform(db, feature)
        ready, held = vectors.complete_ids(db, feature.inputs), vectors.described_ids(db, name)
        wrong, both = np.setxor1d(ready, held), np.intersect1d(ready, held)
        try:
            for start in range(0, len(both), derived.BATCH):
                ids = both[start : start + derived.BATCH]
                expected = transform.apply(partial(vectors.read_vectors, db, ids=ids))
                # A float32 matrix product rounds differently in a batch of another size.
                same = np.isclose(vectors.read_vectors(db, name, ids), expected, rtol=5e-3, atol=1e-3)
                wrong = np.union1d(wrong, ids[~same.all(axis=1)])
        except (KeyError, ValueError):
            yield _Fault("cbir_arrays", f"the model of {name} is incomplete: run `cbirdb train`")
            continue
        if len(wrong):
            yield _Fault(
                table, f"{len(wrong):,} vectors are missing or wrong", _written(db, derive_again, name, wrong)
            )


def _erasure(db: Database) -> Iterator[_Fault]:
    if is_pending(db):
        repair = None if db.in_transaction() else partial(finish_removal, db, silent)
        yield _Fault("erasure", "removed images' bytes are still in the file", repair)


def _index(db: Database) -> Iterator[_Fault]:
    broken: list[terms.TermKey] = []

    def index_again() -> None:
        with db.write():
            while broken:
                terms.drop_term(db, broken.pop())
        update_index(db, silent)

    stored, features = terms.stored_pivots(db), vectors.stored_features(db)
    for term in sorted(wanted_terms(db)):
        table, ids = terms.term_table(term), vectors.described_ids(db, term[0])
        measured = terms.measured_ids(db, term) if term in stored else ids[:0]
        if term in stored:
            if not np.isin(np.union1d(stored[term].ids, measured), ids).all():
                broken.append(term)
                yield _Fault(table, "a pivot or a measured image has no vector", index_again)
                continue
            code = distance_for(term[1], features[term[0]].kind).code
            pivots, wrong = vectors.read_vectors(db, term[0], stored[term].ids), 0
            for some, rows in vectors.vector_batches(db, term[0], measured):
                held = np.concatenate(list(terms.distance_batches(db, term, some)))
                same = np.isclose(held, crossed(code, rows, pivots), rtol=1e-4, atol=1e-6)
                wrong += int((~same).any(axis=1).sum())
            if wrong:
                broken.append(term)
                yield _Fault(table, f"{wrong:,} images have wrong pivot distances", index_again)
        if len(ids) >= SMALLEST_INDEXED and len(measured) < len(ids):
            problem = f"{len(ids) - len(measured):,} images are not indexed"
            yield _Fault(table, problem, index_again)


def _cache(db: Database) -> Iterator[_Fault]:
    """What a search would read, against what the tables give. A cache that is only stale mends itself."""
    if db.path is None or db.in_transaction():
        return
    cached, uncached = db.cursor(), db.cursor()
    uncached.path = None
    with cached.con, uncached.con:
        try:
            wrong = next(
                _wrong_in_cache(db, Snapshot(cached, db.version()), Snapshot(uncached, db.version())), None
            )
        except (KeyError, IndexError, ValueError):
            wrong = "contents"
    if wrong:
        yield _Fault("cache", f"its {wrong} differ from the tables'", partial(_discard_cache, db))


def _wrong_in_cache(db: Database, cached: Snapshot, true: Snapshot) -> Iterator[str]:
    ids = images.all_ids(db)
    if cached.paths(ids) != true.paths(ids):
        yield "paths"
    if not np.array_equal([cached.cases, cached.next_in_case], [true.cases, true.next_in_case]):
        yield "cases"
    for name in sorted({name for metric in true.metrics.values() for name in metric.features()}):
        column, batches = (
            cached.column(name),
            vectors.vector_batches(db, name, vectors.described_ids(db, name)),
        )
        if not np.array_equal(column.stamps, vectors.read_stamps(db, name)) or not all(
            np.array_equal(column.matrix[some], rows) for some, rows in batches
        ):
            yield f"vectors of {name}"
    for name, metric in true.metrics.items():
        if held := (space := cached.space(metric.terms)).index:
            fresh = Space(metric.terms, {term.feature: cached.column(term.feature) for term in metric.terms})
            fresh.ids = np.setdiff1d(space.ids, held.tail)
            with true.reading() as tables:
                fresh.attach_index(tables, true.cache)
            if not fresh.index or not all(map(np.array_equal, held.layout, fresh.index.layout)):
                yield f"coordinates for {name}"
