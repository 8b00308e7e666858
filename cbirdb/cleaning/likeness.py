"""Whether one thumbnail is another, or a crop of it: find where it fits coarsely, align, and correlate."""

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.cleaning.aligning import align, points_of
from cbirdb.cleaning.details import BROAD_SIDE, FINE_SIDE
from cbirdb.jit import simd_kernel

COARSE_SIDE = 12
STARTS = 2  # a round lesion fits in several turns
# What a pair must reach to go on: the coarse fit, the aligned broad detail, and the fine detail at first.
WORTH_ALIGNING, WORTH_REFINING, WORTH_FINISHING = 0.45, 0.55, 0.2
# Of a warp's axes from a quarter turn's. With more, one bare edge can be bent onto any other.
MOST_SLANT = 0.15

# The crops tried along each axis, as a centre and a half length, where the picture runs from -1 to 1.
_SPANS = np.array([(0, 1), (-0.1, 0.9), (0, 0.9), (0.1, 0.9), (-0.2, 0.8), (0, 0.8), (0.2, 0.8), (0, 0.7)])
# The quarter turns and their mirror images.
_TURNS = np.array([np.diag([a, b])[::order] for order in (1, -1) for a in (1, -1) for b in (1, -1)])


def _centres(count: int) -> Array:
    return (2 * np.arange(count) + 1) / count - 1


def _shrinkers() -> Array:
    """For each span, the matrix that takes a line of broad pixels to a coarse line."""
    at = _SPANS[:, :1] + _SPANS[:, 1:] * _centres(COARSE_SIDE)
    weights = np.exp(-0.5 * ((at[..., None] - _centres(BROAD_SIDE)) * COARSE_SIDE) ** 2)
    weights[weights < 1e-4] = 0  # denormal numbers are slow
    return np.asarray(weights / weights.sum(axis=2, keepdims=True), np.float32)


def _turned_cells() -> Array:
    """For each turn, the coarse cell that each coarse cell is taken from."""
    points = np.stack(np.meshgrid(*[_centres(COARSE_SIDE)] * 2, indexing="ij")).reshape(2, -1)
    cells = ((_TURNS.transpose(0, 2, 1) @ points + 1) * COARSE_SIDE / 2).astype(int)
    return np.asarray(cells[:, 0] * COARSE_SIDE + cells[:, 1])


_SHRINKERS, _TURNED_CELLS = _shrinkers(), _turned_cells()
# The warp for each crop and turn.
_WARPS = np.array(
    [
        [np.column_stack([[[height], [width]] * turn, [down, across]]) for turn in _TURNS]
        for down, height in _SPANS
        for across, width in _SPANS
    ]
)
_BROAD_POINTS, _FINE_POINTS = points_of(BROAD_SIDE), points_of(FINE_SIDE)


def likenesses(details: Array, wholes: Ids, parts: Ids) -> Array:
    """From 0 to 1, for pairs of rows of `details`. Pairs with the same whole share their work."""
    distinct, places = np.unique(wholes, return_inverse=True)
    broad = details["broad"]
    crops, coarse = _coarse_crops(broad[distinct], _SHRINKERS), _coarse_crops(broad[parts], _SHRINKERS[:1])
    turned = coarse[:, 0].take(_TURNED_CELLS, axis=1)
    return _best_matches(broad, details["fine"], wholes, parts, crops, places, turned)


def _coarse_crops(broad: Array, shrinkers: Array) -> Array:
    """For each picture, a unit row for each crop."""
    count, lines = len(shrinkers), shrinkers.reshape(-1, BROAD_SIDE)
    grid = lines @ broad.astype(np.float32) @ np.ascontiguousarray(lines.T)
    grid = grid.reshape(-1, count, COARSE_SIDE, count, COARSE_SIDE).transpose(0, 1, 3, 2, 4)
    rows = grid.reshape(-1, count**2, COARSE_SIDE**2)
    return np.asarray(rows / (np.sqrt(np.vecdot(rows, rows))[..., None] + 1e-6))


@simd_kernel
def _best_matches(
    broad: Array, fine: Array, wholes: Ids, parts: Ids, crops: Array, places: Ids, turned: Array
) -> Array:
    best = np.zeros(len(parts))
    for pair in range(len(parts)):
        whole, part, fits = wholes[pair], parts[pair], turned[pair] @ crops[places[pair]].T
        for _ in range(STARTS):
            turn, crop = divmod(fits.argmax(), fits.shape[1])
            if fits[turn, crop] < WORTH_ALIGNING:
                break
            fits[turn], warp = 0, _WARPS[crop, turn].copy()
            if align(broad[part], broad[whole], _BROAD_POINTS, warp, 0.0) >= WORTH_REFINING:
                match = align(fine[part], fine[whole], _FINE_POINTS, warp, WORTH_FINISHING)
                slant = min(max(abs(warp[0, 1]), abs(warp[1, 0])), max(abs(warp[0, 0]), abs(warp[1, 1])))
                if slant <= MOST_SLANT:
                    best[pair] = max(best[pair], min(match, 1.0))
    return best
