"""The steps of a hierarchy after the first ranking: vote for a group, rerank by its metric, and go down."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.metric import Branch, Metric

# The published K is a tenth of the images. In a large collection more votes only cost time.
LONGEST_SHORTLIST = 500


class Vote(NamedTuple):
    group: str
    share: float


def shortlist_size(candidates: int) -> int:
    return min(math.ceil(candidates / 10), LONGEST_SHORTLIST)


def descend(
    metric: Metric,
    ids: Ids,
    distances: Array,
    members: Callable[[Branch, Ids], Array],
    measure: Callable[[Metric, Ids], Array],
) -> tuple[Ids, Array, list[Vote]]:
    """Reorder a shortlist that the root has ranked. Each deeper level works on the first half of the last.

    `members` tells which of the images vote for a branch, and `measure` gives their distances at a node.
    """
    ids, distances, votes, size = ids.copy(), distances.copy(), [], len(ids)
    while metric.branches and (won := _vote(metric.branches, ids[:size], members)):
        branch, share = won
        votes.append(Vote(branch.name, share))
        metric, measured = branch.metric, measure(branch.metric, ids[:size])
        order = np.lexsort((ids[:size], measured))
        ids[:size], distances[:size] = ids[:size][order], measured[order]
        size = math.ceil(size / 2)
    return ids, distances, votes


def _vote(
    branches: Sequence[Branch], ids: Ids, members: Callable[[Branch, Ids], Array]
) -> tuple[Branch, float] | None:
    """The winner and its share, or None if no image votes. A tie goes to the group of the nearer image."""
    ballots = np.array([members(branch, ids) for branch in branches])
    if not ballots.any():
        return None
    totals = ballots.sum(axis=1) * [branch.vote for branch in branches]
    winner = min(np.flatnonzero(totals == totals.max()).tolist(), key=lambda tied: ballots[tied].argmax())
    return branches[winner], float(totals[winner] / totals.sum())
