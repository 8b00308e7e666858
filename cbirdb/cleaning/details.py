"""The detail of thumbnails. Look-alikes share colours and outline, but only a copy shares every speck."""

import io
from collections.abc import Sequence
from functools import cache

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter1d

from cbirdb.arrays import Array

BROAD_SIDE, FINE_SIDE = 32, 64
DETAIL = np.dtype([("broad", np.int8, (BROAD_SIDE, BROAD_SIDE)), ("fine", np.int8, (FINE_SIDE, FINE_SIDE))])
FAINT = 1.0  # grey levels; detail below this is mostly the JPEG's own
LEAST_DETAILED = 0.05  # the share of a picture's pixels that must be more than faint
_UNIT = 32  # the stored value of detail that is as strong as its surroundings


def details_of(jpegs: Sequence[bytes]) -> tuple[Array, Array]:
    """A `DETAIL` for each picture, and whether it has enough of it to be recognised."""
    gray = np.stack([_square(jpeg) for jpeg in jpegs])
    halved = gray[:, ::2] + gray[:, 1::2]
    small = (halved[:, :, ::2] + halved[:, :, 1::2]) / 4
    broad, fine = small - _blurred(small, 3), gray - _blurred(gray, 1.5)
    details = np.empty(len(jpegs), DETAIL)
    details["broad"], details["fine"] = _evened(broad, 1.5), _evened(fine, 3)
    return details, np.count_nonzero(np.abs(fine) > FAINT, axis=(1, 2)) >= LEAST_DETAILED * FINE_SIDE**2


def _square(jpeg: bytes) -> Array:
    image = Image.open(io.BytesIO(jpeg))
    image.draft("L", (FINE_SIDE, FINE_SIDE))
    return np.asarray(image.convert("F").resize((FINE_SIDE, FINE_SIDE), Image.Resampling.BILINEAR))


def _evened(bands: Array, sigma: float) -> Array:
    """With the same contrast throughout, or an outline, a ruler or a lens's rim would outvote the rest."""
    contrast = np.sqrt(_blurred(bands**2, sigma) + FAINT**2)
    return np.asarray(np.rint(bands * _UNIT / contrast).clip(-127, 127))


def _blurred(squares: Array, sigma: float) -> Array:
    blur = _blur_matrix(squares.shape[1], sigma)
    return np.asarray(blur @ squares @ blur)


@cache
def _blur_matrix(side: int, sigma: float) -> Array:
    """It is symmetric. On squares this small, a filter is far quicker as a matrix."""
    return np.asarray(gaussian_filter1d(np.eye(side, dtype=np.float32), sigma))
