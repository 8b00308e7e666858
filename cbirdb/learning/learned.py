"""The semantic metric: images are near when a classifier scores them alike, and when they look alike."""

import numpy as np

from cbirdb.arrays import Array
from cbirdb.learning.classifier import fit_classifier
from cbirdb.learning.embedding import MOST_EXAMPLES, Embedding, applied, fit_embedding, principal_axes, spread
from cbirdb.learning.examples import Examples, Trained
from cbirdb.metric import Metric, Term
from cbirdb.progress import Progress
from cbirdb.transform import Transform

LOOK_SIZE = 32
LOOK_WEIGHT = 0.2
# A ranking does best when it follows the likeliest class, so its scores are surer than the evidence is.
RANKING_SHARPNESS, HONEST_SHARPNESS = 16.0, 6.0
_SHRINKAGE = 0.01  # a direction with less than this share of the differences between views is hardly damped
_FEW_VIEWS = 50  # with so many second views, half of their evidence is believed
_HAND = 8  # views


def fit_learned(examples: Examples, name: str, progress: Progress) -> Trained:
    progress(f"training {name}", 0, 2)
    embedding = fit_embedding(examples)
    progress(f"training {name}", 1, 2)
    scores, look = f"{name}_scores", f"{name}_look"
    transforms = {
        scores: fit_classifier(examples, embedding, RANKING_SHARPNESS),
        look: _fit_look(examples, embedding),
    }
    progress(f"training {name}", 2, 2)
    metric = Metric((Term(scores, "cosine"), Term(look, "euclidean", LOOK_WEIGHT)))
    shares = {feature: round(share, 3) for feature, share in embedding.shares.items()}
    return Trained(metric, transforms, {"shares": shares})


def class_probabilities(training: Examples, queries: Examples) -> Array:
    """Query x class, from a classifier that has seen the training images alone."""
    classifier = fit_classifier(training, fit_embedding(training), HONEST_SHARPNESS)
    return applied(classifier, queries)


def _fit_look(examples: Examples, embedding: Embedding) -> Transform:
    """Damps the directions in which views of one case differ, such as light, zoom and the mask's edge."""
    examples = _whole_cases(examples)
    parts = embedding.parts(examples)
    stretch = np.repeat(np.sqrt([*embedding.shares.values()]), [part.shape[1] for part in parts])
    points = np.hstack(parts) * stretch
    points -= points.mean(axis=0)
    _, group, views = np.unique(
        np.column_stack([examples.cases, examples.labels]), axis=0, return_inverse=True, return_counts=True
    )
    sums = np.zeros((len(views), points.shape[1]))
    np.add.at(sums, group, points)
    differences = points - (sums / views[:, None])[group]
    variances, axes = np.linalg.eigh(differences.T @ differences)
    second_views = len(points) - len(views)
    belief = second_views / (second_views + _FEW_VIEWS)
    axes /= np.sqrt(belief * variances.clip(0) / (variances.sum() + 1e-9) + _SHRINKAGE)
    axes = axes @ principal_axes(points @ axes, LOOK_SIZE)
    mix = stretch[:, None] * axes / (np.sqrt(2) * spread(points @ axes))
    return Transform("components", embedding.inputs, {**embedding.arrays, "mix": mix}, mix.shape[1])


def _whole_cases(examples: Examples) -> Examples:
    """A sample that keeps views together. One of single images would hold few pairs in a large collection."""
    _, case, views = np.unique(examples.cases, return_inverse=True, return_counts=True)
    rng = np.random.default_rng(0)
    # A slide's thousands of tiles are dealt into small hands, or one slide would fill the sample.
    _, hand = np.unique(case * len(case) + rng.integers(-(-views[case] // _HAND)), return_inverse=True)
    turn = rng.permutation(hand.max() + 1)[hand]
    return examples.take(np.sort(np.argsort(turn, kind="stable")[:MOST_EXAMPLES]))
