"""How the values of a few planes are spread over a region."""

import numpy as np

from cbirdb.arrays import Array, Mask, Pixels, Vector, frozen
from cbirdb.jit import kernel, simd_kernel

SHARES = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)
MOST_SAMPLES = 4096
_FLAT = 1e-3  # a spread below this is rounding


def spread_size(planes: int) -> int:
    return planes * (len(SHARES) + 3) + planes * (planes - 1) // 2


def sampled(pixels: Pixels, region: Mask) -> Pixels:
    """The region's pixels at an even step in reading order, as a picture of one row."""
    return frozen(_sampled(frozen(pixels), frozen(region)))


@kernel
def _sampled(pixels: Pixels, region: Mask) -> Pixels:
    inside, rgb = region.reshape(-1), pixels.reshape(-1)
    places, found = np.empty(len(inside) + 1, np.uint32), 0
    for i in range(len(inside)):
        places[np.uint64(found)] = i
        found += inside[i]
    chosen = places[: found : (found - 1) // MOST_SAMPLES + 1]
    samples = np.empty((1, len(chosen), 3), np.uint8)
    for i in range(len(chosen)):
        for channel in range(3):
            samples[0, i, channel] = rgb[np.uint64(3 * chosen[i] + channel)]
    return samples


def quantiles(samples: Array, shares: tuple[float, ...]) -> Array:
    """Of each row, by the nearest rank."""
    return np.sort(samples).take([round(share * (samples.shape[-1] - 1)) for share in shares], axis=-1)


def spread(planes: Array) -> Vector:
    """Each plane's quantiles, then the means, log deviations and skews, then each pair's correlation."""
    samples = frozen(planes.reshape(len(planes), -1))
    return np.concatenate([quantiles(samples, SHARES).ravel(), _moments(samples)], dtype=np.float32)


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
