"""Ranking a gallery for many queries by brute force, in the order that a search gives."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.distances import crossed, distance_for
from cbirdb.hierarchy import descend, shortlist_size
from cbirdb.learning.examples import Examples, Trained
from cbirdb.metric import Branch, Metric
from cbirdb.threads import streamed

Result = TypeVar("Result")

NOTHING = -1  # fills a ranking where the query's own case was left out
PAIRS_IN_BLOCK = 250_000
QUERIES_IN_BLOCK = 64


class Ranking(NamedTuple):
    queries: slice  # the rows of the queries that this block answers
    found: Ids  # query x place: rows of the gallery, nearest first


def rank(
    trained: Trained,
    queries: Examples,
    gallery: Examples,
    shortlist: int | None = None,
    depth: int | None = None,
) -> Iterator[Ranking]:
    """Each query's ranking of the gallery, or its first `depth` places, a block of queries at a time."""
    ranker = Ranker(trained, queries, gallery)
    return ranker.each_block(lambda block: ranker.rank(block, shortlist, depth))


class Ranker:
    """Reads every vector when it is made, so that other threads can rank without the database."""

    def __init__(
        self, trained: Trained, queries: Examples, gallery: Examples, precision: type = np.float64
    ) -> None:
        """A search settles its order in float64. float32 is faster, and may swap near ties."""
        self._metric, self._queries, self._gallery = trained.metric, queries, gallery
        self._kinds = {**gallery.kinds, **dict.fromkeys(trained.transforms, "vector")}
        self._asking = _vectors(trained, queries, precision)
        self._held = self._asking if gallery is queries else _vectors(trained, gallery, precision)
        # `descend` breaks ties by the numbers it is given, so it gets each image's place among the ids.
        self._by_id = np.argsort(gallery.ids)
        self._cases = gallery.cases[self._by_id]
        self._voters = {
            branch.classes: in_classes(gallery, branch.classes)
            for node in trained.metric.nodes()
            for branch in node.branches
        }

    def each_block(self, job: Callable[[slice], Result]) -> Iterator[Result]:
        """A job's result for each block of queries, in order, worked out on all cores."""
        size = max(1, min(QUERIES_IN_BLOCK, PAIRS_IN_BLOCK // max(len(self._gallery), 1)))
        starts = range(0, len(self._queries), size)
        return streamed(job, (slice(start, start + size) for start in starts), ahead=2)

    def rank(self, block: slice, shortlist: int | None = None, depth: int | None = None) -> Ranking:
        return self.rank_for_each(block, [shortlist], depth)[0]

    def root_distances(self, block: slice) -> Array:
        """Query x row of the gallery."""
        return self._distances(self._metric, block, slice(None))

    def rank_for_each(
        self, block: slice, shortlists: list[int | None], depth: int | None, root: Array | None = None
    ) -> list[Ranking]:
        """A ranking for each length of shortlist. They share the root's distances."""
        distances = (self.root_distances(block) if root is None else root)[:, self._by_id]
        width = len(self._gallery) if depth is None else depth
        found = np.full((len(shortlists), len(distances), width), NOTHING, np.int64)
        for row, query in enumerate(range(len(self._queries))[block]):
            allowed = np.flatnonzero(self._cases != self._queries.cases[query])
            usual = shortlist_size(len(allowed))
            sizes = [(size or usual) if self._metric.branches else 0 for size in shortlists]
            nearest = allowed[_nearest_first(distances[row, allowed], max(width, *sizes))]
            for ranking, size in zip(found, sizes, strict=True):
                order = self._reranked(query, nearest, distances[row], size)[:width]
                ranking[row, : len(order)] = self._by_id[order]
        return [Ranking(block, ranking) for ranking in found]

    def _reranked(self, query: int, nearest: Ids, distances: Array, shortlist: int) -> Ids:
        if not shortlist:
            return nearest

        def members(branch: Branch, places: Ids) -> Array:
            return np.asarray(self._voters[branch.classes][self._by_id[places]])

        def measure(node: Metric, places: Ids) -> Array:
            return self._distances(node, slice(query, query + 1), self._by_id[places]).ravel()

        first = nearest[:shortlist]
        reordered, _, _ = descend(self._metric, first, distances[first], members, measure)
        return np.concatenate([reordered, nearest[shortlist:]])

    def _distances(self, node: Metric, queries: slice, rows: Ids | slice) -> Array:
        weighted = (
            term.weight
            * crossed(
                distance_for(term.distance, self._kinds[term.feature]).code,
                self._asking[term.feature][queries],
                self._held[term.feature][rows],
            )
            for term in node.terms
            if term.weight
        )
        return np.asarray(sum(weighted))


def in_classes(examples: Examples, classes: tuple[str, ...]) -> Array:
    return np.asarray(examples.labels[:, [name in classes for name in examples.classes]].any(axis=1))


def feature_vectors(trained: Trained, examples: Examples, feature: str) -> Array:
    """The rows of a stored feature, or of one that training derived."""
    transform = trained.transforms.get(feature)
    return transform.apply(examples.vectors) if transform else examples.vectors(feature)


def _vectors(trained: Trained, examples: Examples, precision: type) -> dict[str, Array]:
    return {
        feature: np.ascontiguousarray(feature_vectors(trained, examples, feature), precision)
        for feature in trained.metric.features()
    }


def _nearest_first(distances: Array, count: int) -> Ids:
    """The places of the `count` least distances. Ties keep their order."""
    if count >= len(distances):
        return np.argsort(distances, kind="stable")
    near = np.flatnonzero(distances <= np.partition(distances, count)[count])
    return near[np.argsort(distances[near], kind="stable")[:count]]
