"""What learning takes and gives, as plain data."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.metric import Metric
from cbirdb.transform import Transform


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

    def sample(self, most: int, seed: int = 0) -> "Examples":
        """At most so many rows. Small classes are kept whole before large ones are."""
        if len(self) <= most:
            return self
        rng, turn = np.random.default_rng(seed), np.full(len(self), np.inf)
        for members in map(np.flatnonzero, self.labels.T):
            turn[members] = np.minimum(
                turn[members], rng.permutation(len(members)) + rng.random(len(members))
            )
        return self.take(np.sort(np.argsort(turn)[:most]))

    def folds(self, count: int, seed: int = 0) -> Iterator[Array]:
        """Masks of held-out rows. A case is never split, and classes are spread as evenly as can be."""
        cases, case_of = np.unique(self.cases, return_inverse=True)
        held = np.zeros((len(cases), len(self.classes)))
        np.add.at(held, case_of, self.labels / np.maximum(self.labels.sum(axis=0), 1))
        shuffled = np.random.default_rng(seed).permutation(len(cases))
        fold_of, filled = np.empty(len(cases), int), np.zeros((min(count, len(cases)), len(self.classes)))
        for case in shuffled[np.argsort(-held[shuffled].max(axis=1), kind="stable")]:
            fold_of[case] = np.argmin(filled @ held[case] + 1e-9 * filled.sum(axis=1))
            filled[fold_of[case]] += held[case]
        return (fold_of[case_of] == fold for fold in range(len(filled)))


@dataclass(frozen=True)
class Trained:
    """A metric, and the derived features that its terms name."""

    metric: Metric
    transforms: Mapping[str, Transform] = field(default_factory=dict)
    notes: Mapping[str, Any] = field(default_factory=dict)  # JSON: what was chosen, for people to read
