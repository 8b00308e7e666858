"""A metric as plain data: a weighted sum of terms, and under it the branches of a hierarchy."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from cbirdb.errors import CbirError

Weights = Sequence[float] | Mapping[str, float]


def is_scores(feature: str) -> bool:
    """Whether it holds a classifier's score for each class."""
    return feature.endswith("_scores")


def _weight(value: Any) -> float:
    try:
        weight = float(value)
    except (TypeError, ValueError):
        weight = math.nan
    if not 0 <= weight < math.inf:
        raise CbirError(f"a weight must be a number and not negative, but one is {value}.")
    return weight


@dataclass(frozen=True)
class Term:
    feature: str
    distance: str
    weight: float = 1.0

    @classmethod
    def parse(cls, text: str) -> "Term":
        parts = text.split(":")
        if len(parts) not in (2, 3):
            raise CbirError(f"'{text}' is no term: write FEATURE:DISTANCE or FEATURE:DISTANCE:WEIGHT.")
        return cls(parts[0], parts[1], *map(_weight, parts[2:]))

    @property
    def name(self) -> str:
        return f"{self.feature}:{self.distance}"

    def __str__(self) -> str:
        return f"{self.name}:{self.weight:.4g}"


@dataclass(frozen=True)
class Branch:
    """A group of classes, and the metric that tells them apart."""

    classes: tuple[str, ...]
    metric: "Metric"
    vote: float = 1.0  # what one image of the group counts for

    @property
    def name(self) -> str:
        return ",".join(self.classes)


@dataclass(frozen=True)
class Metric:
    terms: tuple[Term, ...]
    branches: tuple[Branch, ...] = ()

    def __post_init__(self) -> None:
        if not any(term.weight for term in self.terms):
            raise CbirError("a metric needs at least one term with a weight above 0.")

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> "Metric":
        """The inverse of `dataclasses.asdict`."""
        branches = (
            Branch(tuple(branch["classes"]), cls.from_plain(branch["metric"]), branch["vote"])
            for branch in plain["branches"]
        )
        return cls(tuple(Term(**term) for term in plain["terms"]), tuple(branches))

    def nodes(self) -> Iterator["Metric"]:
        """This metric and all those under it."""
        yield self
        for branch in self.branches:
            yield from branch.metric.nodes()

    def features(self) -> set[str]:
        return {term.feature for node in self.nodes() for term in node.terms}

    def reweighted(self, weights: Weights | None) -> "Metric":
        """With a list of weights in term order, or with some of them set by feature or term name."""
        if weights is None:
            return self
        names = ", ".join(term.name for term in self.terms)
        if isinstance(weights, Mapping):
            known = {name for term in self.terms for name in (term.feature, term.name)}
            if unknown := sorted(set(weights) - known):
                raise CbirError(f"weights names '{unknown[0]}', but the metric's terms are {names}.")
            weights = [weights.get(t.name, weights.get(t.feature, t.weight)) for t in self.terms]
        if isinstance(weights, str) or not hasattr(weights, "__len__") or len(weights) != len(self.terms):
            raise CbirError(f"weights must be a list of {len(self.terms)} numbers, one for each of {names}.")
        terms = (replace(term, weight=_weight(new)) for term, new in zip(self.terms, weights, strict=True))
        return replace(self, terms=tuple(terms))
