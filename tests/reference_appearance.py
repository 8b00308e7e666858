"""Stain, pigment, constancy, shape, fractal and Gabor in plain NumPy, SciPy and scikit-image.

The tests' oracle and the benchmark's peer. It shares no code or constant with cbirdb.
"""

from functools import cache

import numpy as np
from reference_features import luminance, shifted
from scipy import fft, ndimage
from skimage import color, measure

FAINT = 1e-4
BINOMIAL = np.array([1, 4, 6, 4, 1]) / 16
RING = [(-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1)]
UNMIX = np.linalg.pinv([[0.65, 0.07], [0.70, 0.99], [0.29, 0.11]]).astype(np.float32)
OPPONENTS = np.array([[1 / 3, 1 / 3, 1 / 3], [1, -1, 0], [0, 1, -1]], np.float32)
WAVELENGTHS = [2.8, 4, 5.7, 8, 11.3, 16, 22.6]


def within(pixels, *masks):
    """What the given masks have in common."""
    region = np.ones(pixels.shape[:2], bool)
    for mask in masks:
        region &= True if mask is None else mask
    return region


def sample(image, region):
    places = np.flatnonzero(region)
    return image.reshape(region.size, -1)[places[:: int(np.ceil(len(places) / 4096))]]


def spread(samples):
    """Of samples x planes."""
    rows = np.ascontiguousarray(samples.T, float)
    quantiles = np.quantile(rows, [0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99], axis=1, method="nearest")
    means, deviations = rows.mean(axis=1), rows.std(axis=1) + 1e-3
    scores = (rows - means[:, None]) / deviations[:, None]
    skews = np.arcsinh((scores * scores * scores).mean(axis=1))
    correlations = (scores @ scores.T / len(samples))[np.tril_indices(len(rows), -1)]
    return np.concatenate([quantiles.T.ravel(), means, np.log(deviations), skews, correlations])


def box_sums(plane, side):
    rows = np.add.reduceat(plane, np.arange(0, plane.shape[0], side), axis=0)
    return np.add.reduceat(rows, np.arange(0, plane.shape[1], side), axis=1)


def structure(plane, region):
    values, weights = [], region.astype(np.float32)
    for _ in range(4):
        smooth = ndimage.correlate1d(plane, BINOMIAL, axis=0, mode="nearest")
        smooth = ndimage.correlate1d(smooth, BINOMIAL, axis=1, mode="nearest")
        values += [*forms(smooth, weights), patterns(plane, weights)]
        plane, weights = smooth[::2, ::2], box_sums(weights, 2)
    return np.concatenate(values)


def forms(smooth, weights):
    padded = np.pad(smooth, 1, mode="edge")
    nw, n, ne, e, se, s, sw, w = (shifted(padded, 1, smooth.shape, *offset) for offset in RING)
    dx, dy, xx, yy, xy = (
        (e - w) / 2,
        (s - n) / 2,
        e + w - 2 * smooth,
        s + n - 2 * smooth,
        (se - sw - ne + nw) / 4,
    )
    gap = np.sqrt((xx - yy) ** 2 + 4 * xy**2)
    high, low = xx + yy + gap, xx + yy - gap  # twice the Hessian's eigenvalues
    edge, lines = np.sqrt(dx**2 + dy**2), ((high - abs(low)) / 2, (-low - abs(high)) / 2)
    responses = np.maximum([edge, low, -high, *lines, np.minimum(high, -low)], 0).reshape(6, -1)
    shares = weights / weights.sum()
    means, squares = responses @ shares.ravel() + FAINT, responses**2 @ shares.ravel()
    wins = (responses >= np.maximum(responses.max(axis=0), FAINT)) @ shares.ravel()
    boxes = box_sums(shares * (dx + 1j * dy) ** 2, 8)
    coherences = np.array([abs(boxes).sum(), abs(boxes.sum())]) / (squares[0] + FAINT**2)
    return np.log(means), np.log((np.sqrt(squares) + FAINT) / means), np.sqrt(wins), coherences


