"""One query record for many stored images."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.index.bitmaps import ids_of
from cbirdb.index.many import nearest_to_each
from cbirdb.search import planner
from cbirdb.search.search import Search
from cbirdb.threads import streamed

LARGEST_K = 1024
_SHARE = 64  # queries that a thread takes at once; an interruption waits for them


class Neighbours(NamedTuple):
    """A row for each query. A query with fewer results than another is filled up with the id 0."""

    queries: Ids
    ids: Ids
    distances: Array


def shares_work(search: Search) -> bool:
    """Whether a batch of such searches goes through one kernel, instead of one by one."""
    query = search.query
    own_way = query.scan or query.slides or query.whole_slide or search.metric.branches
    altered = any(part is not None for part in (query.mask, query.box, query.more_like, query.less_like))
    return search.space.index is not None and 0 < query.count <= LARGEST_K and not own_way and not altered


class Batch:
    """A search by a stored image, made ready to run with others in that image's place."""

    def __init__(self, search: Search) -> None:
        self.search = search
        self._wanted = search.goal(search.query)._replace(among=search.filtered(search.query))
        self._allowed = ids_of(self._wanted.among)

    def each(self, queries: Ids) -> Iterator[Neighbours]:
        """On all cores, and in any order."""
        if not shares_work(self.search):
            return streamed(self._alone, queries.tolist())
        ordered = queries[np.argsort(self.search.space.places[queries])]
        shares = np.split(ordered, range(_SHARE, len(ordered), _SHARE))
        return streamed(self._together, shares) if len(shares) > 1 else map(self._together, shares)

    def _together(self, queries: Ids) -> Neighbours:
        query, index, allowed = self.search.query, self.search.space.index, self._allowed
        assert index is not None
        next_in_case = self.search.snapshot.next_in_case[: 0 if query.same_case else None]
        hopeless = planner.HOPELESS_SHARE * len(allowed)
        found = nearest_to_each(
            index.layout, index.tail, allowed, hopeless, self._wanted, query.reach, next_in_case, queries
        )
        return Neighbours(queries, *found)

    def _alone(self, image: int) -> Neighbours:
        first = self.search
        found = Search(replace(first.query, image=image), first.snapshot, first.name, first.metric).run()
        return Neighbours(np.array([image]), found.ids[None], found.distances[None])
