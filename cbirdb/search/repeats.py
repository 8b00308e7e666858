"""A statement that searches by one stored image after another, as a LATERAL join does."""

import threading
from functools import cached_property

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.search.batch import Batch
from cbirdb.search.search import Search

_LONGEST_RUN = 4096  # images


class Repeats:
    """DuckDB asks for a row at a time, mostly in rising order of id. So each miss also searches by the images
    that follow, on all cores, but never by more in all than twice as many as were asked for."""

    def __init__(self, first: Search, key: object) -> None:
        """`key` tells the searches that differ from the first only in their image."""
        self.key, self._first, self._lock = key, first, threading.Lock()
        self._waiting: dict[int, tuple[Ids, Array]] = {}
        self._asked = self._searched = 0

    @cached_property
    def _batch(self) -> Batch:
        return Batch(self._first)

    @cached_property
    def _done(self) -> Array:
        return np.zeros(len(self._first.snapshot.cases), bool)

    def answer(self, image: int) -> tuple[Ids, Array, list[str]] | None:
        """The ids, distances and paths. None for an id that the metric cannot search by."""
        ids = self._first.space.ids
        with self._lock:
            self._asked += 1
            if image not in self._waiting:
                place = int(np.searchsorted(ids, image))
                if place == len(ids) or ids[place] != image:
                    return None
                self._search(image, ids[place + 1 :])
            found, distances = self._waiting.pop(image)
        return found, distances, self._first.snapshot.paths(found)

    def _search(self, image: int, following: Ids) -> None:
        spare = min(2 * self._asked - self._searched - 1, _LONGEST_RUN)
        ahead = following[: spare if spare >= min(self._asked // 2, _LONGEST_RUN) else 0]
        run = np.append(image, ahead[~self._done[ahead]])
        self._done[run], self._searched = True, self._searched + len(run)
        for found in self._batch.each(run):
            for query, ids, distances in zip(found.queries.tolist(), found.ids, found.distances, strict=True):
                self._waiting[query] = ids[ids > 0], distances[ids > 0]
