"""A sum of terms, ready to search: its vectors and, where there is one, its layout."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.distances import Distance, distance_for
from cbirdb.index.bitmaps import bitmap_of
from cbirdb.index.layout import Layout, PivotedTerm, build_layout
from cbirdb.index.nearest import TERM
from cbirdb.metric import Term
from cbirdb.search.pruning import BlockTable
from cbirdb.store import terms as term_tables
from cbirdb.store import vectors
from cbirdb.store.cache import Cache, short_hash
from cbirdb.store.database import Database

# Images newer than the layout are scanned. Past this many and this share, it is built again.
LONGEST_TAIL, TAIL_SHARE = 256, 1 / 256
_LAYOUT_FORMAT = 3


@dataclass(frozen=True)
class Column:
    """A feature's cached vectors and stamps, each with a row for every cbir_id."""

    feature: vectors.StoredFeature
    matrix: Array
    stamps: Ids


@dataclass(frozen=True)
class Index:
    layout: Layout
    blocks: BlockTable
    tail: Ids  # the images that the layout lacks


class Space:
    def __init__(self, terms: Sequence[Term], columns: Mapping[str, Column]) -> None:
        self.terms = terms
        self.columns = [columns[term.feature] for term in terms]
        self.distances: list[Distance] = [
            distance_for(term.distance, column.feature.kind)
            for term, column in zip(terms, self.columns, strict=True)
        ]
        self.records, offset = np.zeros(len(terms), TERM), 0
        for t, (term, column) in enumerate(zip(terms, self.columns, strict=True)):
            width = column.feature.size
            self.records[t] = (column.matrix.ctypes.data, width, offset, self.distances[t].code, term.weight)
            offset += width

        self._described = np.logical_and.reduce([column.stamps != 0 for column in self.columns])
        self.ids: Ids = np.flatnonzero(self._described)
        self.everything = bitmap_of(self.ids, len(self._described))
        self.index: Index | None = None

    @cached_property
    def places(self) -> Ids:
        """For each cbir_id, its row in the layout, or -1. Images in nearby rows are alike."""
        places = np.full(len(self._described), -1)
        if self.index:
            places[self.index.layout.ids] = np.arange(len(self.index.layout.ids))
        return places

    def attach_index(self, db: Database, cache: Cache) -> None:
        """Use the cached layout if it still fits the vectors, or else build one from the pivot tables."""
        name = f"{short_hash(_LAYOUT_FORMAT, *self.terms)}.layout"
        held = cache.load(name)
        if not held or not self._fits(held):
            if (layout := self._build_layout(db)) is None:
                return
            covered = np.zeros(len(self._described), bool)
            covered[layout.ids] = True
            held = cache.save(name, {**layout._asdict(), "covered": covered, "digest": self._digest(covered)})
        layout = Layout(*(held[field] for field in Layout._fields))
        tail = self.ids[~np.pad(held["covered"], (0, len(self._described) - len(held["covered"])))[self.ids]]
        self.index = Index(layout, BlockTable(db.con, layout), tail)

    def _digest(self, covered: Array) -> Array:
        """Changes when any covered image is removed or described anew."""
        return np.array([column.stamps[: len(covered)].sum(where=covered) for column in self.columns])

    def _fits(self, held: Mapping[str, Array]) -> bool:
        longest = max(LONGEST_TAIL, TAIL_SHARE * len(self.ids))
        if len(held["covered"]) > len(self._described) or len(self.ids) - len(held["ids"]) > longest:
            return False
        return np.array_equal(held["digest"], self._digest(held["covered"]))

    def _build_layout(self, db: Database) -> Layout | None:
        stored = term_tables.stored_pivots(db)
        keys = [(term.feature, term.distance) for term in self.terms]
        if not stored.keys() >= set(keys):
            return None
        ids = self.ids
        for key in keys:
            ids = ids[np.isin(ids, term_tables.measured_ids(db, key), kind="table")]
        if not len(ids):
            return None

        def read(some: Ids) -> Iterator[Array]:
            batches = (term_tables.distance_batches(db, key, some) for key in keys)
            return (np.stack(distances, axis=1) for distances in zip(*batches, strict=True))

        pivoted = [
            PivotedTerm(distance, term.weight, column.matrix[stored[key].ids])
            for key, term, distance, column in zip(
                keys, self.terms, self.distances, self.columns, strict=True
            )
        ]
        return build_layout(pivoted, ids, read)
