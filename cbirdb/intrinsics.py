"""The few things that kernels need and Numba lacks. They work in compiled code only."""

import math
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, overload
from numba.np.arrayobj import populate_array

from cbirdb.jit import inner_kernel


def log_ratio(a: Any, b: Any) -> Any:
    """ln(a / b) for b > 0, and something finite for a = 0."""
    raise NotImplementedError


@overload(log_ratio, jit_options={"error_model": "numpy", "fastmath": {"contract"}, "forceinline": True})  # type: ignore[untyped-decorator]
def _log_ratio(a: Any, b: Any) -> Any:
    # A call to libm would stop the loop from vectorising. So take the nearest power of two out of the ratio
    # by integer arithmetic, then sum ln x = 2 atanh((x - 1) / (x + 1)) to the precision of the type.
    single = a == numba.float32
    real, whole, fraction_bits, terms = (np.float32, np.int32, 23, 5) if single else (np.float64, np.int64, 52, 12)

    def by_series(a: Any, b: Any) -> Any:
        bits = real(a).view(whole)
        twos = whole(whole(bits - real(b).view(whole) + (1 << (fraction_bits - 1))) >> fraction_bits)
        near = whole(bits - (twos << fraction_bits)).view(real)
        s = (near - b) / (near + b)
        series = real(2 / (2 * terms - 1))
        for term in range(terms - 2, -1, -1):
            series = series * (s * s) + real(2 / (2 * term + 1))
        return s * series + real(np.int32(twos)) * real(math.log(2))

    return by_series


@intrinsic  # type: ignore[untyped-decorator]
def floats_at(typing_context: Any, address: Any, count: Any) -> Any:
    """The float32 values at an address. One compiled kernel can so read any number of matrices."""
    floats = numba.float32[::1]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, size = context.make_array(floats)(context, builder), context.get_constant(numba.intp, 4)
        data = builder.inttoptr(arguments[0], array.data.type)
        populate_array(array, data, shape=[arguments[1]], strides=[size], itemsize=size, meminfo=None)
        return array._getvalue()

    return floats(numba.int64, numba.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch_line(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        declared = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], declared)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), word(0), word(3), word(1)])
        return context.get_dummy_value()

    return numba.void(numba.int64), generate


@inner_kernel
def prefetch(address: int, size: int) -> None:
    """Start loading bytes that will be read soon, from a place that the processor cannot guess."""
    for offset in range(0, size, 64):
        _prefetch_line(address + offset)
