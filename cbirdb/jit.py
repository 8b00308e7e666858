"""How every kernel is compiled: without the GIL, and once per installation."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise; infinities and NaN keep their meaning.
_REORDER = {"reassoc", "contract", "nsz"}


def kernel(function: Function) -> Function:
    """Compile with strict arithmetic, for results that are binned or compared for equality."""
    return cast(Function, numba.njit(function, nogil=True, cache=True, error_model="numpy"))


def simd_kernel(function: Function) -> Function:
    """Compile with freedom to reorder floating-point sums."""
    options = {"nogil": True, "cache": True, "error_model": "numpy", "fastmath": _REORDER}
    return cast(Function, numba.njit(function, **options))
