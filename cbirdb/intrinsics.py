"""The few things that kernels need and Numba lacks. They work in compiled code only."""

import math
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, overload

from cbirdb.arrays import Array
from cbirdb.jit import simd_kernel


def log_ratio(a: Any, b: Any) -> Any:
    """ln(a / b) for b > 0, and something finite for a = 0."""
    raise NotImplementedError


@overload(log_ratio, jit_options={"error_model": "numpy", "fastmath": {"contract"}, "forceinline": True})  # type: ignore[untyped-decorator]
def _log_ratio(a: Any, b: Any) -> Any:
    def by_library(a: Any, b: Any) -> Any:
        return math.log(a / b) if a > 0 else 0.0

    def by_series(a: Any, b: Any) -> Any:
        # A call to libm would stop the loop from vectorising. Take the nearest power of two out of the
        # ratio by integer arithmetic, then sum ln x = 2 atanh((x - 1) / (x + 1)) to float32 precision.
        real = np.float32
        bits = real(a).view(np.int32)
        twos = np.int32(np.int32(bits - real(b).view(np.int32) + (1 << 22)) >> 23)
        near = np.int32(bits - (twos << 23)).view(real)
        s = (near - b) / (near + b)
        z = s * s
        series = real(2) + z * (real(2 / 3) + z * (real(2 / 5) + z * (real(2 / 7) + z * real(2 / 9))))
        return s * series + real(twos) * real(math.log(2))

    return by_series if a == numba.float32 and b == numba.float32 else by_library


@intrinsic  # type: ignore[untyped-decorator]
def _float_pointer(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return numba.types.CPointer(numba.float32)(numba.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch_line(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        declared = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], declared)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), word(0), word(3), word(1)])
        return context.get_dummy_value()

    return numba.void(numba.int64), generate


@simd_kernel
def floats_at(address: int, count: int) -> Array:
    """The float32 values at an address. One compiled kernel can so read any number of matrices."""
    return numba.carray(_float_pointer(address), count)  # type: ignore[no-any-return]


@simd_kernel
def prefetch(address: int, size: int) -> None:
    """Start loading bytes that will be read soon, from a place that the processor cannot guess."""
    for offset in range(0, size, 64):
        _prefetch_line(address + offset)
