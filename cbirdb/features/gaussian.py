"""A region's colour as a Gaussian: the mean, then the covariance row by row."""

import math

import numpy as np

from cbirdb.arrays import Array, Mask, Vector, frozen
from cbirdb.errors import ImageError
from cbirdb.features.color_spaces import (
    HSV,
    LAB,
    LCH,
    OHTA,
    RGB,
    f32,
    to_hsv,
    to_lab,
    to_lch,
    to_ohta,
    to_rgb,
)
from cbirdb.features.regions import counted
from cbirdb.jit import simd_kernel
from cbirdb.picture import Picture

# Half a grey level of noise on each channel. Variances are at most about 1, so this also outweighs
# rounding to float32, and the stored covariance is positive definite.
RIDGE = (0.5 / 255) ** 2
SMALLEST_DIVISOR = 0.02  # black or colourless skin must not blow a channel up
SPACES = (RGB, HSV, LAB, LCH, OHTA)

_AMOUNT, _OPPONENT, _HUE = range(3)
_CHANNELS = np.array([[("amount", "opponent", "hue").index(kind) for kind in s.channels] for s in SPACES])
_NO_COLORS = frozen(np.empty((0, 3), np.uint8))
# Taylor's series of sin(pi t) / t and of cos(pi t) in t^2, highest power first.
_SINE, _COSINE = (
    np.array([(-1) ** (n // 2) * math.pi**n / math.factorial(n) for n in range(last, -1, -2)], f32)
    for last in (13, 12)
)


def color_gaussians(picture: Picture) -> tuple[Vector, ...]:
    """In each of SPACES: the lesion, or else the visible pixels, relative to any healthy skin."""
    colors = _colors(picture, counted(picture, picture.lesion))
    if colors.size == 0:
        raise ImageError("the lesion mask covers no visible pixel")
    skin = _NO_COLORS if picture.skin is None else _colors(picture, counted(picture, picture.skin))
    return _gaussians(colors, skin)


def _colors(picture: Picture, region: Mask | None) -> Array:
    colors = picture.pixels.reshape(-1, 3)
    return frozen(colors if region is None else colors.compress(region.reshape(-1), axis=0))


@simd_kernel
def _gaussians(colors: Array, skin: Array) -> tuple[Vector, ...]:
    """All in one call, since a thread queues for the GIL after each."""
    return (
        _gaussian(to_rgb(colors), to_rgb(skin), _CHANNELS[0]),
        _gaussian(to_hsv(colors), to_hsv(skin), _CHANNELS[1]),
        _gaussian(to_lab(colors), to_lab(skin), _CHANNELS[2]),
        _gaussian(to_lch(colors), to_lch(skin), _CHANNELS[3]),
        _gaussian(to_ohta(colors), to_ohta(skin), _CHANNELS[4]),
    )


@simd_kernel
def _gaussian(planes: Array, skin: Array, channels: Array) -> Vector:
    """Amounts are divided by the skin's. Hues and opponent channels are centred on it, in place."""
    divisors = np.ones(3)
    for index in range(3 if skin.size else 0):
        plane = planes[index]
        if channels[index] == _AMOUNT:
            divisors[index] = max(_mean(skin[index]), SMALLEST_DIVISOR)
        elif channels[index] == _OPPONENT:
            centre = f32(_mean(skin[index]))
            for i in range(len(plane)):
                plane[i] -= centre
        else:
            centre = f32(_mean_hue(skin[index]))
            for i in range(len(plane)):
                plane[i] -= centre + np.floor(plane[i] - centre + f32(0.5))
    return _moments(planes, divisors)


@simd_kernel
def _mean(values: Array) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total / len(values)


@simd_kernel
def _mean_hue(turns: Array) -> float:
    """From series for the half angle: the C library's sine does not vectorise."""
    x = y = 0.0
    for i in range(len(turns)):
        sine, cosine, square = f32(0), f32(0), turns[i] * turns[i]
        for power in range(len(_SINE)):
            sine, cosine = sine * square + _SINE[power], cosine * square + _COSINE[power]
        sine *= turns[i]
        x += cosine * cosine - sine * sine
        y += f32(2) * sine * cosine
    return math.atan2(y, x) / math.tau


@simd_kernel
def _moments(planes: Array, divisors: Array) -> Vector:
    count = planes.shape[1]
    x = y = z = xx = xy = xz = yy = yz = zz = 0.0
    for i in range(count):
        a, b, c = np.float64(planes[0, i]), np.float64(planes[1, i]), np.float64(planes[2, i])
        x, y, z = x + a, y + b, z + c
        xx, xy, xz = xx + a * a, xy + a * b, xz + a * c
        yy, yz, zz = yy + b * b, yz + b * c, zz + c * c
    means = (x / count, y / count, z / count)
    products = ((xx, xy, xz), (xy, yy, yz), (xz, yz, zz))
    result = np.empty(12, np.float32)
    for row in range(3):
        result[row] = means[row] / divisors[row]
        for column in range(row + 1):
            covariance = products[row][column] / count - means[row] * means[column] + RIDGE * (row == column)
            scaled = covariance / (divisors[row] * divisors[column])
            result[3 + 3 * row + column] = result[3 + 3 * column + row] = scaled
    return result
