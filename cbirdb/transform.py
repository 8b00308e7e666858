"""Derived features: what a trained metric computes from the stored ones. Arrays and names, never code."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from cbirdb.arrays import Array
from cbirdb.features import texture_names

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


def feature_components(arrays: Mapping[str, Array], place: int, values: Array) -> Array:
    """The input at this place, on its own principal axes."""
    root, center, scale, axes = (arrays[f"{key}_{place}"] for key in ("root", "center", "scale", "axes"))
    return np.asarray(standardised(rooted(values, root), center, scale, arrays["clip"].item()) @ axes)


def _components(arrays: Mapping[str, Array], *features: Array) -> Array:
    parts = [feature_components(arrays, place, values) for place, values in enumerate(features)]
    return np.asarray(np.hstack(parts) @ arrays["mix"])


def similarities(points: Array, landmarks: Array) -> Array:
    """Point x landmark: the Gaussian kernel exp(-|p - l|^2)."""
    exponents: Array = 2 * points @ landmarks.T
    exponents -= np.einsum("ij,ij->i", points, points)[:, None]
    exponents -= np.einsum("ij,ij->i", landmarks, landmarks)
    return np.exp(exponents, out=exponents)


def _class_scores(arrays: Mapping[str, Array], *features: Array) -> Array:
    """Shares that sum to 1 where classes are exclusive, and else a chance for each class by itself."""
    near = similarities(_components(arrays, *features), arrays["landmarks"])
    logits = near @ arrays["weights"] + arrays["bias"]
    exclusive = arrays["exclusive"].item()
    totals = np.logaddexp.reduce(logits, axis=1, keepdims=True) if exclusive else np.logaddexp(logits, 0)
    return np.asarray(np.exp(np.maximum(logits - totals, _LEAST_LOG_SCORE)))


METHODS: dict[str, Callable[..., Array]] = {
    "selection": _selection,
    "bin_selection": _bin_selection,
    "components": _components,
    "class_scores": _class_scores,
}
