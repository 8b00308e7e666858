"""A share for each diagnosis, from a query's neighbours.

A trained metric's first ten results agree with one another more often than they are right, so their count
is no probability. A logistic model, fitted on queries that training never saw, turns it into one.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cbirdb.arrays import Array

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


def _evidence(nearest: Array, scale: float) -> tuple[Array, Array]:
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
    def fit(cls, nearest: Array, labels: Array, classes: tuple[str, ...]) -> "Calibration":
        """From `nearest_by_class` of queries that the metric never saw, and their true labels."""
        from scipy.optimize import minimize  # a search reads a calibration, and must not wait for this

        finite = nearest[np.isfinite(nearest)]
        scale, exclusive = (
            float(finite.std() if finite.size else 0) or 1.0,
            bool(labels.sum(axis=1).max() == 1),
        )
        cues, present = _evidence(nearest, scale)
        # A query whose class had no image to find says nothing of how to weigh those that had.
        counted = present & (labels & present).any(axis=1, keepdims=True) if exclusive else present
        strength = _PENALTY * np.append(np.full(cues.shape[2], 0.02), np.ones(len(classes)))

        def loss(weights: Array) -> tuple[float, Array]:
            shares = _shares(cues, present, weights, exclusive).clip(1e-12, 1 - 1e-12)
            likelihood = np.where(labels, shares, 1 if exclusive else 1 - shares)
            excess = (shares - labels) * counted
            slope = np.append(np.einsum("qc,qcw->w", excess, cues), excess.sum(axis=0))
            return -np.log(likelihood[counted]).sum() + strength @ weights**2, slope + 2 * strength * weights

        fitted = minimize(loss, np.zeros(len(strength)), jac=True, method="L-BFGS-B").x
        return cls(classes, exclusive, scale, tuple(fitted.tolist()))

    def shares(self, nearest: Array) -> Array:
        """Query x class."""
        return _shares(*_evidence(nearest, self.scale), np.array(self.weights), self.exclusive)
