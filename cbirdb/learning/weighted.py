"""The combined distance: the best distance for each histogram, and weights learned from the labels."""

import numpy as np

from cbirdb.arrays import Array
from cbirdb.distances import DISTANCES
from cbirdb.errors import CbirError
from cbirdb.learning.examples import Examples, Trained
from cbirdb.learning.pairs import all_pairs
from cbirdb.learning.selection import Task
from cbirdb.metric import Metric, Term
from cbirdb.progress import Progress
from cbirdb.threads import streamed

MOST_EXAMPLES = 500
_SHARPNESS = 8.0  # the weights' sum at the start, for distances with a median of 1


def fit_weighted(examples: Examples, name: str, progress: Progress) -> Trained:
    """Terms that end with no weight are left out, so a search does not pay for them."""
    features = [feature for feature, kind in examples.kinds.items() if kind in ("histogram", "gaussian")]
    if not features:
        raise CbirError(f"'{name}' has no histogram or colour Gaussian to weigh: ingest with a preset.")
    examples = examples.sample(MOST_EXAMPLES)
    task = Task.of(np.zeros((len(examples),) * 2), examples.labels, examples.cases)
    terms, matrices = [], []
    read = ((examples.vectors(feature), examples.kinds[feature]) for feature in features)
    best = streamed(lambda each: _best_distance(*each, task), read)
    for done, (feature, (distance, matrix)) in enumerate(zip(features, best, strict=True)):
        progress(f"training {name}", done, len(features))
        usual = float(np.median(matrix)) or 1.0
        terms.append(Term(feature, distance, 1 / usual))
        matrices.append(matrix / np.float32(usual))
    shares = _shares(np.stack(matrices), task)
    progress(f"training {name}", len(features), len(features))
    metric = Metric(tuple(terms)).reweighted([t.weight * s for t, s in zip(terms, shares, strict=True)])
    notes = {"shares": {t.name: round(float(s), 3) for t, s in zip(terms, shares, strict=True) if s}}
    return Trained(Metric(tuple(term for term in metric.terms if term.weight)), notes=notes)


def _best_distance(rows: Array, kind: str, task: Task) -> tuple[str, Array]:
    """The distance with the best precision at 10 by itself, and its matrix."""
    fitting = (distance for distance in DISTANCES if kind in distance.kinds)
    matrices = {each.name: all_pairs(each.code, rows, rows).astype(np.float32) for each in fitting}
    return min(matrices.items(), key=lambda pair: task.loss(0.5, np.square(pair[1])))


def _shares(matrices: Array, task: Task) -> Array:
    """Neighbourhood components analysis: weights under which a soft nearest neighbour is most often a hit."""
    from scipy.optimize import minimize
    from scipy.special import softmax

    even = np.full(len(matrices), 1 / len(matrices))
    asking = task.hits.any(axis=1)
    if not asking.any():
        return even
    matrices, hits, barred = matrices[:, asking], task.hits[asking], task.color[asking]
    worth = (task.worth[asking] / task.worth[asking].sum()).astype(np.float32)
    flat = matrices.reshape(len(matrices), -1)

    def loss(weights: Array) -> tuple[float, Array]:
        chances = softmax(-(weights.astype(np.float32) @ flat).reshape(hits.shape) - barred, axis=1)
        right = (chances * hits).sum(axis=1, keepdims=True) + np.float32(0.05)  # bounds an outlier's pull
        slope = chances * (hits - (right - np.float32(0.05))) / right * worth[:, None]
        return -float(worth @ np.log(right.ravel())), (flat @ slope.ravel()).astype(np.float64)

    bounds = [(0, None)] * len(even)
    weights = minimize(loss, _SHARPNESS * even, jac=True, bounds=bounds, options={"maxiter": 30}).x
    weights[weights < 0.01 * weights.sum()] = 0
    return np.asarray(weights / weights.sum()) if weights.any() else even
