"""Class scores by kernel ridge regression, with every class counting the same."""

import numpy as np

from cbirdb.arrays import Array
from cbirdb.learning.embedding import Embedding, worth
from cbirdb.learning.examples import Examples
from cbirdb.threads import streamed
from cbirdb.transform import Transform, as_landmarks, similarities

MOST_EXACT, MOST_EXAMPLES = 5000, 50_000
LANDMARKS = 2000  # beyond MOST_EXACT images. Every stored image is compared with each.
PENALTY = 0.25
# The penalty shrinks a small class's scores most, even at equal weight. It gets back this much for each
# factor of e that it is smaller than the largest, up to a limit: a class of one must not win every doubt.
_LIFT, _MOST_RARITY = 0.05, 8.0
_BATCH = 2048
_ABSENT = -10.0  # the score of a class that has no example


def fit_classifier(examples: Examples, embedding: Embedding, sharpness: float) -> Transform:
    """`sharpness` turns the regression's scores, about 0 for no and 1 for yes, into logits."""
    exclusive = bool(examples.labels.sum(axis=1).max() == 1)
    examples = examples.sample(MOST_EXAMPLES)
    parts, weights = embedding.parts(examples), worth(examples.labels)
    usual = np.average(examples.labels, axis=0, weights=weights)
    chosen = np.isin(
        examples.ids, examples.sample(MOST_EXACT if len(examples) <= MOST_EXACT else LANDMARKS).ids
    )
    landmarks = [
        as_landmarks(points[chosen].astype(np.float64), share)
        for points, share in zip(parts, embedding.shares.values(), strict=True)
    ]
    if chosen.all():
        slopes = _exact(parts, landmarks, examples.labels - usual, weights)
    else:
        slopes = _through_landmarks(parts, chosen, landmarks, examples.labels - usual, weights)

    counts = examples.labels.sum(axis=0)
    lift = _LIFT * np.log(np.minimum(counts.max() / np.maximum(counts, 1), _MOST_RARITY))
    arrays = {
        **embedding.arrays,
        **{f"landmarks_{place}": marks for place, marks in enumerate(landmarks)},
        "weights": sharpness * slopes.astype(np.float64, order="C"),
        "bias": sharpness * np.where(counts > 0, usual + lift - 0.5, _ABSENT),
        "exclusive": np.array([float(exclusive)]),
    }
    return Transform("class_scores", embedding.inputs, arrays, len(examples.classes))


def _exact(parts: list[Array], landmarks: list[Array], targets: Array, weights: Array) -> Array:
    from sklearn.kernel_ridge import KernelRidge

    kernel = similarities(parts, [marks.astype(np.float32) for marks in landmarks])
    ridge = KernelRidge(alpha=PENALTY, kernel="precomputed")
    return np.asarray(ridge.fit(kernel, targets.astype(np.float32), weights.astype(np.float32)).dual_coef_)


def _through_landmarks(
    parts: list[Array], chosen: Array, landmarks: list[Array], targets: Array, weights: Array
) -> Array:
    """The same loss over all the points, among functions of the landmarks alone (Nystroem's method)."""
    from scipy.linalg import cho_factor, cho_solve

    def sums(start: int) -> tuple[Array, Array, Array]:
        """Of a batch: the kernel's rows for the landmarks in it, and its share of the normal equations."""
        rows = slice(start, start + _BATCH)
        # In float64, because the normal equations square the condition number.
        near = similarities([points[rows].astype(np.float64) for points in parts], landmarks)
        own, roots = near[chosen[rows]], np.sqrt(weights[rows])[:, None]
        near *= roots
        return own, near.T @ near, near.T @ (targets[rows] * roots)

    gram = np.eye(len(landmarks[0])) * 1e-4  # two landmarks may be the same picture
    moments, done = np.zeros((len(gram), targets.shape[1])), 0
    for own, squares, products in streamed(sums, range(0, len(targets), _BATCH), ahead=1):
        gram[done : done + len(own)] += PENALTY * own
        gram += squares
        moments += products
        done += len(own)
    return np.asarray(cho_solve(cho_factor(gram, overwrite_a=True), moments))
