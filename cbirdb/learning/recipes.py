"""How to train each kind of metric. A recipe is stored with its metric, for an evaluation to follow."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from cbirdb.learning.examples import Examples, Trained
from cbirdb.learning.selected import fit_selected
from cbirdb.learning.tree import fit_hierarchy
from cbirdb.progress import Progress, silent


@dataclass(frozen=True)
class Recipe:
    method: str  # a key of FITTERS
    options: Mapping[str, Any] = field(default_factory=dict)  # JSON: the fitter's keyword arguments

    def fit(self, examples: Examples, name: str, progress: Progress = silent) -> Trained:
        """Everything is chosen from these examples alone. Derived features' names start with `name`."""
        return FITTERS[self.method](examples, name, progress, **self.options)


FITTERS: dict[str, Callable[..., Trained]] = {"selected": fit_selected, "hierarchy": fit_hierarchy}
