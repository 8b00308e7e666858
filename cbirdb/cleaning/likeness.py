"""Whether two thumbnails show one photograph: lay one over the other, and correlate their fine detail.

Look-alikes share colours and outline, but only a copy shares every hair and speck.
"""

import io

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from cbirdb.arrays import Array
from cbirdb.jit import simd_kernel

SIDE, COARSE_SIDE = 64, 12
FAINT = 1.0  # grey levels; detail below this is mostly the JPEG's own
WORTH_ALIGNING = 0.45  # a coarse correlation
STARTS, STEPS = 2, 12
LEAST_OVERLAP = 0.5

# The crops tried along each axis, as a centre and a half length, where the picture runs from -1 to 1.
_SPANS = np.array([(0, 1), (-0.1, 0.9), (0, 0.9), (0.1, 0.9), (-0.2, 0.8), (0, 0.8), (0.2, 0.8), (0, 0.7)])
# The quarter turns and their mirror images.
_TURNS = np.array([np.diag([a, b])[::order] for order in (1, -1) for a in (1, -1) for b in (1, -1)])


def _centres(count: int) -> Array:
    return (2 * np.arange(count) + 1) / count - 1


def _shrinker() -> Array:
    """Takes a line of pixels to a coarse line for each span."""
    at = (_SPANS[:, :1] + _SPANS[:, 1:] * _centres(COARSE_SIDE)).reshape(-1, 1)
    weights = np.exp(-0.5 * ((at - _centres(SIDE)) * COARSE_SIDE) ** 2)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def _turned_cells() -> Array:
    """For each turn, the coarse cell that each coarse cell is taken from."""
    points = np.stack(np.meshgrid(*[_centres(COARSE_SIDE)] * 2, indexing="ij")).reshape(2, -1)
    cells = ((_TURNS.transpose(0, 2, 1) @ points + 1) * COARSE_SIDE / 2).astype(int)
    return np.asarray(cells[:, 0] * COARSE_SIDE + cells[:, 1])


_SHRINKER, _TURNED_CELLS = _shrinker(), _turned_cells()


def detail_of(jpeg: bytes) -> Array | None:
    """A square of the picture's broad and fine detail, or None if it is too blank to be recognised."""
    image = Image.open(io.BytesIO(jpeg))
    image.draft("L", (SIDE, SIDE))
    gray = np.asarray(image.convert("F").resize((SIDE, SIDE), Image.Resampling.BILINEAR))
    broad, fine = gray - gaussian_filter(gray, 6), gray - gaussian_filter(gray, 1.5)
    if np.mean(np.abs(fine) > FAINT) < 0.05:
        return None
    # Contrast is evened out, or an outline, a ruler or a lens's rim would outvote the rest.
    evened = [band / np.sqrt(gaussian_filter(band**2, 3) + FAINT**2) for band in (broad, fine)]
    return np.array(evened, np.float16)


def likeness(first: Array, second: Array) -> float:
    """From 0 to 1, for two results of `detail_of`. Either may be a crop of the other."""
    pair = first.astype(np.float32), second.astype(np.float32)
    crops = _coarse_crops(pair[0][0]), _coarse_crops(pair[1][0])
    fits = np.stack([crops[whole] @ crops[1 - whole][0][_TURNED_CELLS].T for whole in (0, 1)])
    fits = fits.reshape(2, len(_SPANS), len(_SPANS), len(_TURNS))
    best = 0.0
    for _ in range(STARTS):
        if fits.max() < WORTH_ALIGNING:
            break
        whole, down, across, turn = np.unravel_index(fits.argmax(), fits.shape)
        fits[whole, :, :, turn] = 0
        centre, half = _SPANS[[down, across]].T
        warp = np.column_stack([half[:, None] * _TURNS[turn], centre])
        for band in (0, 1):
            warp, match = _aligned(pair[1 - whole][band], pair[whole][band], warp)
        best = max(best, match)
    return min(best, 1.0)


def _coarse_crops(band: Array) -> Array:
    """A unit row for each crop, the whole picture first."""
    grid = (_SHRINKER @ band @ _SHRINKER.T).reshape(len(_SPANS), COARSE_SIDE, len(_SPANS), COARSE_SIDE)
    rows = grid.transpose(0, 2, 1, 3).reshape(-1, COARSE_SIDE**2)
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-6))


def _aligned(part: Array, whole: Array, warp: Array) -> tuple[Array, float]:
    """Improve an affine warp from `part` into `whole` by Gauss-Newton steps. Gives its correlation too."""
    best, best_warp = 0.0, warp
    for _ in range(STEPS):
        match, normal, pull = _overlay(part, whole, warp)
        if match < best + 0.004:
            break
        best, best_warp = match, warp
        warp = warp + np.linalg.solve(normal + 1e-3 * np.eye(6), pull).reshape(2, 3)
    return best_warp, best


@simd_kernel
def _overlay(part: Array, whole: Array, warp: Array) -> tuple[float, Array, Array]:
    """The correlation under a warp, and the normal equations of the next step."""
    half, middle = SIDE / 2, (SIDE - 1) / 2
    rows, count = np.empty((8, SIDE * SIDE), np.float32), 0
    for i in range(2, SIDE - 2):
        for j in range(2, SIDE - 2):
            u, v = (i - middle) / half, (j - middle) / half
            y = (warp[0, 0] * u + warp[0, 1] * v + warp[0, 2]) * half + middle
            x = (warp[1, 0] * u + warp[1, 1] * v + warp[1, 2]) * half + middle
            if 1 <= y < SIDE - 2 and 1 <= x < SIDE - 2:
                top, left = int(y), int(x)
                a, b = whole[top, left], whole[top, left + 1]
                c, d = whole[top + 1, left], whole[top + 1, left + 1]
                upper, lower = a + (b - a) * (x - left), c + (d - c) * (x - left)
                down, across = (lower - upper) * half, (b - a + (d - c - b + a) * (y - top)) * half
                seen = upper + (lower - upper) * (y - top)
                values = (down * u, down * v, down, across * u, across * v, across, seen)
                for row in range(7):
                    rows[row, count] = values[row]
                rows[7, count] = part[i, j]
                count += 1
    sums = np.empty((8, 8))
    for i in range(8):
        for j in range(i + 1):
            total = np.float32(0)
            for k in range(count):
                total += rows[i, k] * rows[j, k]
            sums[i, j] = sums[j, i] = total
    match = sums[6, 7] / np.sqrt(sums[6, 6] * sums[7, 7] + 1e-9) if count > LEAST_OVERLAP * SIDE**2 else 0.0
    return match, sums[:6, :6], sums[:6, 7] - match * sums[:6, 6]
