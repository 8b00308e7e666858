"""Co-occurrence texture in plain NumPy and scikit-image: the tests' oracle and the benchmark's peer.

It shares no code or constant with cbirdb. Only a region's pixels are converted, its pairs are found once for
each distance, and each matrix is counted once and pooled down. The statistics come in two forms: `plain`, the
definitions as sums over the whole matrix, and `tuned`, which visits only the cells in use.
"""

from functools import cache

import numpy as np
from skimage import color

CHANNEL_PAIRS = [(0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2)]


def reference_texture(pixels, visible=None, lesion=None, skin=None, statistics=None):
    """The lesion's 3,888 values, then the skin's."""
    statistics = statistics or tuned
    visible = np.ones(pixels.shape[:2], bool) if visible is None else visible
    values = region_values(pixels, visible if lesion is None else lesion & visible, statistics)
    has_skin = skin is not None and (skin & visible).any()
    return np.concatenate(
        [values, region_values(pixels, skin & visible, statistics) if has_skin else values]
    ).ravel()


def region_values(pixels, region, statistics):
    """Colour spaces x channel pairs x distances x levels x statistics."""
    values, spaces = np.zeros((3, 6, 6, 3, 12)), color_levels(pixels[region])
    for step, distance in enumerate(range(5, 31, 5)):
        here, there = pairs(region, distance)
        if not len(here):
            continue
        for space, levels in enumerate(spaces):
            rows, columns = (256 * levels).take(here, axis=1), levels.take(there, axis=1)
            for pair, (u, v) in enumerate(CHANNEL_PAIRS):
                matrix = np.bincount(rows[u] + columns[v], minlength=256 * 256).reshape(256, 256) / len(here)
                for depth in (2, 1, 0):
                    values[space, pair, step, depth] = statistics(matrix)
                    matrix = matrix[::2] + matrix[1::2]
                    matrix = matrix[:, ::2] + matrix[:, 1::2]
    return values


def color_levels(colors):
    """RGB, HSV and Lab, each 3 x n, from 0 to 255."""
    hsv = np.floor(color.rgb2hsv(colors) * 256 + 1e-9)  # a value on an edge belongs above it
    hsv[:, 0] = (hsv[:, 0] + 128) % 256
    lab = np.rint(color.rgb2lab(colors) * [2.55, 1, 1]) + np.array([0, 128, 128])
    return [levels.clip(0, 255).T.astype(np.intp, order="C") for levels in (colors, hsv, lab)]


def pairs(region, d):
    """Both ends of every pair in the eight directions, as numbers of the region's pixels."""
    numbers = np.full(region.shape, -1)
    numbers[region] = np.arange(region.sum())
    padded, (height, width) = np.pad(numbers, d, constant_values=-1), region.shape
    here, there = [], []
    for right, down in [(d, 0), (d, d), (0, d), (-d, d)]:
        neighbours = padded[d + down : d + down + height, d + right : d + right + width]
        both = region & (neighbours >= 0)
        here.append(numbers[both])
        there.append(neighbours[both])
    return np.concatenate(here + there), np.concatenate(there + here)


@cache
def gap_weights(size):
    gap = abs(np.subtract.outer(np.arange(size), np.arange(size))).ravel()
    return np.array([gap**2, 1 / (1 + gap), 1 / (1 + gap**2), gap])


def plain(matrix):
    levels, used = np.arange(len(matrix), dtype=float), matrix[matrix > 0]
    contrast, homogeneity, inverse_moment, dissimilarity = gap_weights(len(matrix)) @ matrix.ravel()
    rows, columns = matrix.sum(axis=1), matrix.sum(axis=0)
    di, dj = levels - levels @ rows, levels - levels @ columns
    variance, other_variance, cluster = di**2 @ rows, dj**2 @ columns, np.add.outer(di, dj)
    varies = min(variance, other_variance) > 1e-12
    correlation = di @ matrix @ dj / np.sqrt(variance * other_variance) if varies else 1
    cubed = cluster * cluster * cluster
    return (
        *(used @ used, contrast, correlation, -used @ np.log(used), homogeneity, inverse_moment),
        *(np.vdot(cubed, matrix), np.vdot(cubed * cluster, matrix), used.max()),
        *(levels @ matrix @ levels, dissimilarity, variance),
    )


def tuned(matrix):
    cells = np.flatnonzero(matrix > 0)
    p, (i, j) = matrix.ravel()[cells], np.array(np.divmod(cells, len(matrix)), float)
    contrast, homogeneity, inverse_moment, dissimilarity = gap_weights(len(matrix)).take(cells, axis=1) @ p
    di, dj = i - i @ p, j - j @ p
    variance, other_variance, cluster = (di * di) @ p, (dj * dj) @ p, di + dj
    varies = min(variance, other_variance) > 1e-12
    correlation = (di * dj) @ p / np.sqrt(variance * other_variance) if varies else 1
    cubed = cluster * cluster * cluster
    return (
        *(p @ p, contrast, correlation, -p @ np.log(p), homogeneity, inverse_moment),
        *(cubed @ p, (cubed * cluster) @ p, p.max(), (i * j) @ p, dissimilarity, variance),
    )
