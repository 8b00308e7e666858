"""The features that tell the classes apart best, each on its principal axes and with a share by its merit."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from cbirdb.arrays import Array
from cbirdb.learning.examples import Examples
from cbirdb.threads import streamed
from cbirdb.transform import Transform, own_components, rooted, standardised

Result = TypeVar("Result")

MOST_EXAMPLES = 2500
MOST_FEATURES, LEAST_SHARE = 8, 0.01
FEWEST_AXES, MOST_AXES = 48, 128  # a feature with the whole share keeps the most
CLIP = 3.0
_BATCH = 1024  # images; the inputs can be wide
_WHITENING = 0.125  # the power of its variance that an axis is divided by; 0.5 would make all axes equal
_LEAST_MERIT = 0.01
_MERIT_POWER = 2.5
_FOLDS = 5


@dataclass(frozen=True)
class Embedding:
    shares: Mapping[str, float]  # of the features that are kept; they sum to 1
    arrays: Mapping[str, Array]  # as `own_components` takes them

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(self.shares)

    def parts(self, examples: Examples) -> list[Array]:
        """Image x axis for each feature. The mean square of the distance between two images is about 1."""
        pieces = _in_batches(
            lambda read: own_components(self.arrays, [*map(read, self.inputs)]), self.inputs, examples
        )
        return [np.vstack(rows, dtype=np.float32) for rows in zip(*pieces, strict=True)]


def fit_embedding(examples: Examples) -> Embedding:
    examples = examples.sample(MOST_EXAMPLES)
    folds = [held for held in examples.folds(_FOLDS) if held.any() and not held.all()]

    def fit(feature: tuple[Array, str]) -> tuple[dict[str, Array], Array, float]:
        own, components = _own_axes(*feature)
        # A wide feature holds more than a linear model gets out of it.
        return (
            own,
            components,
            _merit(components, examples, folds) ** _MERIT_POWER * len(own["axes"]) ** 0.125,
        )

    read = ((examples.vectors(feature), kind) for feature, kind in examples.kinds.items())
    fitted = dict(zip(examples.kinds, streamed(fit, read, ahead=1), strict=True))
    weights = {feature: weight for feature, (*_, weight) in fitted.items()}
    best = sorted(weights, key=lambda feature: -weights[feature])[:MOST_FEATURES]
    best = [
        feature for feature in best if weights[feature] >= LEAST_SHARE * sum(map(weights.__getitem__, best))
    ]
    shares = {feature: weights[feature] / sum(map(weights.__getitem__, best)) for feature in best}

    arrays = {"clip": np.array([CLIP])}
    for place, (feature, share) in enumerate(shares.items()):
        own, components, _ = fitted[feature]
        count = max(FEWEST_AXES, round(share * MOST_AXES))
        own["axes"] = own["axes"][:, :count] / (np.sqrt(2) * spread(components[:, :count]))
        arrays |= {f"{key}_{place}": array.astype(np.float64, order="C") for key, array in own.items()}
    return Embedding(shares, arrays)


def applied(transform: Transform, examples: Examples) -> Array:
    return np.vstack(list(_in_batches(transform.apply, transform.inputs, examples)))


def _in_batches(
    job: Callable[[Callable[[str], Array]], Result], features: Sequence[str], examples: Examples
) -> Iterator[Result]:
    """A job's result for each batch's vectors, on all cores. Only the calling thread reads them."""
    batches = np.split(examples.ids, range(_BATCH, len(examples), _BATCH))
    read = ({feature: examples.read(feature, ids) for feature in features} for ids in batches)
    return streamed(lambda vectors: job(vectors.__getitem__), read, ahead=1)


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


def _own_axes(values: Array, kind: str) -> tuple[dict[str, Array], Array]:
    """What takes one feature to its principal components, and those of `values`, with a spread of 1."""
    root = values.min(axis=0) >= 0  # counts, variances and energies have a long tail
    values = rooted(values, root)
    center, scale = values.mean(axis=0, dtype=np.float64), values.std(axis=0, dtype=np.float64)
    if kind == "histogram":  # a bin that is nearly always empty must not count as much as a full one
        scale += scale.mean()
    scale += 1e-5 * np.abs(center) + 1e-20
    values = standardised(values, center, scale, CLIP)
    axes = principal_axes(values, MOST_AXES)
    components = values @ axes
    variances = components.var(axis=0)
    damping = (variances + 1e-3 * variances.sum() + 1e-20) ** -_WHITENING
    damping /= spread(components * damping)
    return {"root": root, "center": center, "scale": scale, "axes": axes * damping}, components * damping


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
    return max(float(explained) / max(float(np.square(targets).sum()), 1e-9), _LEAST_MERIT)
