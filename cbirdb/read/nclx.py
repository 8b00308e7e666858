"""The colour spaces that HEIF names by number (ITU-T H.273), as ICC profiles."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from cbirdb.arrays import Array

_D65 = (0.3127, 0.3290, 1.0)
_BT709 = ((0.640, 0.330), (0.300, 0.600), (0.150, 0.060))
_PRIMARIES = {
    9: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),  # BT.2020
    11: ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060)),  # DCI-P3
    12: ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060)),  # Display P3
}


def _srgb(signal: Array) -> Array:
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def _pq(signal: Array) -> Array:
    """White is the 203 cd/m² of BT.2408."""
    root = signal ** (1 / 78.84375)
    ratio = np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)
    return np.asarray(ratio ** (1 / 0.1593017578125) * 10_000 / 203)


def _hlg(signal: Array) -> Array:
    """White is the 75% signal of BT.2408."""
    light = np.where(signal <= 0.5, signal**2 * 4, np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892)
    return light / 3.17955


# From signal to light. Viewers show the video curves, like any that is not stated, as sRGB.
_CURVES: dict[int, Callable[[Array], Array]] = {
    4: lambda signal: signal**2.2,
    5: lambda signal: signal**2.8,
    8: lambda signal: signal,
    16: _pq,
    18: _hlg,
}


@lru_cache(maxsize=16)
def icc_profile(primaries: int, transfer: int) -> bytes | None:
    """None for sRGB. What is brighter than white is clipped."""
    if primaries not in _PRIMARIES and transfer not in _CURVES:
        return None
    import imagecodecs

    light = _CURVES.get(transfer, _srgb)(np.linspace(0, 1, 1024)).clip(0, 1)
    profile: bytes = imagecodecs.cms_profile(
        "rgb",
        whitepoint=_D65,
        primaries=[number for x, y in _PRIMARIES.get(primaries, _BT709) for number in (x, y, 1.0)],
        transferfunction=np.rint(light * 65535).astype(np.uint16),
    )
    return profile
