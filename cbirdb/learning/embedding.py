"""One space for all of a collection's features, where each counts by how well it tells the classes apart."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from cbirdb.arrays import Array
from cbirdb.learning.examples import Examples
from cbirdb.transform import Transform, feature_components, rooted, standardised

MOST_EXAMPLES = 2500
FEATURE_AXES, AXES = 128, 256  # of one feature, and of all together
CLIP = 3.0
BATCH = 1024  # images; the inputs can be wide
_WHITENING = 0.125  # the power of its variance that an axis is divided by; 0.5 would make all axes equal
_LEAST_MERIT = 0.01
_MERIT_POWER = 2.5
_FOLDS = 5


@dataclass(frozen=True)
class Embedding:
    inputs: tuple[str, ...]
    arrays: Mapping[str, Array]  # of the transform `components`
    shares: Mapping[str, float]  # each feature's part in the spread

    @property
    def transform(self) -> Transform:
        return Transform("components", self.inputs, self.arrays, self.arrays["mix"].shape[1])

    def followed_by(self, matrix: Array) -> "Embedding":
        return replace(self, arrays={**self.arrays, "mix": self.arrays["mix"] @ matrix})


def fit_embedding(examples: Examples) -> Embedding:
    """The mean square of the distance between two of its points is 1."""
    examples = examples.sample(MOST_EXAMPLES)
    folds = [held for held in examples.folds(_FOLDS) if held.any() and not held.all()]
    arrays, parts, weights = {"clip": np.array([CLIP])}, [], []
    for place, (feature, kind) in enumerate(examples.kinds.items()):
        values = examples.vectors(feature)
        arrays |= {f"{key}_{place}": array for key, array in _own_axes(values, kind).items()}
        parts.append(feature_components(arrays, place, values).astype(np.float32))
        # A wide feature holds more than a linear model gets out of it.
        weights.append(_merit(parts[-1], examples, folds) ** _MERIT_POWER * values.shape[1] ** 0.125)
    shares = np.array(weights) / sum(weights)
    stretch = np.repeat(np.sqrt(shares), [part.shape[1] for part in parts]).astype(np.float32)
    joined = np.hstack(parts) * stretch
    axes = principal_axes(joined, AXES)
    arrays["mix"] = stretch[:, None] * axes / (np.sqrt(2) * spread(joined @ axes))
    arrays = {key: array.astype(np.float64, order="C") for key, array in arrays.items()}
    return Embedding(tuple(examples.kinds), arrays, dict(zip(examples.kinds, shares.tolist(), strict=True)))


def applied(transform: Transform, examples: Examples) -> Array:
    batches = np.split(np.arange(len(examples)), range(BATCH, len(examples), BATCH))
    return np.vstack([transform.apply(examples.take(rows).vectors) for rows in batches])


def principal_axes(centred: Array, most: int) -> Array:
    """Column x axis, the widest first."""
    from sklearn.utils.extmath import randomized_svd

    count = min(most, *centred.shape)
    return np.asarray(randomized_svd(centred, count, n_iter=1, random_state=0)[2].T)


def spread(centred: Array) -> float:
    """The rows' root mean square length, or 1 where all are the same."""
    return float(np.sqrt(np.square(centred).sum(axis=1).mean())) or 1.0


def worth(labels: Array) -> Array:
    """A weight for each row, with a mean of 1, under which every class counts the same."""
    weights = labels @ (1 / np.maximum(labels.sum(axis=0), 1))
    return np.asarray(weights / weights.mean())


def _own_axes(values: Array, kind: str) -> dict[str, Array]:
    """What takes one feature to its principal components, with a spread of 1."""
    root = values.min(axis=0) >= 0  # counts, variances and energies have a long tail
    values = rooted(values, root)
    center, scale = values.mean(axis=0, dtype=np.float64), values.std(axis=0, dtype=np.float64)
    if kind == "histogram":  # a bin that is nearly always empty must not count as much as a full one
        scale += scale.mean()
    scale += 1e-5 * np.abs(center) + 1e-20
    values = standardised(values, center, scale, CLIP)
    axes = principal_axes(values, FEATURE_AXES)
    components = values @ axes
    variances = components.var(axis=0)
    damping = (variances + 1e-3 * variances.sum() + 1e-20) ** -_WHITENING
    axes *= damping / spread(components * damping)
    return {"root": root, "center": center, "scale": scale, "axes": axes}


def _merit(components: Array, examples: Examples, folds: list[Array]) -> float:
    """The share of the labels' variance that ridge regression on one feature explains, in unseen cases."""
    weights = worth(examples.labels)
    targets = examples.labels - np.average(examples.labels, axis=0, weights=weights)
    targets *= np.sqrt(weights)[:, None]
    rows = np.column_stack([components, np.ones(len(examples))]) * np.sqrt(weights)[:, None]
    gram, moments = rows.T @ rows + np.eye(rows.shape[1]), rows.T @ targets
    explained = 0.0
    for held in folds:
        unseen, truth = rows[held], targets[held]
        slopes = np.linalg.solve(gram - unseen.T @ unseen, moments - unseen.T @ truth)
        explained += np.square(truth).sum() - np.square(truth - unseen @ slopes).sum()
    return max(explained / max(float(np.square(targets).sum()), 1e-9), _LEAST_MERIT)
