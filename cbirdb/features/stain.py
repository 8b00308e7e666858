"""Haematoxylin and eosin, unmixed, and each scaled to the tile's own strength.

Ruifrok and Johnston, "Quantification of histochemical staining by color deconvolution", 2001.
"""

import numpy as np

from cbirdb.arrays import Vector
from cbirdb.features.planes import kernel_input, mixed
from cbirdb.features.regions import subject
from cbirdb.features.spread import sampled, spread, spread_size
from cbirdb.features.structure import STRUCTURE_SIZE, structure
from cbirdb.picture import Picture

HAEMATOXYLIN, EOSIN = (0.65, 0.70, 0.29), (0.07, 0.99, 0.11)
WEAKEST = 0.05  # in optical density: an empty tile's noise is not stretched into tissue
SETTINGS = {"stains": (HAEMATOXYLIN, EOSIN), "weakest": WEAKEST}
STAIN_SIZE = spread_size(2) + 2 * STRUCTURE_SIZE
_DENSITIES = -np.log((np.arange(256) + 8) / 263).astype(np.float32)
_UNMIX = np.linalg.pinv(np.transpose([HAEMATOXYLIN, EOSIN])).astype(np.float32)


def stain(picture: Picture) -> Vector:
    visible = subject(picture, None)
    planes = mixed(kernel_input(picture.pixels), _DENSITIES, _UNMIX)
    samples = sampled(planes, visible)
    strengths = np.sqrt(np.square(samples).mean(axis=1, keepdims=True)) + np.float32(WEAKEST)
    planes /= strengths[..., None]
    return np.concatenate([spread(samples / strengths), *(structure(plane, visible) for plane in planes)])
