"""Derived features: what a trained metric computes from the stored ones. Arrays and names, never code."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cbirdb.arrays import Array
from cbirdb.features import texture_names
from cbirdb.jit import inner_kernel

_ROWS_IN_CACHE = 128
_EXP_SERIES = np.array([1 / math.factorial(power) for power in range(11, -1, -1)])
_LEAST_LOG_SCORE = -30.0  # keeps a vector of scores from zero in float32, where its cosine is undefined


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


def rooted(values: Array, which: Array) -> Array:
    """With the square root taken in the columns where `which` is set. A negative value there counts as 0."""
    return np.where(which != 0, np.sqrt(np.maximum(values, 0)), values)


def own_components(arrays: Mapping[str, Array], features: Sequence[Array]) -> list[Array]:
    """Each input on its own principal axes."""
    parts = []
    for place, values in enumerate(features):
        root, center, scale, axes = (arrays[f"{key}_{place}"] for key in ("root", "center", "scale", "axes"))
        parts.append(standardised(rooted(values, root), center, scale, arrays["clip"].item()) @ axes)
    return parts


def _components(arrays: Mapping[str, Array], *features: Array) -> Array:
    return np.asarray(np.hstack(own_components(arrays, features)) @ arrays["mix"])


def as_landmarks(points: Array, share: float) -> Array:
    """The form in which one matrix product gives the exponents of `similarities`."""
    squares = np.square(points).sum(axis=1, keepdims=True)
    return np.hstack([2 * points, np.full_like(squares, -1), math.log(share) - squares])


def similarities(parts: Sequence[Array], landmarks: Sequence[Array]) -> Array:
    """Point x landmark: the sum over the features of share * exp(-|point - landmark|^2)."""
    total = np.zeros((len(parts[0]), len(landmarks[0])), parts[0].dtype)
    for points, marks in zip(parts, landmarks, strict=True):
        squares = np.square(points).sum(axis=1, keepdims=True)
        points = np.hstack([points, squares, np.ones_like(squares)])
        for start in range(0, len(points), _ROWS_IN_CACHE):
            rows = slice(start, start + _ROWS_IN_CACHE)
            _add_exp(total[rows].ravel(), (points[rows] @ marks.T).ravel())
    return total


@inner_kernel
def _add_exp(total: Array, exponents: Array) -> None:
    """To 14 digits, as 2^k exp(rest). NumPy vectorises its own for float64 only with AVX-512."""
    for i in range(len(total)):
        exponent = max(np.float64(exponents[i]), -700.0)
        twos = np.floor(exponent * (1 / math.log(2)) + 0.5)
        rest, series = exponent - twos * math.log(2), 0.0
        for power in range(len(_EXP_SERIES)):
            series = series * rest + _EXP_SERIES[power]
        total[i] += series * np.int64(np.int64(np.int32(twos) + 1023) << 52).view(np.float64)


def _class_scores(arrays: Mapping[str, Array], *features: Array) -> Array:
    """Shares that sum to 1 where classes are exclusive, and else a chance for each class by itself."""
    landmarks = [arrays[f"landmarks_{place}"] for place in range(len(features))]
    parts = own_components(arrays, features)
    logits = np.tile(arrays["bias"], (len(parts[0]), 1))
    for start in range(0, len(logits), _ROWS_IN_CACHE):
        rows = slice(start, start + _ROWS_IN_CACHE)
        logits[rows] += similarities([points[rows] for points in parts], landmarks) @ arrays["weights"]
    exclusive = arrays["exclusive"].item()
    totals = np.logaddexp.reduce(logits, axis=1, keepdims=True) if exclusive else np.logaddexp(logits, 0)
    return np.asarray(np.exp(np.maximum(logits - totals, _LEAST_LOG_SCORE)))


METHODS: dict[str, Callable[..., Array]] = {
    "selection": _selection,
    "bin_selection": _bin_selection,
    "components": _components,
    "class_scores": _class_scores,
}
