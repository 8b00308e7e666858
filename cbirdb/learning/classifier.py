"""Class scores by kernel ridge regression, with every class counting the same."""

import numpy as np

from cbirdb.arrays import Array
from cbirdb.learning.embedding import BATCH, Embedding, applied, worth
from cbirdb.learning.examples import Examples
from cbirdb.transform import Transform, similarities

MOST_LANDMARKS, MOST_EXAMPLES = 5000, 50_000
PENALTY = 0.2
# The penalty shrinks a small class's scores most, even at equal weight. It gets back this much for each
# factor of e that it is smaller than the largest, up to a limit: a class of one must not win every doubt.
_LIFT, _MOST_RARITY = 0.05, 8.0
_ABSENT = -10.0  # the score of a class that has no example


def fit_classifier(examples: Examples, embedding: Embedding, sharpness: float) -> Transform:
    """`sharpness` turns the regression's scores, about 0 for no and 1 for yes, into logits."""
    exclusive = bool(examples.labels.sum(axis=1).max() == 1)
    examples = examples.sample(MOST_EXAMPLES)
    points, weights = applied(embedding.transform, examples), worth(examples.labels)
    usual = np.average(examples.labels, axis=0, weights=weights)
    landmarks = points[np.isin(examples.ids, examples.sample(MOST_LANDMARKS).ids)]
    solve = _exact if len(landmarks) == len(points) else _through_landmarks
    slopes = solve(points, landmarks, examples.labels - usual, weights)

    counts = examples.labels.sum(axis=0)
    lift = _LIFT * np.log(np.minimum(counts.max() / np.maximum(counts, 1), _MOST_RARITY))
    arrays = {
        **embedding.arrays,
        "landmarks": landmarks.astype(np.float64),
        "weights": sharpness * slopes.astype(np.float64, order="C"),
        "bias": sharpness * np.where(counts > 0, usual + lift - 0.5, _ABSENT),
        "exclusive": np.array([float(exclusive)]),
    }
    return Transform("class_scores", embedding.inputs, arrays, len(examples.classes))


def _exact(points: Array, landmarks: Array, targets: Array, weights: Array) -> Array:
    from sklearn.kernel_ridge import KernelRidge

    ridge = KernelRidge(alpha=PENALTY, kernel="precomputed")
    ridge.fit(similarities(points, landmarks), targets.astype(np.float32), weights.astype(np.float32))
    return np.asarray(ridge.dual_coef_)


def _through_landmarks(points: Array, landmarks: Array, targets: Array, weights: Array) -> Array:
    """The same loss over all the points, among functions of the landmarks alone (Nystroem's method)."""
    from scipy.linalg import cho_factor, cho_solve

    landmarks = landmarks.astype(np.float64)  # the normal equations square the condition number
    gram, moments = PENALTY * similarities(landmarks, landmarks), 0.0
    gram[np.diag_indices_from(gram)] += 1e-5  # two landmarks may be the same picture
    for start in range(0, len(points), 4 * BATCH):
        rows = slice(start, start + 4 * BATCH)
        roots = np.sqrt(weights[rows])[:, None]
        near = similarities(points[rows].astype(np.float64), landmarks) * roots
        gram += near.T @ near
        moments += near.T @ (targets[rows] * roots)
    return np.asarray(cho_solve(cho_factor(gram, overwrite_a=True), moments))
