"""The semantic metric: images are near when a classifier scores them alike, and when they look alike."""

import numpy as np

from cbirdb.arrays import Array
from cbirdb.learning.examples import Examples, Trained
from cbirdb.metric import Metric, Term
from cbirdb.progress import Progress, silent
from cbirdb.transform import Transform, signed_root, similarities, standardised


def fit_learned(examples: Examples, name: str, progress: Progress) -> Trained:
    from sklearn.kernel_ridge import KernelRidge
    from sklearn.utils.extmath import randomized_svd

    examples, inputs = examples.sample(1500), tuple(examples.kinds)
    values = np.hstack([signed_root(examples.vectors(feature)) for feature in inputs])
    center, scale = values.mean(axis=0), values.std(axis=0) + 1e-3
    values = standardised(values, center, scale, 3)
    _, spread, axes = randomized_svd(values, 64, n_iter=1, random_state=0)
    axes = axes.T / np.sqrt(spread + 1e-3)
    axes /= np.sqrt(2 * (values @ axes).var(axis=0).sum()) + 1e-6
    points = (values @ axes).astype(np.float64)
    worth = examples.labels @ (len(examples) / np.maximum(examples.labels.sum(axis=0), 1))
    ridge = KernelRidge(kernel="precomputed").fit(similarities(points, points), examples.labels * 1.0, worth)
    look = {"center": center, "scale": scale, "clip": np.array([3.0]), "axes": axes}
    look = {key: np.asarray(numbers, np.float64) for key, numbers in look.items()}
    scores = {**look, "landmarks": points, "weights": 8 * ridge.dual_coef_}
    transforms = {
        f"{name}_scores": Transform("class_scores", inputs, scores, len(examples.classes)),
        f"{name}_look": Transform("components", inputs, look, axes.shape[1]),
    }
    progress(f"training {name}", 1, 1)
    return Trained(Metric(tuple(Term(feature, "euclidean") for feature in transforms)), transforms)


def class_probabilities(training: Examples, queries: Examples) -> Array:
    """Query x class, from a classifier that has seen the training images alone."""
    return fit_learned(training, "audit", silent).transforms["audit_scores"].apply(queries.vectors)
