"""How to train each kind of metric. A recipe is stored with its metric, for an evaluation to follow."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cbirdb.learning.examples import Examples, Trained
from cbirdb.learning.learned import fit_learned
from cbirdb.learning.selected import fit_selected
from cbirdb.learning.tree import fit_hierarchy
from cbirdb.learning.weighted import fit_weighted
from cbirdb.progress import Progress, silent


@dataclass(frozen=True)
class Recipe:
    method: str  # a key of FITTERS
    options: Mapping[str, Any] = field(default_factory=dict)  # JSON: the fitter's keyword arguments
    without: Sequence[str] = ()  # features that it must not learn from

    def fit(self, examples: Examples, name: str, progress: Progress = silent) -> Trained:
        """Everything is chosen from these examples alone. Derived features' names start with `name`."""
        kinds = {feature: kind for feature, kind in examples.kinds.items() if feature not in self.without}
        return FITTERS[self.method](replace(examples, kinds=kinds), name, progress, **self.options)


def _fit_tree(
    examples: Examples, name: str, progress: Progress, node: str = "selected", **options: Any
) -> Trained:
    return fit_hierarchy(examples, name, progress, fit_node=FLAT_FITTERS[node], **options)


FLAT_FITTERS: dict[str, Callable[..., Trained]] = {
    "learned": fit_learned,
    "weighted": fit_weighted,
    "selected": fit_selected,
}
FITTERS: dict[str, Callable[..., Trained]] = {**FLAT_FITTERS, "hierarchy": _fit_tree}
