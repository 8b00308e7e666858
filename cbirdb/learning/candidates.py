"""The values that selection chooses from, on one scale: texture, or else the histograms' bins."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cbirdb.arrays import Array
from cbirdb.errors import CbirError
from cbirdb.features import texture_names
from cbirdb.learning.examples import Examples
from cbirdb.transform import Transform, standardised

CLIP = 3.0
_QUARTILE_GAP = 1.349  # of a standard normal distribution


@dataclass(frozen=True)
class Candidates:
    method: str
    inputs: tuple[str, ...]
    names: Sequence[str]
    values: Array  # rows x candidates, standardised
    center: Array
    scale: Array

    @classmethod
    def of(cls, examples: Examples) -> "Candidates":
        inputs: tuple[str, ...]
        names: Sequence[str]
        if "texture" in examples.kinds:
            method, inputs, names = "selection", ("texture",), texture_names.candidate_names()
            raw = texture_names.candidates(examples.vectors("texture"))
        else:
            method = "bin_selection"
            inputs = tuple(name for name, kind in examples.kinds.items() if kind == "histogram")
            if not inputs:
                raise CbirError("there is no texture or histogram to select from: ingest with a preset.")
            parts = list(map(examples.vectors, inputs))
            names = [
                f"{name}[{i + 1}]" for name, p in zip(inputs, parts, strict=True) for i in range(p.shape[1])
            ]
            raw = np.hstack(parts)
        center, scale = _robust_scales(raw)
        return cls(method, inputs, names, standardised(raw, center, scale, CLIP), center, scale)

    def most_telling(self, labels: Array, count: int) -> Array:
        """The columns whose class means lie farthest apart for their spread (Fisher), in their own order."""
        present = labels[:, labels.any(axis=0)]
        shares = (present / present.sum(axis=0)).T.astype(np.float32)
        means = shares @ self.values
        spread = np.maximum(shares @ np.square(self.values) - np.square(means), 0).mean(axis=0)
        return np.sort(np.argsort(-means.var(axis=0) / (spread + 1e-6), kind="stable")[:count])

    def transform(self, chosen: list[int]) -> Transform:
        """What gives any image's chosen values, with the scales frozen."""
        arrays = {"which": chosen, "center": self.center[chosen], "scale": self.scale[chosen], "clip": [CLIP]}
        stored = {name: np.asarray(numbers, np.float64) for name, numbers in arrays.items()}
        return Transform(self.method, self.inputs, stored, len(chosen))


def _robust_scales(raw: Array) -> tuple[Array, Array]:
    """Medians and quartile gaps. A value that is mostly one number falls back on its range."""
    ordered = np.array(raw.T, np.float32, order="C")
    ordered.sort()
    least, low, median, high, most = ordered[:, np.arange(5) * (len(raw) - 1) // 4].T
    scale = np.where(high > low, (high - low) / _QUARTILE_GAP, (most - least) / CLIP)
    return median, np.where(scale > 0, scale, 1).astype(np.float32)
