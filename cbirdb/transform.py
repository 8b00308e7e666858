"""Derived features: what a trained metric computes from the stored ones. Arrays and names, never code."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from cbirdb.arrays import Array


@dataclass(frozen=True)
class Transform:
    method: str  # a key of METHODS
    inputs: tuple[str, ...]  # stored features
    arrays: Mapping[str, Array]  # float64, as the store gives them back
    size: int

    def apply(self, vectors: Callable[[str], Array]) -> Array:
        """A row of float32 for each row of the inputs."""
        return METHODS[self.method](self.arrays, *map(vectors, self.inputs)).astype(np.float32, order="C")


METHODS: dict[str, Callable[..., Array]] = {}
