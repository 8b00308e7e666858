"""The one record that carries a search, from SQL, Python, the command line or the page."""

import math
import numbers
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.errors import CbirError
from cbirdb.index.bitmaps import bitmap_of, common
from cbirdb.metric import Weights

if TYPE_CHECKING:
    from PIL import Image

Source: TypeAlias = "int | str | os.PathLike[str] | bytes | Array | Image.Image"

DEFAULT_K = 10
EVERYTHING = 2**62
_HIGHEST_ID = 2**31  # the cache numbers the cases in 32 bits


def as_ids(given: Any) -> Ids:
    ids = np.asarray(
        list(given) if isinstance(given, Iterable) and not hasattr(given, "__array__") else given
    )
    if not ids.ndim or (ids.size and ids.dtype.kind not in "iu"):
        raise CbirError("among, more_like and less_like take a list of cbir_ids, which are whole numbers.")
    if ids.size and not 0 < ids.min() <= ids.max() < _HIGHEST_ID:
        ids = ids[(ids > 0) & (ids < _HIGHEST_ID)]
    return ids.astype(np.int64, copy=False).ravel()


def pack(given: Any) -> bytes:
    """Ids as a bitmap."""
    ids = as_ids(given)
    return bitmap_of(ids, int(ids.max(initial=0)) + 1).tobytes()


def narrowed(among: bytes | None, bitmap: Array) -> bytes:
    """A packed filter with one more, in the form of `pack`."""
    return (bitmap if among is None else common(bitmap, np.frombuffer(among, np.uint8))).tobytes()


def is_whole(value: object) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def _check_whole(name: str, value: Any, least: int) -> None:
    if not is_whole(value) or value < least:
        shown = "NULL" if value is None else value
        raise CbirError(f"{name} must be a whole number from {least} up, never negative, but it is {shown}.")


@dataclass(frozen=True)
class Query:
    image: Source
    k: int | str = "auto"  # ten, or with a radius everything within it
    radius: float | None = None
    metric: str | None = None
    weights: Weights | None = None
    same_case: bool = False
    per_case: int | None = None
    scan: bool = False
    mask: "Source | None" = None
    shortlist: int | None = None  # a hierarchy's K
    box: Sequence[float] | None = None  # left, top, width and height, in the upright image's own pixels
    more_like: Sequence[int] | None = None
    less_like: Sequence[int] | None = None
    whole_slide: bool = False  # a cbir_id stands for all the tiles of its slide
    slides: bool = False  # the results are slides
    among: bytes | None = None  # from `pack`

    def __post_init__(self) -> None:
        if self.k != "auto":
            _check_whole("k", self.k, 0)
        for name in ("per_case", "shortlist"):
            if getattr(self, name) is not None:
                _check_whole(name, getattr(self, name), 1)
        if self.radius is not None and not (
            isinstance(self.radius, float | int | np.number | Decimal) and self.radius >= 0
        ):
            raise CbirError(f"radius must be a number that is not negative, but it is {self.radius}.")
        if not isinstance(self.metric, str | None):
            raise CbirError(f"metric must be a metric's name, but it is {self.metric!r}.")
        if self.box is not None and self.mask is not None:
            raise CbirError("a query takes a mask or a box, not both.")
        for name in ("same_case", "scan", "whole_slide", "slides"):
            if getattr(self, name) not in (True, False, None):
                raise CbirError(f"{name} must be true or false, but it is {getattr(self, name)!r}.")

    @property
    def count(self) -> int:
        if isinstance(self.k, str):
            return DEFAULT_K if self.radius is None else EVERYTHING
        return min(int(self.k), EVERYTHING)

    @property
    def reach(self) -> float:
        return math.inf if self.radius is None else float(self.radius)
