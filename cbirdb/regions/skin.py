"""The patch of healthy skin that a lesion is compared with."""

import numpy as np

from cbirdb.arrays import Mask, Pixels
from cbirdb.regions.morphology import closed, frame, grown, opened, squared_distances

MARGIN, RING_WIDTH = 6, 44  # pixels; the ring holds pairs that are 30 apart both ways
FEWEST_PIXELS = 0.01  # of the picture
_LINE_RADIUS, _HAIR_DEPTH, _GLARE_HEIGHT = 3, 22, 28


def healthy_skin(pixels: Pixels, lesion: Mask, field: Mask) -> tuple[Mask, bool]:
    """The skin, and whether it is a proper ring. It is empty only if the field is."""
    distances = squared_distances(lesion, MARGIN + RING_WIDTH)
    outside, clean = field & (distances > MARGIN**2), ~_blemishes(pixels)
    ring = outside & clean & (distances <= (MARGIN + RING_WIDTH) ** 2)
    for choice in (ring, outside, field & ~lesion):
        if np.count_nonzero(choice) >= FEWEST_PIXELS * lesion.size:
            return choice, choice is ring
    return field & grown(frame(field.shape) | ~field, MARGIN), False


def _blemishes(pixels: Pixels) -> Mask:
    """Hair and the marks of a ruler, which are thin and dark, and glare, which is small and bright."""
    red, blue = pixels[:, :, 0].copy(), pixels[:, :, 2].copy()  # skin varies least in red, and is least blue
    hair = closed(red, _LINE_RADIUS) - red > _HAIR_DEPTH
    glare = blue - opened(blue, _LINE_RADIUS) > _GLARE_HEIGHT
    return grown(hair | glare | (blue >= 250), 1)
