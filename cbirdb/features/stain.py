"""Haematoxylin and eosin, unmixed, and each scaled to the tile's own strength.

Ruifrok and Johnston, "Quantification of histochemical staining by color deconvolution", 2001.
"""

import numpy as np

from cbirdb.arrays import Array, Pixels, Vector, frozen
from cbirdb.features.planes import mixed
from cbirdb.features.regions import subject
from cbirdb.features.spread import sampled, spread, spread_size
from cbirdb.features.structure import STRUCTURE_SIZE, structure
from cbirdb.jit import simd_kernel
from cbirdb.picture import Picture

HAEMATOXYLIN, EOSIN = (0.65, 0.70, 0.29), (0.07, 0.99, 0.11)
WEAKEST = 0.05  # in optical density: an empty tile's noise is not stretched into tissue
SETTINGS = {"stains": (HAEMATOXYLIN, EOSIN), "weakest": WEAKEST}
STAIN_SIZE = spread_size(2) + 2 * STRUCTURE_SIZE
_DENSITIES = -np.log((np.arange(256) + 8) / 263).astype(np.float32)
_UNMIX = np.linalg.pinv(np.transpose([HAEMATOXYLIN, EOSIN])).astype(np.float32)


def stain(picture: Picture) -> Vector:
    visible = subject(picture, None)
    planes, samples = _normalised(frozen(picture.pixels), sampled(picture.pixels, visible))
    return np.concatenate([spread(samples), structure(planes, visible)])


@simd_kernel
def _normalised(pixels: Pixels, sample: Pixels) -> tuple[Array, Array]:
    """Both stains in the picture and in its sample, over their root mean squares in the sample."""
    samples, unmix = mixed(sample, _DENSITIES, _UNMIX.copy()), _UNMIX.copy()
    for which in range(2):
        amounts, squares = samples[which, 0], 0.0
        for i in range(len(amounts)):
            squares += amounts[i] * amounts[i]
        scale = np.float32(1 / (np.sqrt(squares / len(amounts)) + WEAKEST))
        for i in range(len(amounts)):
            amounts[i] *= scale
        for channel in range(3):
            unmix[which, channel] *= scale
    return mixed(pixels, _DENSITIES, unmix), samples
