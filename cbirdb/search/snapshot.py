"""One version of a collection, as search needs it. Each part is loaded when it is first asked for."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import pyarrow as pa

from cbirdb.arrays import Array, Ids, frozen
from cbirdb.describing import Describer
from cbirdb.errors import VersionError
from cbirdb.learning.calibration import Calibration
from cbirdb.metadata.examples import read_label_table
from cbirdb.metric import Term
from cbirdb.search.filters import Filters
from cbirdb.search.space import Column, Space
from cbirdb.store.cache import LOADING, Bundle, Cache
from cbirdb.store.database import Database
from cbirdb.store.derived import read_transform
from cbirdb.store.metrics import Metrics, read_calibrations
from cbirdb.store.vectors import stored_features
from cbirdb.transform import Transform

_IMAGE_SOURCES = (
    "SELECT [sum(hash(cbir_id, path)), (SELECT sum(hash(cbir_id, cbir_case)) FROM cbir_cases)] "
    "FROM cbir_items"
)


class Snapshot:
    def __init__(self, db: Database, version: int) -> None:
        """`db` is a cursor that nothing else uses, so it sees what is committed."""
        self.version, self._db = version, db
        self.cache = Cache(db)
        self._columns: dict[str, Column] = {}
        self._spaces: dict[tuple[Sequence[Term], bool], Space] = {}
        self._transforms: dict[str, Transform] = {}
        self._labelled: dict[tuple[str | None, Sequence[str]], Array] = {}
        self._label_tables: dict[str | None, tuple[Ids, Ids, tuple[str, ...]]] = {}
        with self.reading():
            self.metrics = Metrics(db)
            self.features = stored_features(db)
            held = self.cache.current("images", version, _IMAGE_SOURCES, lambda _: self._list_images())
        self.cases, self.next_in_case = held["cases"], held["next_in_case"]
        self._path_ends, self._path_bytes = held["path_ends"], held["path_bytes"].data

    @contextmanager
    def reading(self) -> Iterator[Database]:
        """The tables, as long as they are still at this version."""
        with LOADING, self._db.transaction():
            if self._db.version() != self.version:
                raise VersionError
            yield self._db

    def _list_images(self) -> Bundle:
        # An image without a case is a case of its own. Each case is numbered by its first image.
        rows = self._db.arrow(
            "SELECT coalesce(first_id, cbir_id, -1)::INTEGER AS number, coalesce(path, '') AS path "
            "FROM range(?) slots (slot) LEFT JOIN cbir_images ON cbir_id = slot "
            "LEFT JOIN (SELECT cbir_case, min(cbir_id) AS first_id FROM cbir_cases GROUP BY ALL) "
            "USING (cbir_case) ORDER BY slot",
            [self._db.next_id()],
        )
        _, ends, text = rows["path"].cast(pa.large_string()).combine_chunks().buffers()
        cases = rows["number"].to_numpy()
        order = np.argsort(cases, kind="stable")
        next_in_case = np.full(len(cases), -1, np.int32)
        next_in_case[order[:-1]] = np.where(np.diff(cases[order]) == 0, order[1:], -1)
        return {
            "cases": cases,
            "next_in_case": next_in_case,
            "path_ends": np.frombuffer(ends, np.int64),
            "path_bytes": np.frombuffer(text, np.uint8),
        }

    def paths(self, ids: Ids) -> list[str]:
        spans = zip(self._path_ends[ids].tolist(), self._path_ends[ids + 1].tolist(), strict=True)
        return [str(self._path_bytes[start:end], "utf-8") for start, end in spans]

    def column(self, name: str) -> Column:
        if name not in self._columns:
            with self.reading():
                feature = self.features[name]
                self._columns[name] = Column(feature, *self.cache.matrix(feature, self.version))
        return self._columns[name]

    def has(self, image: int) -> bool:
        return 0 < image < len(self.cases) and bool(self.cases[image] >= 0)

    @cached_property
    def slide_of(self) -> Array:
        """For each cbir_id, the first id among the tiles or frames of its file."""
        with self.reading() as db:
            rows = db.arrow("SELECT cbir_id, min(cbir_id) OVER (PARTITION BY content_hash) FROM cbir_items")
        firsts = np.full_like(self.cases, -1)
        firsts[rows.column(0).to_numpy()] = rows.column(1).to_numpy()
        return frozen(firsts)

    @cached_property
    def filters(self) -> Filters:
        return Filters(self.reading, len(self.cases))

    @cached_property
    def describer(self) -> Describer:
        with self.reading() as db:
            return Describer.of(db)

    def transform(self, feature: str) -> Transform:
        if feature not in self._transforms:
            with self.reading() as db:
                self._transforms[feature] = read_transform(db, self.features[feature])
        return self._transforms[feature]

    def labelled(self, label: str | None, classes: Sequence[str]) -> Array:
        """For each cbir_id, whether it has one of these classes in a column, or among its own labels."""
        if (label, classes) not in self._labelled:
            if label not in self._label_tables:
                with self.reading() as db:
                    self._label_tables[label] = read_label_table(db, label)
            images, places, names = self._label_tables[label]
            members = np.zeros(len(self.cases), bool)
            members[images[np.isin(names, classes)[places]]] = True
            self._labelled[label, classes] = members
        return self._labelled[label, classes]

    @cached_property
    def calibrations(self) -> dict[str, tuple[str | None, Calibration]]:
        with self.reading() as db:
            return read_calibrations(db)

    def space(self, terms: Sequence[Term], indexed: bool = True) -> Space:
        if (space := self._spaces.get((terms, indexed))) is None:
            with self.reading() as db:
                if (space := self._spaces.get((terms, indexed))) is None:
                    space = Space(terms, {term.feature: self.column(term.feature) for term in terms})
                    if indexed:
                        space.attach_index(db, self.cache)
                    self._spaces[terms, indexed] = space
        return space

    def fill_cache(self) -> None:
        """Build now what the first search would otherwise wait for, and drop what no metric needs."""
        if self._db.path is not None:
            with LOADING:
                for metric in self.metrics.values():
                    for node in metric.nodes():
                        self.space(node.terms, indexed=node is metric)
                self.cache.keep_only(self.cache.used)
