"""The flat system: colour, and the texture values that best tell the examples' classes apart."""

import numpy as np

from cbirdb import distances
from cbirdb.arrays import Array
from cbirdb.errors import CbirError
from cbirdb.learning.candidates import Candidates
from cbirdb.learning.examples import Examples, Trained
from cbirdb.learning.selection import Task, best_color_weight, forward_selection
from cbirdb.metric import Metric, Term
from cbirdb.progress import Progress

MOST_EXAMPLES = 2000
# Among all the candidates, the wrapper finds some that fit the examples by luck.
MOST_CANDIDATES = 4000
MOST_VALUES = 25
PATIENCE = 3
SELECTION_WC = 0.8  # used until there are values to search a better weight with


def color_distances(examples: Examples, gaussian: str) -> Array:
    if examples.kinds.get(gaussian) != "gaussian":
        there = ", ".join(name for name, kind in examples.kinds.items() if kind == "gaussian") or "none"
        raise CbirError(f"'{gaussian}' is no colour Gaussian of this collection, which has: {there}.")
    vectors = examples.vectors(gaussian).astype(np.float64)
    return distances.crossed(distances.GAUSSIAN, vectors, vectors)


def fit_selected(examples: Examples, name: str, progress: Progress, gaussian: str = "gaussian") -> Trained:
    """Where no value raises precision, as with a single class, the metric is colour alone."""
    if not len(examples):
        raise CbirError(f"'{name}' cannot be trained without labelled images: ingest with --label.")
    stage, examples = f"training {name}", examples.sample(MOST_EXAMPLES)
    progress(stage, 0, MOST_VALUES)
    task = Task.of(color_distances(examples, gaussian), examples.labels, examples.cases)
    candidates, chosen = Candidates.of(examples), []
    pool = candidates.most_telling(examples.labels, MOST_CANDIDATES)
    for column in forward_selection(task, candidates.values[:, pool], SELECTION_WC, MOST_VALUES, PATIENCE):
        chosen.append(int(pool[column]))
        if len(chosen) < MOST_VALUES:
            progress(stage, len(chosen), MOST_VALUES)
    wc = best_color_weight(task, candidates.values[:, chosen], SELECTION_WC) if chosen else 1.0
    progress(stage, MOST_VALUES, MOST_VALUES)
    derived = f"{name}_values"
    terms = Term(gaussian, "bhattacharyya", wc), Term(derived, "euclidean", round(1 - wc, 1))
    values = [candidates.names[column] for column in chosen]
    node = {"group": "all", "feature": derived if chosen else None, "wc": wc, "values": values}
    if not chosen:
        return Trained(Metric(terms[:1]), notes={"nodes": [node]})
    return Trained(Metric(terms), {derived: candidates.transform(chosen)}, {"nodes": [node]})