def patterns(plane, weights):
    padded, limit = np.pad(plane, 1, mode="edge"), plane + FAINT
    higher = np.array([shifted(padded, 1, plane.shape, *offset) > limit for offset in RING])
    changes = (higher != np.roll(higher, 1, axis=0)).sum(axis=0, dtype=np.uint8)
    codes = np.where(changes <= 2, higher.sum(axis=0, dtype=np.uint8), 9)
    return np.sqrt(np.bincount(codes.ravel(), weights.ravel(), minlength=10) / weights.sum())


def reference_stain(pixels, visible=None, lesion=None, skin=None):
    region = within(pixels, visible)
    amounts = -np.log((pixels.astype(np.float32) + 8) / 263) @ UNMIX.T
    samples = sample(amounts, region)
    strengths = np.sqrt((samples**2).mean(axis=0, dtype=float)).astype(np.float32) + 0.05
    structures = [structure(amounts[..., which] / strengths[which], region) for which in range(2)]
    return np.concatenate([spread(samples / strengths), *structures])


def opponents(colors):
    return np.log(colors.astype(np.float32) + 8) @ OPPONENTS.T


def reference_pigment(pixels, visible=None, lesion=None, skin=None):
    region = within(pixels, visible, lesion)
    return np.concatenate([structure(plane.copy(), region) for plane in np.moveaxis(opponents(pixels), 2, 0)])


def reference_constancy(pixels, visible=None, lesion=None, skin=None):
    everything, healthy = within(pixels, visible), within(pixels, visible, skin)
    regions = (within(pixels, visible, lesion), healthy if healthy.any() else everything, everything)
    samples = [sample(pixels, region) + 8.0 for region in regions]
    light = (samples[2] ** 6).mean(axis=0) ** (1 / 6)
    inside, outside, whole = (spread(np.log(colors / light) @ OPPONENTS.T) for colors in samples)
    contrasts = inside[:21].reshape(3, 7) - outside[:21].reshape(3, 7)[:, [3]]
    return np.concatenate([inside, outside, whole, contrasts.ravel()])


def reference_shape(pixels, visible=None, lesion=None, skin=None):
    mask = within(pixels, visible, lesion)
    y, x = np.nonzero(mask)
    (xx, xy), (_, yy) = np.cov(x, y, bias=True) + np.eye(2) / 12  # a pixel is a square, not a point
    angles = np.arctan2(2 * xy, xx - yy) / 2 + np.arange(64) * np.pi / 32

    def along_rays(distances):
        """Rows and columns."""
        return np.rint([y.mean() + distances * np.sin(angles), x.mean() + distances * np.cos(angles)])

    def lab(distances):
        colors = [
            ndimage.map_coordinates(pixels[..., c], along_rays(distances), order=0, mode="nearest")
            for c in range(3)
        ]
        return color.rgb2lab(np.dstack(colors)) / 100

    def mirrored(by_ray, axis):
        in_long_axis = np.roll(np.flip(by_ray, axis), 1, axis)
        return in_long_axis, np.roll(in_long_axis, 32, axis)

    steps = np.arange(int(np.hypot(*mask.shape)) + 1)[:, None]
    radii = (ndimage.map_coordinates(mask, along_rays(steps), order=0) * steps).max(axis=0) + 0.5
    bends = ndimage.correlate1d(radii, [-1, 2, -1], mode="wrap")
    outline = [
        np.sqrt(mask.mean()),
        np.log(measure.perimeter_crofton(mask, directions=4) ** 2 / (4 * np.pi * len(x))),
        np.hypot(xx - yy, 2 * xy) / (xx + yy),
        radii.std() / radii.mean(),
        np.log(abs(bends).mean() / radii.mean() + 0.01),
        *(abs(radii**2 - other**2).sum() / (2 * (radii**2).sum()) for other in mirrored(radii, 0)),
        *np.sqrt(abs(fft.fft(radii)[1:7]) / radii.sum()),
    ]
    colors = lab(np.outer((np.arange(28) + 0.5) / 20, radii))
    inner, rings = colors[:20], colors.reshape(7, -1, 3)
    asymmetry = [np.log(abs(inner - other).mean(axis=(0, 1)) + 1e-3) for other in mirrored(inner, 1)]
    profile = rings.mean(axis=1) - inner.mean(axis=(0, 1))
    reaches = np.array([[2], [5], [10]])
    changes = lab(radii + reaches) - lab(radii - reaches)
    jumps = np.linalg.norm(changes, axis=2) + 1e-3
    jump, contrast = jumps.mean(axis=1), np.linalg.norm(profile[-1]) + 0.01
    border = [
        np.log(jump),
        np.log(jump / contrast),
        jumps.std(axis=1) / jump,
        changes[..., 0].mean(axis=1) / jump,
    ]
    return np.concatenate([outline, *asymmetry, *border, *profile.T, *np.log(rings.std(axis=1) + 1e-3).T])


