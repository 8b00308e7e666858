"""Sets of ids as bitmaps: an id is bit `id % 8` of byte `id // 8`."""

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.jit import kernel


def empty_bitmap(end: int) -> Array:
    """With room for the ids below `end`, in whole 64-bit words."""
    return np.zeros(-(-end // 64) * 8, np.uint8)


@kernel
def put_in(bitmap: Array, ids: Ids) -> None:
    """An id that has no room, as a damaged table may hold, is passed over."""
    for image in ids:
        if 0 <= image >> 3 < len(bitmap):
            bitmap[image >> 3] |= 1 << (image & 7)


def bitmap_of(ids: Ids, end: int) -> Array:
    bitmap = empty_bitmap(end)
    put_in(bitmap, ids)
    return bitmap


def leave_out(bitmap: Array, ids: Ids) -> None:
    np.bitwise_and.at(bitmap, ids >> 3, ~(1 << (ids & 7)).astype(np.uint8))


@kernel
def leave_out_case(bitmap: Array, first: int, next_in_case: Array) -> None:
    """Clear the bits of one case's images, or of `first` alone where `next_in_case` is empty."""
    while first >= 0:
        bitmap[first >> 3] &= ~(1 << (first & 7))
        first = next_in_case[first] if len(next_in_case) else -1


def common(bitmap: Array, other: Array) -> Array:
    """The ids that are in both, at the first one's length."""
    both, shared = np.zeros_like(bitmap), min(len(bitmap), len(other))
    np.bitwise_and(bitmap[:shared], other[:shared], out=both[:shared])
    return both


def count_ids(bitmap: Array) -> int:
    return int(np.bitwise_count(bitmap.view(np.uint64)).sum(dtype=np.uint32))


def ids_of(bitmap: Array) -> Ids:
    """In rising order."""
    filled = np.flatnonzero(bitmap != 0)
    bits = np.flatnonzero(np.unpackbits(bitmap[filled], bitorder="little").view(bool))
    ids: Ids = filled[bits >> 3] * 8 + (bits & 7)
    return ids
