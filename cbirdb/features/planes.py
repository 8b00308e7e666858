"""The single-channel images that the texture kernels start from.

The kernels of this package loop along one row at a time, with indices that cannot be negative, and narrow
Numba's 64-bit intermediates by hand. Each of these is a condition for the loop to vectorise.
"""

import numpy as np

from cbirdb.arrays import Array, Pixels
from cbirdb.jit import kernel

LUMA_WEIGHTS = (19595, 38470, 7471)  # ITU-R BT.601, in 65,536ths


@kernel
def luminance(pixels: Pixels) -> Array:
    """Grey levels 0 to 255, equal to Pillow's mode L."""
    gray = np.empty(pixels.shape[:2], np.uint8)
    rgb, out = pixels.reshape(-1), gray.reshape(-1)
    red, green, blue = LUMA_WEIGHTS
    for i in range(out.size):
        out[i] = (red * rgb[3 * i] + green * rgb[3 * i + 1] + blue * rgb[3 * i + 2] + 32768) >> 16
    return gray


@kernel
def padded(plane: Array, margin: int) -> Array:
    """The plane with its edge pixels repeated `margin` times on every side."""
    height, width = plane.shape
    result = np.empty((height + 2 * margin, width + 2 * margin), plane.dtype)
    for y in range(height + 2 * margin):
        source, out = plane[min(max(y - margin, 0), height - 1)], result[y]
        middle, right = out[margin:], out[margin + width :]
        first, last = source[0], source[width - 1]
        for x in range(margin):
            out[x] = first
            right[x] = last
        for x in range(width):
            middle[x] = source[x]
    return result


@kernel
def sobel_gradient(gray: Array) -> tuple[Array, Array]:
    """The unscaled 3 x 3 Sobel responses, rightwards and downwards."""
    source = padded(gray, 1)
    across, down = np.empty(gray.shape, np.int16), np.empty(gray.shape, np.int16)
    for y in range(gray.shape[0]):
        above, level, below = source[y], source[y + 1], source[y + 2]
        for x in range(gray.shape[1]):
            falling = np.int16(below[x + 2]) - np.int16(above[x])
            rising = np.int16(above[x + 2]) - np.int16(below[x])
            across[y, x] = falling + rising + 2 * (np.int16(level[x + 2]) - np.int16(level[x]))
            down[y, x] = falling - rising + 2 * (np.int16(below[x + 1]) - np.int16(above[x + 1]))
    return across, down


@kernel
def mixed(pixels: Pixels, table: Array, matrix: Array) -> Array:
    """A plane for each row of the matrix: its mix of the three channels, each looked up in the table."""
    rgb, count = pixels.reshape(-1), pixels.size // 3
    red, green, blue = np.empty(count, np.float32), np.empty(count, np.float32), np.empty(count, np.float32)
    for i in range(count):
        red[i], green[i], blue[i] = table[rgb[3 * i]], table[rgb[3 * i + 1]], table[rgb[3 * i + 2]]
    planes = np.empty((len(matrix), pixels.shape[0], pixels.shape[1]), np.float32)
    for row in range(len(matrix)):
        out, a, b, c = planes[row].reshape(-1), matrix[row, 0], matrix[row, 1], matrix[row, 2]
        for i in range(count):
            out[i] = a * red[i] + b * green[i] + c * blue[i]
    return planes