def reference_fractal(pixels, visible=None, lesion=None, skin=None):
    region, gray, values = within(pixels, visible, lesion), luminance(pixels), []
    for cut in np.quantile(sample(gray, region), [0.1, 0.3, 0.5, 0.7, 0.9], method="nearest"):
        crossed, coverages, lacunarities = [], [], []
        for side in (2, 4, 8, 16, 32):
            areas, masses = (box_sums(mask.astype(float), side) for mask in (region, region & (gray <= cut)))
            darkness, weights = masses[areas > 0] / areas[areas > 0], areas[areas > 0] / areas.sum()
            crossed.append(np.count_nonzero(darkness % 1))
            coverages.append(crossed[-1] / len(darkness))
            lacunarities.append(weights @ darkness**2 / (weights @ darkness) ** 2)
        slopes = -np.diff(np.log2(np.maximum(crossed, 1)))
        values += [slopes.mean(), *slopes, *coverages, *np.log(lacunarities)]
    return np.array(values)


@cache
def gabor_gains():
    """Wavelengths x directions x the whole spectrum: each even filter's squared gain."""
    down, right = np.meshgrid(fft.fftfreq(64), fft.fftfreq(64), indexing="ij")
    frequency, angle = 1 / np.reshape(WAVELENGTHS, (7, 1, 1)), np.arange(8)[:, None] * np.pi / 8
    u, v, sigma = frequency * np.cos(angle), frequency * np.sin(angle), 0.2 * frequency
    lobes = [
        np.exp(-((right.ravel() - s * u) ** 2 + (down.ravel() - s * v) ** 2) / (2 * sigma**2))
        for s in (1, -1)
    ]
    return (lobes[0] ** 2 + lobes[1] ** 2) / 2


def reference_gabor(pixels, visible=None, lesion=None, skin=None):
    margins = [(0, max(64 - side, 0)) for side in pixels.shape[:2]]
    gray, region = (
        np.pad(p, margins, "symmetric") for p in (luminance(pixels), within(pixels, visible, lesion))
    )
    tops, lefts = (
        np.rint(np.linspace(0, n - 64, 1 + int(np.ceil((n - 64) / 48)))).astype(int) for n in gray.shape
    )
    windows = [np.s_[top : top + 64, left : left + 64] for top in tops for left in lefts]
    line = np.sqrt(2) * np.sin(np.pi * (np.arange(64) + 0.5) / 64)
    spectra = [fft.fft2((gray[w] - gray[w].mean()) * np.outer(line, line)).ravel() / 64**2 for w in windows]
    energies = gabor_gains() @ (abs(np.transpose(spectra)) ** 2) + 0.01
    weights = np.array([region[w].sum() for w in windows], float)
    weights /= weights.sum()
    levels, shares = np.log(energies.sum(axis=1)), energies / energies.sum(axis=1, keepdims=True)
    one_way, two_ways = (np.exp(1j * order * np.arange(8) * np.pi / 8) @ shares for order in (2, 4))
    level = levels @ weights
    variation = np.sqrt((levels - level[:, None]) ** 2 @ weights)
    directions = abs(one_way) @ weights, abs(two_ways) @ weights, abs(one_way @ weights)
    return np.concatenate([level, level - level.mean(), variation, *directions])
