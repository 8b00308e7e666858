"""A region's colour as a Gaussian: the mean, then the covariance row by row."""

import numpy as np

from cbirdb.arrays import Array, Mask, Vector
from cbirdb.errors import ImageError
from cbirdb.features.color_spaces import ColorSpace
from cbirdb.features.planes import kernel_input
from cbirdb.features.regions import counted
from cbirdb.jit import simd_kernel
from cbirdb.picture import Picture

# Half a grey level of noise on each channel. Variances are at most about 1, so this also outweighs
# rounding to float32, and the stored covariance is positive definite.
RIDGE = (0.5 / 255) ** 2
SMALLEST_DIVISOR = 0.02  # black or colourless skin must not blow a channel up


def color_gaussian(space: ColorSpace, picture: Picture) -> Vector:
    """Describe the lesion, or else the visible pixels, relative to the healthy skin if there is any."""
    planes = _planes(space, picture, counted(picture, picture.lesion))
    if planes.size == 0:
        raise ImageError("the lesion mask covers no visible pixel")
    divisors = np.ones(3)
    if picture.skin is not None:
        skin = _planes(space, picture, counted(picture, picture.skin))
        if skin.size:
            divisors = _normalise(space, planes, skin)
    return _moments(planes, divisors)


def _planes(space: ColorSpace, picture: Picture, region: Mask | None) -> Array:
    colors = picture.pixels.reshape(-1, 3)
    if region is not None:
        colors = colors.compress(region.reshape(-1), axis=0)
    return space.convert(kernel_input(colors))


def _normalise(space: ColorSpace, planes: Array, skin: Array) -> Array:
    """Centre hues and opponent channels on the skin's, in place. Gives what to divide each channel by."""
    divisors = np.ones(3)
    for index, channel in enumerate(space.channels):
        if channel == "amount":
            divisors[index] = max(skin[index].mean(), SMALLEST_DIVISOR)
        elif channel == "opponent":
            planes[index] -= skin[index].mean()
        else:
            angles = 2 * np.pi * skin[index]
            planes[index] -= np.arctan2(np.sin(angles).mean(), np.cos(angles).mean()) / (2 * np.pi)
            planes[index] -= np.floor(planes[index] + 0.5)
    return divisors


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
