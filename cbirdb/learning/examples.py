"""What learning takes and gives, as plain data."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.metric import Metric
from cbirdb.transform import Transform

_PLACED_CASES = 20_000  # the largest cases are put into folds one by one, and the others dealt out


class _Memory:
    """Reads a feature's rows for all the ids when the first is asked for, and keeps them."""

    def __init__(self, ids: Ids, read: Callable[[str, Ids], Array]) -> None:
        self._ids = ids = np.sort(ids)
        self._whole = cache(lambda feature: read(feature, ids))

    def __call__(self, feature: str, wanted: Ids) -> Array:
        return self._whole(feature)[np.searchsorted(self._ids, wanted)]


@dataclass(frozen=True)
class Examples:
    """Labelled images, a row each."""

    ids: Ids
    labels: Array  # row x class, boolean; every row has at least one
    classes: tuple[str, ...]
    cases: Ids  # equal for views of one case
    kinds: Mapping[str, str]  # of each feature that there is
    read: Callable[[str, Ids], Array]  # a feature's rows for some of the ids, so a sample reads only its own

    def __len__(self) -> int:
        return len(self.ids)

    def vectors(self, feature: str) -> Array:
        return self.read(feature, self.ids)

    def take(self, rows: Array) -> "Examples":
        """Some of the rows, by position or by mask. The classes stay, even those left with no image."""
        return replace(self, ids=self.ids[rows], labels=self.labels[rows], cases=self.cases[rows])

    def in_memory(self) -> "Examples":
        """For a sample that many folds and metrics ask for: a read of scattered rows scans a whole table."""
        return self if isinstance(self.read, _Memory) else replace(self, read=_Memory(self.ids, self.read))

    def sample(self, most: int) -> "Examples":
        """At most so many rows. Small classes are kept whole before large ones are."""
        if len(self) <= most:
            return self
        rng, turn = np.random.default_rng(0), np.full(len(self), np.inf)
        for members in map(np.flatnonzero, self.labels.T):
            turn[members] = np.minimum(
                turn[members], rng.permutation(len(members)) + rng.random(len(members))
            )
        return self.take(np.sort(np.argsort(turn)[:most]))

    def folds(self, count: int) -> Iterator[Array]:
        """Masks of held-out rows. A case is never split, and classes are spread as evenly as can be."""
        cases, case_of = np.unique(self.cases, return_inverse=True)
        held = np.zeros((len(cases), len(self.classes)))
        np.add.at(held, case_of, self.labels / np.maximum(self.labels.sum(axis=0), 1))
        shuffled = np.random.default_rng(0).permutation(len(cases))
        fold_of, filled = np.empty(len(cases), int), np.zeros((min(count, len(cases)), len(self.classes)))
        order = shuffled[np.argsort(-held.max(axis=1)[shuffled], kind="stable")]
        placed, dealt = np.split(order, [_PLACED_CASES])
        for case in placed:
            fold_of[case] = np.argmin(filled @ held[case] + 1e-9 * filled.sum(axis=1))
            filled[fold_of[case]] += held[case]
        by_class = dealt[np.argsort(held.argmax(axis=1)[dealt], kind="stable")]
        fold_of[by_class] = np.arange(len(dealt)) % max(len(filled), 1)
        return (fold_of[case_of] == fold for fold in range(len(filled)))


@dataclass(frozen=True)
class Trained:
    """A metric, and the derived features that its terms name."""

    metric: Metric
    transforms: Mapping[str, Transform] = field(default_factory=dict)
    notes: Mapping[str, Any] = field(default_factory=dict)  # JSON: what was chosen, for people to read
