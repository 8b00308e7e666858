"""A share for each diagnosis, from a query's neighbours.

A trained metric's first ten results agree with one another more often than they are right, so their count
is no probability. A logistic model, fitted on queries that training never saw, turns it into one.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cbirdb.arrays import Array
from cbirdb.metric import Metric, is_scores

NEIGHBOURS = 10  # of each class
_PENALTY = 0.5
_ABSENT = -50.0  # the logit of a class that has no image to find


def nearest_by_class(distances: Array, labels: Array) -> Array:
    """Query x class x NEIGHBOURS: each class's least distances in order, filled up with infinity."""
    nearest = np.full((len(distances), labels.shape[1], NEIGHBOURS), np.inf)
    for place, members in enumerate(labels.T):
        least = np.sort(distances[:, members], axis=1)[:, :NEIGHBOURS]
        nearest[:, place, : least.shape[1]] = least
    return nearest


def own_scores(metric: Metric, vectors: Callable[[str], Array], shape: tuple[int, int]) -> Array:
    """Query x class: what the metric's classifier makes of each query. Without one, a half for all."""
    scored = [term.feature for term in metric.terms if is_scores(term.feature) and not metric.branches]
    scores = vectors(scored[0]) if scored else None
    return np.full(shape, 0.5) if scores is None or scores.shape != shape else scores.astype(float).clip(0, 1)


def _evidence(nearest: Array, scores: Array, scale: float, exclusive: bool) -> tuple[Array, Array]:
    """Query x class x cue, and whether the class has any image."""
    found = np.isfinite(nearest)
    present = found[:, :, 0]
    tenth = np.sort(nearest.reshape(len(nearest), -1), axis=1)[:, NEIGHBOURS - 1, None, None]
    votes = ((nearest <= tenth) & found).sum(axis=2)
    means = nearest.sum(axis=2, where=found) / np.maximum(found.sum(axis=2), 1) / scale
    best = means.min(axis=1, where=present, initial=1e9, keepdims=True)
    behind = np.where(present, means - best, 0)
    cues = (
        votes / np.maximum(votes.sum(axis=1, keepdims=True), 1),
        np.log1p(behind),
        behind / (behind + best + 1e-9),
        (np.log(scores + 1e-9) - (0 if exclusive else np.log(1 - scores + 1e-9))) / 5,
    )
    return np.stack(cues, axis=2), present


def _shares(cues: Array, present: Array, weights: Array, exclusive: bool) -> Array:
    logits = np.where(present, cues @ weights[: cues.shape[2]] + weights[cues.shape[2] :], _ABSENT)
    totals = np.logaddexp.reduce(logits, axis=1, keepdims=True) if exclusive else np.logaddexp(logits, 0)
    return np.asarray(np.exp(logits - totals) * present)


@dataclass(frozen=True)
class Calibration:
    classes: tuple[str, ...]
    exclusive: bool  # every image has one label, so the shares sum to 1
    scale: float  # a usual distance
    weights: tuple[float, ...]  # of the cues, then each class's bias

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> "Calibration":
        return cls(tuple(plain["classes"]), plain["exclusive"], plain["scale"], tuple(plain["weights"]))

    @classmethod
    def fit(
        cls, nearest: Array, scores: Array, labels: Array, cases: Array, classes: tuple[str, ...]
    ) -> "Calibration":
        """From queries that the metric never saw: `nearest_by_class`, their own scores, labels and cases."""
        from scipy.optimize import minimize  # a search reads a calibration, and must not wait for this

        finite = nearest[np.isfinite(nearest)]
        scale, exclusive = (
            float(finite.std() if finite.size else 0) or 1.0,
            bool(labels.sum(axis=1).max() == 1),
        )
        cues, present = _evidence(nearest, scores, scale, exclusive)
        # A query whose class had no image to find says nothing of how to weigh those that had.
        counted = present & (labels & present).any(axis=1, keepdims=True) if exclusive else present
        # Views of one case err together, so a class's bias rests on the number of cases.
        views = len(cases) / len(np.unique(cases))
        strength = _PENALTY * np.append(np.full(cues.shape[2], 0.02), np.full(len(classes), views))

        def loss(weights: Array) -> tuple[float, Array]:
            shares = _shares(cues, present, weights, exclusive).clip(1e-12, 1 - 1e-12)
            likelihood = np.where(labels, shares, 1 if exclusive else 1 - shares)
            excess = (shares - labels) * counted
            slope = np.append(np.einsum("qc,qcw->w", excess, cues), excess.sum(axis=0))
            return -np.log(likelihood[counted]).sum() + strength @ weights**2, slope + 2 * strength * weights

        fitted = minimize(loss, np.zeros(len(strength)), jac=True, method="L-BFGS-B").x
        return cls(classes, exclusive, scale, tuple(fitted.tolist()))

    def shares(self, nearest: Array, scores: Array) -> Array:
        """Query x class."""
        evidence = _evidence(nearest, scores, self.scale, self.exclusive)
        return _shares(*evidence, np.array(self.weights), self.exclusive)
