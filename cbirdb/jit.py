"""How every kernel is compiled: without the GIL, and once per installation."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise; infinities and NaN keep their meaning.
_REORDER = {"reassoc", "contract", "nsz"}


def _compiled(function: Function, **options: Any) -> Function:
    return cast(Function, numba.njit(function, nogil=True, cache=True, error_model="numpy", **options))


def kernel(function: Function) -> Function:
    """Compile with strict arithmetic, for results that are binned or compared for equality."""
    return _compiled(function, fastmath=False)


def simd_kernel(function: Function) -> Function:
    """Compile with freedom to reorder floating-point sums."""
    return _compiled(function, fastmath=_REORDER)


def inner_kernel(function: Function) -> Function:
    """As `simd_kernel`, for what runs once a row and makes no array.

    Numba otherwise counts references to each array that is passed, atomically, which costs more than a
    short distance does.
    """
    return _compiled(function, fastmath=_REORDER, _nrt=False)
