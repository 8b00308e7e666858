"""Keeping every term's pivot distances current. Search stays exact meanwhile: it scans what has none."""

from functools import partial

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.distances import Distance, crossed_in_bulk, distance_for
from cbirdb.index.pivots import choose_pivots
from cbirdb.progress import Progress
from cbirdb.store import terms, vectors
from cbirdb.store.cache import Cache
from cbirdb.store.database import Database
from cbirdb.store.frugal import uncompressed
from cbirdb.store.metrics import Metrics
from cbirdb.threads import streamed

SMALLEST_INDEXED = 256  # images
REFIT_GROWTH = 4
CANDIDATE_PIVOTS = 2048


def wanted_terms(db: Database) -> set[terms.TermKey]:
    return {(term.feature, term.distance) for metric in Metrics(db).values() for term in metric.terms}


def update_index(db: Database, progress: Progress) -> None:
    wanted = wanted_terms(db)
    stored, features = terms.stored_pivots(db), vectors.stored_features(db)
    for term in stored.keys() - wanted:
        with db.write():
            terms.drop_term(db, term)
    for done, term in enumerate(sorted(wanted)):
        count = db.count(vectors.feature_table(term[0]))
        # An image loses its distances with its vector, so as many rows means the same images.
        if count >= SMALLEST_INDEXED and (term not in stored or db.count(terms.term_table(term)) != count):
            distance = distance_for(term[1], features[term[0]].kind)
            _update_term(db, term, distance, vectors.described_ids(db, term[0]), stored.get(term))
            progress("indexing", done + 1, len(wanted))


def _update_term(
    db: Database, term: terms.TermKey, distance: Distance, ids: Ids, pivots: terms.Pivots | None
) -> None:
    if pivots is None or len(ids) >= REFIT_GROWTH * pivots.chosen_from:
        sample = np.random.default_rng(0).choice(ids, min(CANDIDATE_PIVOTS, len(ids)), replace=False)
        pivots = terms.Pivots(
            sample[choose_pivots(distance, vectors.read_vectors(db, term[0], sample))], len(ids)
        )
        with db.write():
            terms.create_term(db, term, pivots)
    missing = np.setdiff1d(ids, terms.measured_ids(db, term), assume_unique=True)
    if len(missing):
        measure = partial(_to_pivots, distance.code, vectors.read_vectors(db, term[0], pivots.ids))
        batches = Cache(db).vector_batches(term[0], missing)
        with uncompressed(db), db.write():  # distances shrink by a sixth, in twice the time
            for batch, distances in streamed(measure, batches, 1):
                terms.add_distances(db, term, batch, distances)


def _to_pivots(code: int, pivots: Array, batch: tuple[Ids, Array]) -> tuple[Ids, Array]:
    return batch[0], crossed_in_bulk(code, batch[1], pivots)
