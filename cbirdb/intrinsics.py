"""The few things that kernels need and Numba lacks. They work in compiled code only."""

import math
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, overload
from numba.np.arrayobj import populate_array
from numpy.polynomial import Chebyshev, Polynomial

from cbirdb.jit import inner_kernel


def log_ratio(a: Any, b: Any) -> Any:
    """ln(a / b) for b > 0, and something finite for a = 0."""
    raise NotImplementedError


@overload(log_ratio, jit_options={"error_model": "numpy", "fastmath": {"contract"}, "forceinline": True})  # type: ignore[untyped-decorator]
def _log_ratio(a: Any, b: Any) -> Any:
    # A call to libm would stop the loop from vectorising. So take the nearest power of two out of the ratio
    # by integer arithmetic, which leaves 2/3 <= x <= 3/2, and sum ln x = 2 atanh(s), s = (x - 1) / (x + 1).
    single = a == numba.float32
    real: Any = np.float32 if single else np.float64
    whole: Any = np.int32 if single else np.int64
    fraction_bits, terms = (23, 3) if single else (52, 9)
    # The series in s^2, economised over that range: fewer terms reach the precision of the type.
    taylor: Any = Polynomial(2 / (2 * np.arange(14) + 1))
    short: Any = Chebyshev.cast(taylor, domain=(0, 0.04)).truncate(terms)
    coefficients = Polynomial.cast(short).coef[::-1].astype(real)

    def by_series(a: Any, b: Any) -> Any:
        bits = real(a).view(whole)
        twos = whole(whole(bits - real(b).view(whole) + (1 << (fraction_bits - 1))) >> fraction_bits)
        near = whole(bits - (twos << fraction_bits)).view(real)
        s = (near - b) / (near + b)
        series = coefficients[0]
        for term in range(1, terms):
            series = series * (s * s) + coefficients[term]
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
