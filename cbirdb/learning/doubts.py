"""How doubtful each label is, by classifiers that never saw the image's case."""

from typing import NamedTuple

import numpy as np

from cbirdb.arrays import Array
from cbirdb.learning.examples import Examples
from cbirdb.learning.learned import class_probabilities
from cbirdb.progress import Progress, counted

FOLDS = 5
NONE = -1


class Doubts(NamedTuple):
    """For each image, the weakest of its labels and the strongest class that it lacks, by their places."""

    label: Array
    label_score: Array
    suggested: Array  # NONE where the image has every class
    suggested_score: Array

    @property
    def doubt(self) -> Array:
        """With one label an image this is the first term. The second finds a missing one among several."""
        return np.asarray(np.maximum(1 - self.label_score, self.suggested_score))


def unseen_scores(examples: Examples, progress: Progress) -> Array:
    """Image x class."""
    scores, folds = np.zeros(examples.labels.shape), list(examples.folds(FOLDS))
    for held in counted(folds, progress, "scoring unseen cases", len(folds)):
        scores[held] = class_probabilities(examples.take(~held), examples.take(held))
    return scores


def pooled(scores: Array, examples: Examples) -> Array:
    """A case whose views share their labels was diagnosed once, so each view gets their geometric mean."""
    _, first, case, views = np.unique(
        examples.cases, return_index=True, return_inverse=True, return_counts=True
    )
    sums = np.zeros((len(first), scores.shape[1]))
    np.add.at(sums, case, np.log(np.maximum(scores, 1e-9)))
    mixed = np.isin(case, case[(examples.labels != examples.labels[first[case]]).any(axis=1)])
    return np.where(mixed[:, None], scores, np.exp(sums / views[:, None])[case])


def doubts_of(scores: Array, labels: Array) -> Doubts:
    given, lacking = np.where(labels, scores, np.inf), np.where(labels, -np.inf, scores)
    suggested = np.where(labels.all(axis=1), NONE, lacking.argmax(axis=1))
    return Doubts(given.argmin(axis=1), given.min(axis=1), suggested, lacking.max(axis=1, initial=0))
