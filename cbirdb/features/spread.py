"""How the values of a few planes are spread over a region."""

import numpy as np

from cbirdb.arrays import Array, Mask, Vector
from cbirdb.features.planes import kernel_input
from cbirdb.jit import simd_kernel

SHARES = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)
MOST_SAMPLES = 4096
_FLAT = 1e-3  # a spread below this is rounding


def spread_size(planes: int) -> int:
    return planes * (len(SHARES) + 3) + planes * (planes - 1) // 2


def sampled(planes: Array, region: Mask) -> Array:
    """Planes x samples: the region's pixels, at an even step in reading order."""
    places = np.flatnonzero(region)
    return planes.reshape(len(planes), -1).take(places[:: -(-len(places) // MOST_SAMPLES)], axis=1)


def quantiles(samples: Array, shares: tuple[float, ...]) -> Array:
    """Of each row, by the nearest rank."""
    return np.sort(samples)[..., np.rint(np.multiply(shares, samples.shape[-1] - 1)).astype(int)]


def spread(samples: Array) -> Vector:
    """Each row's quantiles, then the means, log deviations and skews, then each pair's correlation."""
    return np.concatenate(
        [quantiles(samples, SHARES).ravel(), _moments(kernel_input(samples))], dtype=np.float32
    )


@simd_kernel
def _moments(samples: Array) -> Array:
    planes, count = samples.shape
    values, scores = np.empty(3 * planes + planes * (planes - 1) // 2), np.empty((planes, count))
    pair = 3 * planes
    for plane in range(planes):
        row, score, mean, variance, skew = samples[plane], scores[plane], 0.0, 0.0, 0.0
        for i in range(count):
            mean += row[i]
        mean /= count
        for i in range(count):
            variance += (row[i] - mean) * (row[i] - mean)
        deviation = np.sqrt(variance / count) + _FLAT
        for i in range(count):
            score[i] = (row[i] - mean) * (1 / deviation)
            skew += score[i] * score[i] * score[i]
        values[plane], values[planes + plane] = mean, np.log(deviation)
        values[2 * planes + plane] = np.arcsinh(skew / count)
        for other in range(plane):
            product = 0.0
            for i in range(count):
                product += score[i] * scores[other, i]
            values[pair], pair = product / count, pair + 1
    return values
