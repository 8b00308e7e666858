"""Ranking a gallery for many queries by brute force, in the order that a search gives.

All pairs are compared in float32. Near ties among the first places are then settled as a search settles them.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.distances import crossed, distance_for
from cbirdb.hierarchy import descend, shortlist_size
from cbirdb.learning.embedding import applied
from cbirdb.learning.examples import Examples, Trained
from cbirdb.learning.pairs import ROUNDING, all_pairs
from cbirdb.metric import Metric
from cbirdb.threads import CORES, streamed

Result = TypeVar("Result")

NOTHING = -1  # fills a ranking where the query's own case was left out
USUAL = 0  # stands for the length of shortlist that a search takes
PAIRS_IN_BLOCK = 1_000_000
QUERIES_IN_BLOCK = 128


class Ranking(NamedTuple):
    """By the root of a metric, with a row for each query of a block."""

    block: slice
    distances: Array  # to each row of the gallery
    found: Ids  # rows of the gallery, nearest first


class Ranker:
    """Reads every vector when it is made, so that other threads can rank without the database."""

    def __init__(self, trained: Trained, queries: Examples, gallery: Examples) -> None:
        self._metric, self._queries, self._gallery = trained.metric, queries, gallery
        kinds = {**gallery.kinds, **dict.fromkeys(trained.transforms, "vector")}
        terms = [term for node in trained.metric.nodes() for term in node.terms]
        self._codes = {term.name: distance_for(term.distance, kinds[term.feature]).code for term in terms}
        self._asking, self._held = _vectors(trained, queries), _vectors(trained, gallery)
        # Ties go to the lower id, so images are known here by their places among the ids.
        self._rows = np.argsort(gallery.ids)
        self._places = np.argsort(self._rows)
        self._voters = {
            branch.classes: in_classes(gallery, branch.classes)[self._rows]
            for node in trained.metric.nodes()
            for branch in node.branches
        }

    def each_block(self, job: Callable[[Ranking], Result], exact: int) -> Iterator[Result]:
        """A job's result for each block of queries, in order, worked out on all cores.

        The first `exact` places, and a hierarchy's usual shortlist, are exactly those of a search.
        """
        if self._metric.branches:
            exact = max(exact, shortlist_size(len(self._gallery)))
        count = len(self._queries)
        size = max(1, min(QUERIES_IN_BLOCK, PAIRS_IN_BLOCK // len(self._gallery), -(-count // CORES)))
        blocks = (slice(start, start + size) for start in range(0, count, size))
        return streamed(lambda block: job(self._rank(block, exact)), blocks, ahead=2)

    def reranked(
        self, ranking: Ranking, depth: int | None = None, shortlists: Sequence[int] = (USUAL,)
    ) -> list[Ids]:
        """For each length of shortlist, the first `depth` places, or all, once a hierarchy has voted."""
        found = [ranking.found[:, :depth].copy() for _ in shortlists]
        if not (self._metric.branches and shortlists):
            return found
        for row, (order, distances) in enumerate(zip(ranking.found, ranking.distances, strict=True)):
            allowed = int(np.count_nonzero(order != NOTHING))
            sizes = [min(shortlist or shortlist_size(allowed), allowed) for shortlist in shortlists]
            first = order[: max(sizes)]
            descents = self._descents(ranking.block.start + row, first, distances[first], sizes)
            for places, reordered in zip(found, descents, strict=True):
                places[row, : len(reordered)] = reordered[:depth]
        return found

    def _rank(self, block: slice, exact: int) -> Ranking:
        distances = self._total(self._metric, lambda code, asking, held: all_pairs(code, asking[block], held))
        own = self._queries.cases[block, None] == self._gallery.cases
        # The bits of a distance sort as it does, and one integer sorts far faster than `argsort` does.
        keys = distances.astype(np.float32).view(np.uint32).astype(np.uint64) << 32
        keys |= self._places.astype(np.uint64)
        keys[own] |= np.uint64(1 << 63)
        keys.sort()
        found = self._rows[keys.astype(np.uint32)]
        weight = sum(term.weight for term in self._metric.terms)
        for row, allowed in enumerate(len(self._gallery) - own.sum(axis=1)):
            found[row, allowed:] = NOTHING
            order, slack = found[row, :allowed], ROUNDING * (weight + distances[row].max())
            self._settle(block.start + row, order, distances[row, order], exact, slack)
        return Ranking(block, distances, found)

    def _settle(self, query: int, order: Ids, distances: Array, exact: int, slack: float) -> None:
        """Measure again those that rounding may have swapped in or into the first places, and reorder."""
        if not len(order):
            return
        count = np.count_nonzero(distances <= distances[:exact][-1] + 2 * slack)
        order, distances = order[:count], distances[:count]
        tied = np.flatnonzero(np.diff(distances) <= 2 * slack)
        if len(tied):
            unsure = np.union1d(tied, tied + 1)
            distances[unsure] = self._measure(self._metric, query, order[unsure])
            order[:] = order[np.lexsort((self._places[order], distances))]

    def _descents(self, query: int, first: Ids, distances: Array, sizes: Sequence[int]) -> Iterator[Ids]:
        """So many of the first rows, in their new order. Each node measures them once for all the sizes."""
        places = self._places[first]

        @cache
        def measured(node: Metric) -> Array:
            by_place = np.empty(len(self._gallery))
            by_place[places] = self._measure(node, query, first)
            return by_place

        for size in sizes:
            reordered, _, _ = descend(
                self._metric,
                places[:size],
                distances[:size],
                members=lambda branch, some: self._voters[branch.classes][some],
                measure=lambda node, some: measured(node)[some],
            )
            yield self._rows[reordered]

    def _measure(self, node: Metric, query: int, rows: Ids) -> Array:
        def in_float64(code: int, asking: Array, held: Array) -> Array:
            return crossed(code, asking[query, None].astype(np.float64), held[rows].astype(np.float64))

        return self._total(node, in_float64).ravel()

    def _total(self, node: Metric, compare: Callable[[int, Array, Array], Array]) -> Array:
        weighted = (
            term.weight
            * compare(self._codes[term.name], self._asking[term.feature], self._held[term.feature])
            for term in node.terms
            if term.weight
        )
        return np.asarray(sum(weighted))


def in_classes(examples: Examples, classes: tuple[str, ...]) -> Array:
    return np.asarray(examples.labels[:, [name in classes for name in examples.classes]].any(axis=1))


def feature_vectors(trained: Trained, examples: Examples, feature: str) -> Array:
    """The rows of a stored feature, or of one that training derived."""
    if transform := trained.transforms.get(feature):
        return applied(transform, examples)
    return examples.vectors(feature)


def _vectors(trained: Trained, examples: Examples) -> dict[str, Array]:
    return {feature: feature_vectors(trained, examples, feature) for feature in trained.metric.features()}
