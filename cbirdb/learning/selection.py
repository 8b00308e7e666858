"""Sequential forward selection, and the search for the colour weight wC."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.learning import wrapper
from cbirdb.threads import streamed

COLOR_WEIGHTS = tuple(tenths / 10 for tenths in range(1, 10))
_CLASS_WORTH = 1 << 24  # shared among a class's queries in whole numbers, so that equal scores are equal


@dataclass(frozen=True)
class Task:
    """Images that query the others. The matrices are queries x images."""

    queries: Ids  # their rows among the images
    worth: Ids
    color: Array  # the colour distance; infinite where the query may not find the image
    hits: Array

    @classmethod
    def of(cls, color: Array, labels: Array, cases: Ids) -> "Task":
        """A hit shares a label with the query, its own case is left out, and each class counts the same."""
        findable = cases[:, None] != cases
        hits = (labels.astype(np.float32) @ labels.T.astype(np.float32) > 0) & findable
        worth = labels @ (_CLASS_WORTH // np.maximum(labels.sum(axis=0), 1))
        return cls(np.arange(len(cases)), worth, np.where(findable, color, np.inf).astype(np.float32), hits)

    def squares(self, values: Array) -> Array:
        """What one value adds to the squared Euclidean distances."""
        return np.square(values[self.queries, None] - values)

    def similarity(self, wc: float, squares: Array) -> Array:
        """S, rounded as the wrapper rounds it."""
        return np.float32(wc) * self.color + np.float32(1 - wc) * np.sqrt(squares)  # type: ignore[no-any-return]

    def loss(self, wc: float, squares: Array) -> int:
        """The misses in all top tens, each at its query's worth. Of equals, a miss comes first."""
        keys = self.similarity(wc, squares).view(np.uint32) << 1 | self.hits
        if keys.shape[1] > wrapper.TOP:
            keys = np.partition(keys, wrapper.TOP - 1)[:, : wrapper.TOP]
        return int(self.worth @ (wrapper.TOP - (keys & 1).sum(axis=1, dtype=np.int64)))


def forward_selection(task: Task, values: Array, wc: float) -> Iterator[int]:
    """The column of `values` that most raises precision at 10, again and again, until none raises it.

    A tie goes to the first, and a column is taken once.
    """
    blocks, squares = wrapper.in_blocks(values), np.zeros_like(task.color)
    while (best := _best_addition(task, blocks, wc, squares)) is not None:
        yield best
        squares += task.squares(values[:, best])
        blocks[best // wrapper.LANES, :, best % wrapper.LANES] = 0


def _best_addition(task: Task, blocks: Array, wc: float, squares: Array) -> int | None:
    order = np.argsort(task.similarity(wc, squares))
    near = wrapper.walks(order, np.float32(wc) * task.color, squares, task.hits)
    # With the costly queries first, a block that cannot win shows it sooner.
    turn = np.argsort(task.worth * (near.hits[:, : wrapper.TOP].sum(axis=1, dtype=np.int64) - wrapper.TOP))
    near = wrapper.Walks(*(matrix[turn] for matrix in near))
    queries, worth = task.queries[turn], task.worth[turn]
    best, least = None, task.loss(wc, squares)

    def score(block: Array) -> Array:
        return wrapper.losses(block, queries, worth, np.float32(1 - wc), near, least)

    for index, lost in enumerate(streamed(score, blocks)):
        if lost.min() < least:
            best, least = index * wrapper.LANES + int(lost.argmin()), int(lost.min())
    return best


def best_color_weight(task: Task, selected: Array, start: float) -> float:
    """Of equally good weights, the nearest to the one that the values were selected with."""
    squares = sum(map(task.squares, selected.T), np.zeros_like(task.color))
    return min(COLOR_WEIGHTS, key=lambda wc: (task.loss(wc, squares), abs(wc - start)))
