"""The record that every feature fills in."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, cast

from cbirdb.arrays import Vector
from cbirdb.picture import Picture


@dataclass(frozen=True)
class Feature:
    """A named way to turn a picture into `size` numbers."""

    name: str
    kind: Literal["histogram", "gaussian", "vector"]
    size: int
    compute: Callable[[Picture], Vector] | Callable[[Picture], Sequence[Vector]]
    settings: Mapping[str, object] = field(hash=False)
    regional: bool = False  # whether it depends on the masks of the lesion and the skin
    member: int | None = None  # which of the vectors is its own, where `compute` gives several

    def extract(self, picture: Picture) -> Vector:
        return self.own(self.compute(picture))

    def own(self, computed: Vector | Sequence[Vector]) -> Vector:
        return cast(Vector, computed if self.member is None else computed[self.member])

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the settings, so that vectors made in different ways are never compared."""
        text = json.dumps([self.name, dict(self.settings)], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:12]
