"""Checking what search relies on, the pivot distances and the cache, against the vectors."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.distances import crossed_in_bulk, distance_for
from cbirdb.progress import silent
from cbirdb.search.snapshot import Snapshot
from cbirdb.search.space import Space
from cbirdb.store import images, terms, vectors
from cbirdb.store.database import Database
from cbirdb.store.frugal import reading_once
from cbirdb.store.matrices import BATCH
from cbirdb.threads import streamed
from cbirdb.upkeep.faults import Fault, discard_cache
from cbirdb.upkeep.indexing import SMALLEST_INDEXED, update_index, wanted_terms


def wrong_index(db: Database) -> Iterator[Fault]:
    broken: list[terms.TermKey] = []

    def index_again() -> None:
        with db.write():
            while broken:
                terms.drop_term(db, broken.pop())
        discard_cache(db)  # it is checked later, and the distances would be measured from it
        update_index(db, silent)

    stored = terms.stored_pivots(db)
    for term in sorted(wanted_terms(db)):
        table, ids = terms.term_table(term), vectors.described_ids(db, term[0])
        measured = terms.measured_ids(db, term) if term in stored else ids[:0]
        if term in stored:
            if not np.isin(np.union1d(stored[term].ids, measured), ids).all():
                broken.append(term)
                yield Fault(table, "a pivot or a measured image has no vector", index_again)
                continue
            if wrong := _count_mismeasured(db, term, stored[term].ids, measured):
                broken.append(term)
                yield Fault(table, f"{wrong:,} images have wrong pivot distances", index_again)
        if len(ids) >= SMALLEST_INDEXED and len(measured) < len(ids):
            problem = f"{len(ids) - len(measured):,} images are not indexed"
            yield Fault(table, problem, index_again)


def _count_mismeasured(db: Database, term: terms.TermKey, pivot_ids: Ids, ids: Ids) -> int:
    code = distance_for(term[1], vectors.stored_features(db)[term[0]].kind).code
    pivots = vectors.read_vectors(db, term[0], pivot_ids)

    def count(batch: tuple[Array, Array]) -> int:
        same = np.isclose(batch[1], crossed_in_bulk(code, batch[0], pivots), rtol=1e-4, atol=1e-6)
        return int(np.count_nonzero(~same.all(axis=1)))

    batches = (
        (rows, np.concatenate(list(terms.distance_batches(db, term, some))))
        for some, rows in vectors.vector_batches(db, term[0], ids)
    )
    return sum(streamed(count, batches, 1))


def wrong_cache(db: Database) -> Iterator[Fault]:
    """What a search would read, against what the tables give. A cache that is only stale mends itself."""
    if db.path is None or db.in_transaction():
        return
    cached, uncached = db.cursor(), db.cursor()
    uncached.path = None
    with cached.con, uncached.con:
        try:
            snapshots = Snapshot(cached, db.version()), Snapshot(uncached, db.version())
            with reading_once(db):
                wrong = next(_wrong_in_cache(db, *snapshots), None)
        except (KeyError, IndexError, ValueError):
            wrong = "contents"
    if wrong:
        yield Fault("cache", f"its {wrong} differ from the tables'", partial(discard_cache, db))


def _wrong_in_cache(db: Database, cached: Snapshot, true: Snapshot) -> Iterator[str]:
    ids = images.all_ids(db)
    if any(cached.paths(some) != true.paths(some) for some in np.split(ids, range(BATCH, len(ids), BATCH))):
        yield "paths"
    if not np.array_equal([cached.cases, cached.next_in_case], [true.cases, true.next_in_case]):
        yield "cases"
    for name in sorted({name for metric in true.metrics.values() for name in metric.features()}):
        column = cached.column(name)
        batches = vectors.vector_batches(db, name, vectors.described_ids(db, name))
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
