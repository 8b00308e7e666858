"""Which images ask, which answer and which teach, under each protocol."""

from typing import NamedTuple

import numpy as np

from cbirdb.arrays import Array
from cbirdb.errors import CbirError
from cbirdb.learning.examples import Examples

UNSEEN, PAPER = "unseen", "paper"
MOST_IMAGES = 12_000  # on each side. Every query is compared with the whole gallery.


class Split(NamedTuple):
    """Masks over the examples."""

    queries: Array
    gallery: Array
    training: Array


def check_protocol(protocol: str, folds: int) -> None:
    if protocol not in (UNSEEN, PAPER):
        raise CbirError(f"there is no protocol '{protocol}': use {UNSEEN} or {PAPER}.")
    if not isinstance(folds, int | np.integer) or folds < 2:
        raise CbirError(f"folds must be a whole number of 2 or more, but is {folds}.")


def sampled(rows: Array) -> Array:
    """At most MOST_IMAGES of a mask's rows. Each is as likely, to keep the mix of classes."""
    shuffled = np.random.default_rng(0).permutation(len(rows))
    kept = np.zeros_like(rows)
    kept[shuffled[rows[shuffled]][:MOST_IMAGES]] = True
    return kept


def make_splits(examples: Examples, asking: Array, among: Array, protocol: str, folds: int) -> list[Split]:
    """Every row of `asking` is a query once."""
    if len(np.unique(examples.cases[among])) == 1 and _of_cases(examples, asking)[among].any():
        raise CbirError(
            "the labelled images to search are all of one case, which is also queried, and a case is never "
            "compared with itself: add images of other cases."
        )
    if protocol == PAPER:
        return [Split(asking, among, asking | among)]
    if not (_of_cases(examples, asking) & among).any():
        return [Split(asking, among, among)]
    splits = []
    for held in examples.take(asking).folds(folds):
        queries = np.zeros_like(asking)
        queries[np.flatnonzero(asking)[held]] = True
        rest = among & ~_of_cases(examples, queries)
        if not rest.any():
            raise CbirError("a fold holds every case that there is to search: use more folds, or more cases.")
        if queries.any():
            splits.append(Split(queries, rest, rest))
    return splits


def _of_cases(examples: Examples, rows: Array) -> Array:
    """All the views of these rows' cases."""
    return np.isin(examples.cases, examples.cases[rows])
