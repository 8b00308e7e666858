"""The images that meet a condition on the metadata, mostly without reading it again.

DuckDB takes longer to scan one column of a million rows than a search takes. So a range is cut from a sorted
copy of its column, and DuckDB's answers to the other steady conditions are remembered.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property, reduce

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.errors import CbirError
from cbirdb.index.bitmaps import bitmap_of, empty_bitmap, put_in
from cbirdb.search.conditions import Limit, folded, steady_parts
from cbirdb.store.database import Database
from cbirdb.store.images import condition_columns, matching_ids, read_numbers

REMEMBERED = 64  # conditions, at a bit for each image
MILESTONES = 32
_ROUNDING = 1e-14  # relative: how far apart two readings of one decimal constant can be


class SortedColumn:
    def __init__(self, ids: Ids, values: Array, end: int) -> None:
        order = np.argsort(values)  # NaN goes last, and DuckDB too takes it for the greatest
        self._ids, self._values, self._end = ids[order], values[order], end
        self._stride = len(ids) // MILESTONES + 1
        strides = (self._ids[start : start + self._stride] for start in range(0, len(ids), self._stride))
        # Each holds all the ids before its position, so that a wide range need not set its bits one by one.
        self._milestones = np.bitwise_or.accumulate(
            [empty_bitmap(end), *(bitmap_of(s, end) for s in strides)]
        )

    def between(self, first: int, last: int) -> Array:
        """The bitmap of these positions."""
        if last - first <= self._stride:
            return bitmap_of(self._ids[first:last], self._end)
        low, high = -(-first // self._stride), last // self._stride
        bitmap: Array = self._milestones[high] ^ self._milestones[low]
        put_in(bitmap, self._ids[first : low * self._stride])
        put_in(bitmap, self._ids[high * self._stride : last])
        return bitmap

    def span(self, limit: Limit) -> tuple[int, int] | None:
        """The positions within the limit. None if a value is so near it that rounding would decide."""
        margin = 0 if limit.exact else abs(limit.number) * _ROUNDING
        first = int(self._values.searchsorted(limit.number - margin, "left"))
        last = int(self._values.searchsorted(limit.number + margin, "right"))
        if margin and first < last:
            return None
        end = len(self._ids)
        spans = {"<": (0, first), "<=": (0, last), "=": (first, last), ">=": (first, end), ">": (last, end)}
        return spans[limit.sign]


class Filters:
    """For one version of the collection, whose ids all lie below `end`."""

    def __init__(self, reading: Callable[[], AbstractContextManager[Database]], end: int) -> None:
        self._reading, self._end = reading, end
        self._sorted: dict[str, SortedColumn] = {}
        self._answers: dict[str, Array] = {}

    @cached_property
    def _types(self) -> dict[str, str]:
        with self._reading() as db:
            return {folded(name): kind for name, kind in condition_columns(db).items()}

    def steady(self, condition: str) -> Array | None:
        """The bitmap of a condition that holds only columns and constants. None for any other."""
        if (parts := steady_parts(condition, self._types)) is None:
            return None
        spans: dict[str, tuple[int, int]] = {}
        others = []
        for part in parts:
            found = [self._column(limit.column).span(limit) for limit in part.limits]
            if not found or None in found:
                others.append(part.text)
                continue
            for first, last in filter(None, found):
                before = spans.get(part.limits[0].column, (first, last))
                spans[part.limits[0].column] = max(before[0], first), min(before[1], last)
        bitmaps = [self._column(name).between(*span) for name, span in spans.items()]
        try:
            bitmaps += [self._remembered(" AND ".join(others))] if others else []
        except CbirError:  # the whole condition may work where a part does not, or else it names the fault
            return self._remembered(condition)
        return reduce(np.bitwise_and, bitmaps)

    def _remembered(self, condition: str) -> Array:
        answers = self._answers
        if (bitmap := answers.get(condition)) is None:
            with self._reading() as db:
                bitmap = bitmap_of(matching_ids(db, condition, ordered=False), self._end)
            # A new dictionary, since other threads may be reading this one.
            self._answers = dict([*answers.items(), (condition, bitmap)][-REMEMBERED:])
        return bitmap

    def _column(self, name: str) -> SortedColumn:
        if name not in self._sorted:
            with self._reading() as db:
                self._sorted[name] = SortedColumn(*read_numbers(db, name), self._end)
        return self._sorted[name]
