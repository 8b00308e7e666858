"""Sequential forward selection, and the search for the colour weight wC."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.learning import wrapper
from cbirdb.threads import streamed

COLOR_WEIGHTS = tuple(tenths / 10 for tenths in range(1, 10))
_CLASS_WORTH = 1 << 24  # shared among a class's queries in whole numbers, so that equal scores are equal
_WORST = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Task:
    """Each image queries the others. The matrices are query x image."""

    worth: Ids
    color: Array  # the colour distance; infinite where the query may not find the image
    hits: Array

    @classmethod
    def of(cls, color: Array, labels: Array, cases: Ids) -> "Task":
        """A hit shares a label with the query, its own case is left out, and each class counts the same."""
        findable = cases[:, None] != cases
        hits = (labels.astype(np.float32) @ labels.T.astype(np.float32) > 0) & findable
        worth = labels @ (_CLASS_WORTH // np.maximum(labels.sum(axis=0), 1))
        return cls(worth, np.where(findable, color, np.inf).astype(np.float32), hits)

    def squares(self, values: Array) -> Array:
        """What one value adds to the squared Euclidean distances."""
        return np.asarray(np.square(values[:, None] - values))

    def loss(self, wc: float, squares: Array) -> int:
        """The misses in all top tens, each at its query's worth. Of equals, a miss comes first."""
        similarity = np.float32(wc) * self.color + np.float32(1 - wc) * np.sqrt(squares)  # as the wrapper's
        keys = similarity.view(np.uint32) << 1 | self.hits
        if keys.shape[1] > wrapper.TOP:
            keys = np.partition(keys, wrapper.TOP - 1)[:, : wrapper.TOP]
        return int(self.worth @ (wrapper.TOP - (keys & 1).sum(axis=1, dtype=np.int64)))


def forward_selection(task: Task, values: Array, wc: float, most: int, patience: int = 0) -> Iterator[int]:
    """The column of `values` that gives the best precision at 10, again and again. A tie goes to the first.

    It ends once more than `patience` steps in a row gain nothing, and those steps are dropped.
    """
    # Constant columns, such as empty bins, all score alike, so no more are needed than can be taken.
    constant = (values == values[:1]).all(axis=0)
    columns = np.flatnonzero(~constant | (np.cumsum(constant) <= most))
    values = values[:, columns]
    blocks, squares = wrapper.in_blocks(values), np.zeros_like(task.color)
    taken = np.arange(len(blocks) * wrapper.LANES) >= values.shape[1]
    record, on_trial = task.loss(wc, squares), []
    for _ in range(min(most, values.shape[1])):
        best, loss = _best_addition(task, blocks, taken.reshape(len(blocks), -1), wc, squares)
        squares += task.squares(values[:, best])
        taken[best] = True
        on_trial.append(int(columns[best]))
        if loss < record:
            yield from on_trial
            record, on_trial = loss, []
        elif len(on_trial) > patience:
            return


def _best_addition(task: Task, blocks: Array, taken: Array, wc: float, squares: Array) -> tuple[int, int]:
    color = np.float32(wc) * task.color
    order = wrapper.rough_order(color, np.float32(1 - wc), squares)
    # With the costly queries first, a block that cannot win shows it sooner.
    misses = wrapper.TOP - np.take_along_axis(task.hits, order[:, : wrapper.TOP], axis=1).sum(axis=1)
    queries = np.argsort(-task.worth * misses)
    near, worth = wrapper.walks(queries, order, color, squares, task.hits), task.worth[queries]
    best, least = 0, _WORST

    def score(block: Array) -> Array:
        return wrapper.losses(block, queries, worth, np.float32(1 - wc), near, least)

    for index, lost in enumerate(streamed(score, blocks)):
        lost[taken[index]] = _WORST
        if lost.min() < least:
            best, least = index * wrapper.LANES + int(lost.argmin()), int(lost.min())
    return best, least


def best_color_weight(task: Task, selected: Array, start: float) -> float:
    """Of equally good weights, the nearest to the one that the values were selected with."""
    squares = sum(map(task.squares, selected.T), np.zeros_like(task.color))
    return min(COLOR_WEIGHTS, key=lambda wc: (task.loss(wc, squares), abs(wc - start)))
