"""sRGB pixels in other colour spaces.

Each conversion takes n x 3 bytes and gives 3 x n float32. Channels are on a scale of about one: RGB and Ohta
are divided by 255, Lab and chroma by 100, and a hue is in turns from red, -1/2 up to 1/2.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from cbirdb.arrays import Array
from cbirdb.jit import kernel, simd_kernel

# An amount is never negative, an opponent channel is near zero for greys, and a hue is an angle.
Channel = Literal["amount", "opponent", "hue"]

f32 = np.float32  # a plain Python number would widen a kernel's arithmetic to float64

_ENCODED = np.arange(256) / 255
_LINEAR = np.where(_ENCODED > 0.04045, ((_ENCODED + 0.055) / 1.055) ** 2.4, _ENCODED / 12.92)
_RGB_TO_XYZ = [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
_D65_WHITE = [[0.95047], [1.0], [1.08883]]
_RGB_TO_RELATIVE_XYZ = np.divide(_RGB_TO_XYZ, _D65_WHITE)
_LINEAR_32, _RGB_TO_RELATIVE_XYZ_32 = _LINEAR.astype(f32), _RGB_TO_RELATIVE_XYZ.astype(f32)
_NEUTRAL_CHROMA = 0.001  # below this the pixel is grey, and its hue would be rounding noise
# atan(t) / t as a polynomial in t^2, highest power first.
_ARCTANGENT = np.array(
    [
        0.0028662257,
        -0.0161657367,
        0.0429096138,
        -0.07528964,
        0.1065626393,
        -0.1420889944,
        0.1999355085,
        -0.3333314528,
        1.0,
    ],
    f32,
)


@dataclass(frozen=True)
class ColorSpace:
    name: str
    convert: Callable[[Array], Array]
    channels: tuple[Channel, Channel, Channel]


@kernel
def to_rgb(colors: Array) -> Array:
    planes, rgb = np.empty((3, len(colors)), f32), colors.reshape(-1)
    for i in range(len(colors)):
        for channel in range(3):
            planes[channel, i] = f32(rgb[3 * i + channel]) * f32(1 / 255)
    return planes


@kernel
def to_ohta(colors: Array) -> Array:
    """(R + G + B) / 3, (R - B) / 2 and (2G - R - B) / 4."""
    planes, rgb = np.empty((3, len(colors)), f32), colors.reshape(-1)
    for i in range(len(colors)):
        red, green, blue = f32(rgb[3 * i]), f32(rgb[3 * i + 1]), f32(rgb[3 * i + 2])
        planes[0, i] = (red + green + blue) * f32(1 / (3 * 255))
        planes[1, i] = (red - blue) * f32(1 / (2 * 255))
        planes[2, i] = (green + green - red - blue) * f32(1 / (4 * 255))
    return planes


@kernel
def to_hsv(colors: Array) -> Array:
    planes, rgb = np.empty((3, len(colors)), f32), colors.reshape(-1)
    for i in range(len(colors)):
        r, g, b = rgb[3 * i], rgb[3 * i + 1], rgb[3 * i + 2]
        red, green, blue = f32(r), f32(g), f32(b)
        value = f32(max(r, g, b))
        spread = value - f32(min(r, g, b))
        sixths = red - green - f32(2) * spread
        sixths = blue - red + f32(2) * spread if green == value else sixths
        sixths = green - blue if red == value else sixths
        hue = sixths / (f32(6) * spread if spread > f32(0) else f32(1))
        planes[0, i] = hue - f32(1) if hue >= f32(0.5) else hue
        planes[1, i] = spread / (value if value > f32(0) else f32(1))
        planes[2, i] = value * f32(1 / 255)
    return planes


@simd_kernel
def to_lab(colors: Array) -> Array:
    """CIE L*a*b* under D65."""
    return _lab(colors, _LINEAR_32, _RGB_TO_RELATIVE_XYZ_32)


def to_precise_lab(colors: Array) -> Array:
    """In float64, for cutting into levels: float32 would put some pixels on the wrong side of an edge."""
    return _lab(colors, _LINEAR, _RGB_TO_RELATIVE_XYZ)


@simd_kernel
def _lab(colors: Array, linear: Array, m: Array) -> Array:
    """In the precision of its tables."""
    real = linear.dtype.type
    planes, rgb = np.empty((3, len(colors)), linear.dtype), colors.reshape(-1)
    for i in range(len(colors)):  # apart from the arithmetic, as look-ups do not vectorise
        for channel in range(3):
            planes[channel, i] = linear[rgb[3 * i + channel]]
    for i in range(len(colors)):
        red, green, blue = planes[0, i], planes[1, i], planes[2, i]
        planes[0, i] = m[0, 0] * red + m[0, 1] * green + m[0, 2] * blue
        planes[1, i] = m[1, 0] * red + m[1, 1] * green + m[1, 2] * blue
        planes[2, i] = m[2, 0] * red + m[2, 1] * green + m[2, 2] * blue
    values = planes.reshape(-1)
    for i in range(values.size):
        value = values[i]
        root = _cube_root(f32(value))
        if real(1) + real(1e-9) > real(1):  # float64, known when compiling
            root = real(2 / 3) * root + real(1 / 3) * value / (real(root) * root)
        values[i] = root if value > real(0.008856) else real(7.787) * value + real(16 / 116)
    for i in range(len(colors)):
        x, y, z = planes[0, i], planes[1, i], planes[2, i]
        planes[0, i] = real(1.16) * y - real(0.16)
        planes[1, i] = real(5) * (x - y)
        planes[2, i] = real(2) * (y - z)
    return planes


@simd_kernel
def to_lch(colors: Array) -> Array:
    """CIE lightness, chroma and hue. Red is the positive a* axis."""
    planes = to_lab(colors)
    for i in range(len(colors)):
        a, b = planes[1, i], planes[2, i]
        chroma, hue = np.sqrt(a * a + b * b), _turns(a, b)
        planes[1, i] = chroma
        planes[2, i] = hue if chroma > f32(_NEUTRAL_CHROMA) else f32(0)
    return planes


@simd_kernel
def _cube_root(value: np.float32) -> np.float32:
    """Unlike the C library's, this vectorises: a guess from the exponent's bits, then Newton's method."""
    bits = f32(value).view(np.int32)
    root = np.int32(f32(bits) * f32(1 / 3) + f32(709921077)).view(f32)
    for _ in range(2):
        root = f32(2 / 3) * root + f32(1 / 3) * value / (root * root)
    return root


@simd_kernel
def _turns(x: np.float32, y: np.float32) -> np.float32:
    """atan2(y, x) in turns, in a form that vectorises."""
    steep = abs(y) > abs(x)
    slope = (abs(x) if steep else abs(y)) / (abs(y) if steep else abs(x))
    series = f32(0)
    for power in range(len(_ARCTANGENT)):
        series = series * (slope * slope) + _ARCTANGENT[power]
    turns = series * slope * f32(1 / math.tau)
    turns = f32(0.25) - turns if steep else turns
    turns = f32(0.5) - turns if x < f32(0) else turns
    return -turns if y < f32(0) else turns


RGB = ColorSpace("rgb", to_rgb, ("amount", "amount", "amount"))
HSV = ColorSpace("hsv", to_hsv, ("hue", "amount", "amount"))
LAB = ColorSpace("lab", to_lab, ("amount", "opponent", "opponent"))
LCH = ColorSpace("lch", to_lch, ("amount", "amount", "hue"))
OHTA = ColorSpace("ohta", to_ohta, ("amount", "opponent", "opponent"))
