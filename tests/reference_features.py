"""The features in plain NumPy, SciPy and scikit-image: the tests' oracle and the benchmark's peer.

It shares no code or constant with cbirdb. Work that several features need is done once.
"""

import numpy as np
from scipy import ndimage
from skimage import color

SOBEL_BIN_WIDTH = 2
CONTRAST_EDGES = [2, 3, 4.5, 7, 11, 17, 26]
RIDGE = (0.5 / 255) ** 2
OHTA = np.array([[1 / 3, 1 / 3, 1 / 3], [1 / 2, 0, -1 / 2], [-1 / 4, 1 / 2, -1 / 4]])


def reference_describe(pixels, visible=None, lesion=None, skin=None):
    """All eleven features of height x width x 3 bytes."""
    return reference_histograms(pixels, visible) | reference_gaussians(pixels, visible, lesion, skin)


def reference_histograms(pixels, visible=None):
    gray = luminance(pixels)
    across, down = gradient(gray)
    bins = {
        "gray": (gray, 256),
        "color": (joint(*np.moveaxis(pixels >> 5, 2, 0)), 512),
        "lbp": (local_binary_pattern(gray), 256),
        "sobel": (np.minimum(np.sqrt(across**2 + down**2) / SOBEL_BIN_WIDTH, 255).astype(int), 256),
        "tamura": (tamura(gray, across, down), 512),
        "invariant": (invariant(pixels), 512),
    }
    return {name: shares(values, size, visible) for name, (values, size) in bins.items()}


def shares(bins, size, visible):
    bins = bins.ravel() if visible is None else bins[visible]
    return np.bincount(bins, minlength=size) / bins.size


def joint(first, second, third):
    return 64 * first.astype(np.int16) + 8 * second + third


def luminance(pixels):
    red, green, blue = np.moveaxis(pixels, 2, 0).astype(np.int32)
    return (19595 * red + 38470 * green + 7471 * blue + 32768) >> 16


def gradient(gray):
    return ndimage.sobel(gray, axis=1, mode="nearest"), ndimage.sobel(gray, axis=0, mode="nearest")


def shifted(padded, margin, shape, down, right):
    """The view of a padded array in which each pixel is its neighbour at (down, right)."""
    top, left = margin + down, margin + right
    return padded[top : top + shape[0], left : left + shape[1]]


def local_binary_pattern(gray):
    padded = np.pad(gray, 1, mode="edge")
    codes = np.zeros(gray.shape, np.uint8)
    for bit, offset in enumerate([(-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1)]):
        codes |= (shifted(padded, 1, gray.shape, *offset) > gray).view(np.uint8) << bit
    return codes


def tamura(gray, across, down):
    direction = np.rint(np.arctan2(down, across) * (8 / np.pi)).astype(np.int16) & 7
    return joint(coarseness(gray), np.digitize(contrast(gray), CONTRAST_EDGES), direction)


def coarseness(gray):
    means = np.pad(gray, 32, mode="edge").astype(np.float32)  # of the window that starts at each pixel
    differences = []
    for half in (1, 2, 4, 8, 16):
        means = means[:-half] + means[half:]
        means = (means[:, :-half] + means[:, half:]) / 4
        starts = [(-half, 0), (-half, -2 * half), (0, -half), (-2 * half, -half)]
        right, left, below, above = (shifted(means, 32, gray.shape, *start) for start in starts)
        differences.append(np.maximum(abs(right - left), abs(below - above)))
    return np.argmax(differences, axis=0)


def contrast(gray):
    x = gray - gray.mean()
    square = x * x
    powers = (x, square, square * x, square * square)
    m1, m2, m3, m4 = (ndimage.uniform_filter(power, 11, mode="nearest") for power in powers)
    fourth = m4 - m1 * (4 * m3 - m1 * (6 * m2 - 3 * m1 * m1))
    return (m2 - m1 * m1) / np.sqrt(np.sqrt(np.maximum(fourth, 1e-4)))


def invariant(pixels):
    roots = np.sqrt(np.pad(pixels, ((8, 8), (8, 8), (0, 0)), mode="edge").astype(np.float32))
    total = np.zeros(pixels.shape, np.float32)
    for angle in np.radians(np.arange(0, 360, 10)):
        sin, cos = np.sin(angle), np.cos(angle)
        near = shifted(roots, 8, pixels.shape, round(4 * sin), round(4 * cos))
        far = shifted(roots, 8, pixels.shape, round(8 * cos), round(-8 * sin))
        total += near * far
    return joint(*np.moveaxis(np.rint(total / 36).astype(np.uint8) >> 5, 2, 0))


def color_planes(pixels):
    """For each Gaussian, the pixels in its space and how skin treats each channel: divide, centre or turn."""
    rgb = pixels / 255
    lab = color.rgb2lab(rgb) / 100
    lch = color.lab2lch(lab)
    lch[..., 2] *= (lch[..., 1] > 0.001) / (2 * np.pi)
    return {
        "gaussian": (rgb, "ddd"),
        "gaussian_hsv": (color.rgb2hsv(rgb), "tdd"),
        "gaussian_lab": (lab, "dcc"),
        "gaussian_lch": (lch, "ddt"),
        "gaussian_ohta": (rgb @ OHTA.T, "dcc"),
    }


def reference_gaussians(pixels, visible=None, lesion=None, skin=None):
    if visible is not None:
        lesion = visible if lesion is None else lesion & visible
        skin = None if skin is None else skin & visible
    return {name: gaussian(*space, lesion, skin) for name, space in color_planes(pixels).items()}


def gaussian(image, treatments, lesion, skin):
    samples = (image.reshape(-1, 3) if lesion is None else image[lesion]).T.copy()
    divisors = np.ones(3)
    for channel, treatment in enumerate(treatments):
        if skin is not None:
            healthy = image[skin, channel]
            if treatment == "d":
                divisors[channel] = max(healthy.mean(), 0.02)
            elif treatment == "c":
                samples[channel] -= healthy.mean()
            else:
                samples[channel] -= np.angle(np.exp(2j * np.pi * healthy).mean()) / (2 * np.pi)
        if treatment == "t":
            samples[channel] -= np.floor(samples[channel] + 0.5)
    covariance = (np.cov(samples, bias=True) + RIDGE * np.eye(3)) / np.outer(divisors, divisors)
    return np.concatenate([samples.mean(axis=1) / divisors, covariance.ravel()])
