"""The record that every feature fills in."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from cbirdb.arrays import Vector
from cbirdb.picture import Picture


@dataclass(frozen=True)
class Feature:
    """A named way to turn a picture into `size` numbers."""

    name: str
    kind: Literal["histogram", "gaussian", "vector"]
    size: int
    extract: Callable[[Picture], Vector]
    settings: Mapping[str, object] = field(hash=False)
    regional: bool = False  # whether it depends on the masks of the lesion and the skin

    @property
    def fingerprint(self) -> str:
        """Changes with the settings, so that vectors made in different ways are never compared."""
        text = json.dumps([self.name, dict(self.settings)], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:12]
