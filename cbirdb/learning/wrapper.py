"""The wrapper of feature selection: the hits among each image's ten nearest, for every candidate value.

Adding a value can only raise S. So a query's neighbours are walked in their present order, and the walk ends
where the present S passes the tenth best new one. That holds in float32 too, as rounding keeps order.
"""

from typing import NamedTuple

import numpy as np

from cbirdb.arrays import Array
from cbirdb.jit import kernel

TOP = 10
LANES = 64  # candidates that share a walk, side by side in the processor's vectors
STRIDE = 4  # neighbours taken for each load and store of the lanes' top ten
_CHECK_EVERY = 8


class Walks(NamedTuple):
    """For each query a row of its neighbours, in their `rough_order`."""

    rows: Array
    color: Array  # the weighted colour term; infinite for a neighbour that may not be found
    squares: Array  # the squared Euclidean distance so far
    hits: Array


def in_blocks(values: Array) -> Array:
    """Rows x candidates as blocks x rows x LANES. The last block is filled with zeros."""
    blocks = np.zeros((-(-values.shape[1] // LANES), len(values), LANES), np.float32)
    for index, block in enumerate(blocks):
        part = values[:, index * LANES : (index + 1) * LANES]
        block[:, : part.shape[1]] = part
    return blocks


@kernel
def _key(color: float, weight: np.float32, squares: float, hit: int) -> np.uint32:
    """S as an integer of the same order, with the hit in the last bit: of equals, a miss comes first."""
    return np.uint32((np.float32(color + weight * np.sqrt(squares)).view(np.uint32) << 1) | hit)


def rough_order(color: Array, weight: np.float32, squares: Array) -> Array:
    """Each query's neighbours by S without its last bits. Those carry the row, which spares an `argsort`."""
    last_bits = _last_bits(len(color))
    keys = _rough_keys(color, weight, squares, last_bits)
    keys.sort()
    keys &= last_bits
    return keys


@kernel
def _last_bits(rows: int) -> np.uint32:
    """A mask that is wide enough for the number of any row."""
    mask = 1
    while mask < rows:
        mask = 2 * mask + 1
    return np.uint32(mask)


@kernel
def _rough_keys(color: Array, weight: np.float32, squares: Array, last_bits: np.uint32) -> Array:
    keys = np.empty(color.shape, np.uint32)
    for query in range(len(keys)):
        for row in range(len(keys)):
            keys[query, row] = _key(color[query, row], weight, squares[query, row], 0) & ~last_bits | row
    return keys


@kernel
def walks(queries: Array, rows: Array, color: Array, squares: Array, hits: Array) -> Walks:
    """These queries' neighbours in the order `rows`, filled to whole strides with unfindable ones."""
    shape = len(rows), max(-(-rows.shape[1] // STRIDE) * STRIDE, STRIDE)
    ordered = Walks(
        np.zeros(shape, np.uint32),
        np.full(shape, np.inf, np.float32),
        np.zeros(shape, np.float32),
        np.zeros(shape, np.uint8),
    )
    for turn, query in enumerate(queries):
        for place, row in enumerate(rows[query]):
            ordered.rows[turn, place], ordered.hits[turn, place] = row, hits[query, row]
            ordered.color[turn, place] = color[query, row]
            ordered.squares[turn, place] = squares[query, row]
    return ordered


@kernel
def losses(
    block: Array, queries: Array, worth: Array, weight: np.float32, near: Walks, to_beat: int
) -> Array:
    """For each candidate of a block, the misses in all top tens, each at its query's worth.

    Gives up once no candidate can stay at or under `to_beat`; all the sums are then above it.
    """
    rows, color, squares, hits = near
    lost, top = np.zeros(LANES, np.int64), np.empty(TOP * LANES, np.uint32)
    keys, ordered_bits = np.empty(STRIDE * LANES, np.uint32), ~_last_bits(len(block))
    for query in range(len(queries)):
        own = queries[query]
        top[:] = 0xFFFFFFFE
        for start in range(0, rows.shape[1], STRIDE):
            if start >= TOP and start % _CHECK_EVERY == 0:
                tenth = np.uint32(0)
                for lane in range(LANES):
                    tenth = max(tenth, top[(TOP - 1) * LANES + lane])
                if _key(color[query, start], weight, squares[query, start], 0) & ordered_bits >= tenth:
                    break
            for step in range(STRIDE):
                row, hit = rows[query, start + step], hits[query, start + step]
                base, so_far = color[query, start + step], squares[query, start + step]
                for lane in range(LANES):
                    gap = block[own, lane] - block[row, lane]
                    keys[step * LANES + lane] = _key(base, weight, so_far + gap * gap, hit)
            for lane in range(LANES):
                a, b, c, d = keys[lane], keys[LANES + lane], keys[2 * LANES + lane], keys[3 * LANES + lane]
                for place in range(TOP):
                    held = top[place * LANES + lane]
                    held, a = min(held, a), max(held, a)
                    held, b = min(held, b), max(held, b)
                    held, c = min(held, c), max(held, c)
                    top[place * LANES + lane], d = min(held, d), max(held, d)
        least = np.iinfo(np.int64).max
        for lane in range(LANES):
            misses = np.int64(TOP)
            for place in range(TOP):
                misses -= np.int64(top[place * LANES + lane] & 1)
            lost[lane] += worth[query] * misses
            least = min(least, lost[lane])
        if least > to_beat:
            break
    return lost
