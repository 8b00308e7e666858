"""What an evaluation found, and the tables of it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cbirdb.arrays import Array, Ids
from cbirdb.evaluation.intervals import Estimate, estimate
from cbirdb.evaluation.ranking import NOTHING
from cbirdb.evaluation.scores import FIGURES, HEADLINE, class_mean
from cbirdb.evaluation.splits import PAPER
from cbirdb.evaluation.trial import Answers, Scatter
from cbirdb.output.sheet import Block

HEADINGS = ("P@1", "P@5", "P@10", "R@10", "mAP")
ALL, CLASS_MEAN, PER_IMAGE = "all", "class mean", "per image"
CHANCE = "(chance)"


@dataclass(frozen=True)
class Outcome:
    """Of one metric."""

    answers: Answers
    shortlists: Sequence[int]  # each K tried, if it is a hierarchy
    scatters: Sequence[Scatter]
    confusion: Array
    best: Sequence[Block]
    worst: Sequence[Block]


class Line(NamedTuple):
    """The figures of each metric for one set of queries."""

    subset: str
    over: str  # a class, or a way to average
    queries: int
    metrics: Mapping[str, Estimate]
    chance: Array


@dataclass(frozen=True, repr=False)
class Findings:
    """The arrays, and those of each outcome, have a row for each query."""

    protocol: str
    notes: Sequence[str]  # how the figures were measured, and what to beware of
    classes: tuple[str, ...]
    ids: Ids
    labels: Array
    cases: Ids
    subsets: Mapping[str, Array]  # masks, one for each value of the column that splits the figures
    outcomes: Mapping[str, Outcome]

    @cached_property
    def means(self) -> list[Line]:
        return [
            self._line(subset, over, rows, by_class=over == CLASS_MEAN)
            for subset, rows in self._all_subsets()
            for over in (CLASS_MEAN, PER_IMAGE)
        ]

    @cached_property
    def each_class(self) -> list[Line]:
        return [
            self._line(subset, name, rows & members, by_class=False)
            for subset, rows in self._all_subsets()
            for name, members in zip(self.classes, self.labels.T, strict=True)
            if (rows & members).any()
        ]

    def to_arrow(self) -> pa.Table:
        """A row for each metric, subset, average and figure, with its interval and chance."""
        return self._rows(self.means, "average")

    def per_class(self) -> pa.Table:
        """As `to_arrow`, with a class in place of the average."""
        return self._rows(self.each_class, "class")

    def summary(self, per_class: bool = False) -> pa.Table:
        """The figures side by side, as text."""
        rows = []
        for line in self.each_class if per_class else self.means:
            lead: dict[str, Any] = {"protocol": PAPER} if self.protocol == PAPER else {}
            lead |= {"subset": line.subset} if self.subsets else {}
            lead |= {"class" if per_class else "average": line.over, "queries": line.queries}
            for name, found in line.metrics.items():
                rows.append(lead | _cells(name, found.value, interval_text(found, HEADLINE)))
            rows.append(lead | _cells(CHANCE, line.chance, ""))
        return pa.Table.from_pylist(rows)

    def __repr__(self) -> str:
        table = self.summary().to_pydict()
        columns = [[name, *map(str, values)] for name, values in table.items()]
        padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
        return "\n".join([*("  ".join(row).rstrip() for row in zip(*padded, strict=True)), "", *self.notes])

    @property
    def chance(self) -> Array:
        """It depends on the galleries alone, which all metrics share."""
        return next(iter(self.outcomes.values())).answers.scores.chance

    def _all_subsets(self) -> list[tuple[str, Array]]:
        return [(ALL, np.ones(len(self.ids), bool)), *self.subsets.items()]

    def _line(self, subset: str, over: str, rows: Array, by_class: bool) -> Line:
        labels = self.labels[rows] if by_class else np.ones((rows.sum(), 1), bool)
        figures = np.hstack([outcome.answers.scores.figures[rows] for outcome in self.outcomes.values()])
        together = np.array(estimate(figures, labels, self.cases[rows]))
        parts = np.hsplit(together, len(self.outcomes))
        metrics = {name: Estimate(*part) for name, part in zip(self.outcomes, parts, strict=True)}
        return Line(subset, over, len(labels), metrics, class_mean(self.chance[rows], labels))

    def _rows(self, lines: Sequence[Line], over: str) -> pa.Table:
        texts, numbers = ("metric", "protocol", "subset", over, "figure"), ("value", "low", "high", "chance")
        rows = [
            (name, self.protocol, line.subset, line.over, figure, line.queries, *values)
            for name in self.outcomes
            for line in lines
            for figure, *values in zip(FIGURES, *line.metrics[name], line.chance, strict=True)
        ]
        columns = [pa.array(column, from_pandas=True) for column in zip(*rows, strict=True)]  # NaN is NULL
        columns[-len(numbers) :] = [column.cast(pa.float64()) for column in columns[-len(numbers) :]]
        return pa.table(columns, names=[*texts, "queries", *numbers])


def interval_text(found: Estimate, figure: int) -> str:
    return "" if np.isnan(found.low[figure]) else f"{found.low[figure]:.3f}-{found.high[figure]:.3f}"


def _cells(name: str, values: Array, interval: str) -> dict[str, str]:
    cells = [(heading, f"{value:.3f}") for heading, value in zip(HEADINGS, values, strict=True)]
    cells.insert(HEADLINE + 1, ("95% CI", interval))
    return {"metric": name, **dict(cells)}


def confusion(asked: Array, found: Ids, ids: Ids, labels: Array) -> Array:
    """Class x class: the share of the first results that carry each label, for the queries of each class."""
    order = np.argsort(ids)
    counts = np.zeros(asked.shape)
    for place in found.T:
        counts += labels[order[np.searchsorted(ids, place, sorter=order)]] & (place != NOTHING)[:, None]
    shares = counts / np.maximum((found != NOTHING).sum(axis=1, keepdims=True), 1)
    return np.asarray((asked / np.maximum(asked.sum(axis=0), 1)).T @ shares)


def extremes(answers: Answers, labels: Array, count: int, best: bool) -> Iterator[int]:
    """The best or the worst queries, no two of a class, so that one easy class does not fill the sheet."""
    figures, chance, *_ = answers.scores
    order = np.lexsort((figures[:, FIGURES.index("map")], figures[:, HEADLINE]))
    order = order[chance[order, HEADLINE] > 0][:: -1 if best else 1]
    for _turn in range(count):
        if len(order):
            yield int(order[0])
            order = order[~labels[order][:, labels[order[0]]].any(axis=1)]
