"""Derived features: what a trained metric computes from the stored ones. Arrays and names, never code."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from cbirdb.arrays import Array
from cbirdb.features import texture_names


@dataclass(frozen=True)
class Transform:
    method: str  # a key of METHODS
    inputs: tuple[str, ...]  # stored features
    arrays: Mapping[str, Array]  # float64, as the store gives them back
    size: int

    def apply(self, vectors: Callable[[str], Array]) -> Array:
        """A row of float32 for each row of the inputs."""
        return METHODS[self.method](self.arrays, *map(vectors, self.inputs)).astype(np.float32, order="C")


def standardised(values: Array, center: Array, scale: Array, clip: float) -> Array:
    """In units of `scale`, and clipped, so that one wild ratio cannot outweigh the other values."""
    with np.errstate(over="ignore"):
        scaled: Array = np.subtract(values, center, dtype=np.float32)
        scaled /= scale.astype(np.float32)
    return scaled.clip(-clip, clip, out=scaled)


def _frozen(arrays: Mapping[str, Array], values: Array) -> Array:
    return standardised(values, arrays["center"], arrays["scale"], arrays["clip"].item())


def _selection(arrays: Mapping[str, Array], texture: Array) -> Array:
    return _frozen(arrays, texture_names.candidates(texture, arrays["which"].astype(np.int64)))


def _bin_selection(arrays: Mapping[str, Array], *histograms: Array) -> Array:
    return _frozen(arrays, np.hstack(histograms)[:, arrays["which"].astype(np.int64)])


def signed_root(values: Array) -> Array:
    return np.asarray(np.copysign(np.sqrt(np.abs(values)), values), np.float32)


def _components(arrays: Mapping[str, Array], *features: Array) -> Array:
    values = np.hstack([signed_root(rows) for rows in features])
    return np.asarray(_frozen(arrays, values) @ arrays["axes"])


def similarities(points: Array, landmarks: Array) -> Array:
    squares = np.square(points).sum(axis=1)[:, None] + np.square(landmarks).sum(axis=1)
    return np.asarray(np.exp(2 * points @ landmarks.T - squares))


def _class_scores(arrays: Mapping[str, Array], *features: Array) -> Array:
    logits = similarities(_components(arrays, *features), arrays["landmarks"]) @ arrays["weights"]
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


METHODS: dict[str, Callable[..., Array]] = {
    "selection": _selection,
    "bin_selection": _bin_selection,
    "components": _components,
    "class_scores": _class_scores,
}
