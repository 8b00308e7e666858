"""Appending some of sixteen 32-bit numbers to a list in one step. Numba cannot vectorise such a loop.

Both functions work in compiled code only, check no bounds, and give the lists' new length. A list
needs room for one number more than it will hold.
"""

from typing import Any

import numba
from llvmlite import ir
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic

LANES = 16

_WORD = ir.IntType(32)
_VECTOR = ir.VectorType(_WORD, LANES)
_ZEROS = _VECTOR([0] * LANES)
_WORDS, _INDEX = numba.int32[::1], numba.int64


@intrinsic  # type: ignore[untyped-decorator]
def take_cells(
    typing_context: Any, matrix: Any, start: Any, name: Any, counts: Any, names: Any, length: Any
) -> Any:
    """Move the cells from `matrix[start]` on that are not zero. Their names count up from `name`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        matrix, start, name, counts, names, length = arguments
        source = builder.bitcast(_address(context, builder, matrix, start), _VECTOR.as_pointer())
        cells = builder.load(source, align=4)
        builder.store(_ZEROS, source, align=4)
        first = builder.insert_element(_ZEROS, builder.trunc(name, _WORD), _WORD(0))
        called = builder.add(builder.shuffle_vector(first, _ZEROS, _ZEROS), _VECTOR(list(range(LANES))))
        return _append(context, builder, cells, [(cells, counts), (called, names)], length)

    return _INDEX(_WORDS, _INDEX, _INDEX, _WORDS, _WORDS, _INDEX), generate


@intrinsic  # type: ignore[untyped-decorator]
def copy_pairs(
    typing_context: Any, image: Any, start: Any, other: Any, here: Any, there: Any, length: Any
) -> Any:
    """Copy the pairs from `image[start]` and `image[other]` on whose two numbers have a bit in common."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        image, start, other, here, there, length = arguments
        near, far = (
            builder.load(
                builder.bitcast(_address(context, builder, image, at), _VECTOR.as_pointer()), align=4
            )
            for at in (start, other)
        )
        return _append(context, builder, builder.and_(near, far), [(near, here), (far, there)], length)

    return _INDEX(_WORDS, _INDEX, _INDEX, _WORDS, _WORDS, _INDEX), generate


def _address(context: Any, builder: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(_WORDS)(context, builder, array).data, [index])


def _append(context: Any, builder: Any, keep: Any, vectors_and_lists: Any, length: Any) -> Any:
    """Append each vector to its list, in the lanes where `keep` is not zero."""
    mask = builder.icmp_signed("!=", keep, _ZEROS)
    if "+avx512f" not in context.codegen().magic_tuple()[2]:
        # LLVM's stand-in for the instruction branches on every lane. Overwriting is quicker.
        for lane in map(_WORD, range(LANES)):
            for vector, target in vectors_and_lists:
                builder.store(
                    builder.extract_element(vector, lane), _address(context, builder, target, length)
                )
            length = builder.add(length, builder.zext(builder.extract_element(mask, lane), length.type))
        return length
    declared = ir.FunctionType(ir.VoidType(), [_VECTOR, _WORD.as_pointer(), mask.type])
    store = get_or_insert_function(builder.module, declared, f"llvm.masked.compressstore.v{LANES}i32")
    for vector, target in vectors_and_lists:
        builder.call(store, [vector, _address(context, builder, target, length), mask])
    return builder.add(
        length, builder.ctpop(builder.zext(builder.bitcast(mask, ir.IntType(LANES)), length.type))
    )
