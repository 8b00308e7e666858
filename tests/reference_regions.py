"""The rule-based lesion and its ring of skin, in plain NumPy, SciPy and scikit-image."""

import numpy as np
from scipy import ndimage
from skimage import color, filters, measure, morphology, transform


def reference_regions(pixels):
    lab, radius = coarse_lab(pixels)
    field = field_of_view(lab[..., 0], radius)
    change = lab - expected_skin(lab, radius, field)
    change[..., 0] = np.minimum(change[..., 0], 0)
    contrast = blur(np.linalg.norm(change, axis=2) * field, 0.6)
    threshold = max(0.8 * filters.threshold_otsu(contrast[field], nbins=64), 1)
    labels = measure.label(contrast * np.exp(-((0.6 * radius) ** 4) / 2) > threshold, connectivity=1)
    if labels.any():
        weights = contrast * np.exp(-((radius / 0.4) ** 2) / 2)
        patch = labels == 1 + np.argmax(ndimage.sum_labels(weights, labels, range(1, labels.max() + 1)))
        hull = morphology.convex_hull_image(patch, offset_coordinates=False)
        lesion = enlarge(blur(hull, 2), pixels) > 0.3
    else:
        lesion = enlarge(radius, pixels) < 0.5
    return lesion, reference_skin(pixels, lesion, enlarge(field, pixels) > 0.5)


def reference_skin(pixels, lesion, field):
    red, blue = pixels[..., 0], pixels[..., 2]
    hair = ndimage.black_tophat(red, size=7) > 22
    glare = (ndimage.white_tophat(blue, size=7) > 28) | (blue >= 250)
    distance = ndimage.distance_transform_edt(~lesion)
    ring = field & (distance > 6) & (distance <= 50) & ~ndimage.maximum_filter(hair | glare, size=3)
    for choice in (ring, field & (distance > 6), field & ~lesion):
        if choice.mean() >= 0.01:
            return choice
    return field & ~ndimage.minimum_filter(np.pad(field[1:-1, 1:-1], 1), size=13)


def coarse_lab(pixels):
    rows, columns = (max(round(64 * n / max(pixels.shape[:2])), 16) for n in pixels.shape[:2])
    fine = transform.resize_local_mean(pixels, (2 * rows, 2 * columns), channel_axis=2)
    shaved = ndimage.grey_closing(fine, size=(3, 3, 1))
    y, x = np.meshgrid(*((2 * np.arange(n) + 1) / n - 1 for n in (rows, columns)), indexing="ij")
    return color.rgb2lab(transform.downscale_local_mean(shaved, (2, 2, 1))), np.hypot(y, x)


def field_of_view(lightness, radius):
    bright = np.percentile(lightness, 90)
    dark = ((lightness < 0.6 * bright) & (radius > 1)) | ((lightness < 0.2 * bright) & (radius > 0.6))
    vignette = ndimage.binary_propagation(dark & (radius > 1.3), mask=dark)
    return ~ndimage.maximum_filter(vignette, size=5)


def expected_skin(lab, radius, field):
    inner, middle = np.percentile(radius[field], [70, 85], method="higher")
    rim = field & (radius >= inner)
    y, x = np.indices(rim.shape)
    terms = np.dstack([np.ones(rim.shape), y / len(y) - 0.5, x / x.shape[1] - 0.5, radius**2 - middle**2])
    known, colors = terms[rim], lab[rim]
    residual = colors - np.median(colors, axis=0)
    for _ in range(3):
        weights = 1 / (1 + (residual**2).sum(axis=1) / 36) ** 2
        normal = (known.T * weights) @ known + np.diag([0, 0.02, 0.02, 0.05]) * weights.sum()
        fit = np.linalg.solve(normal, (known.T * weights) @ colors)
        residual = colors - known @ fit
    return terms @ fit


def blur(plane, sigma):
    inside = ndimage.gaussian_filter(np.ones(plane.shape), sigma, mode="constant")
    return ndimage.gaussian_filter(plane.astype(float), sigma, mode="constant") / inside


def enlarge(plane, pixels):
    return transform.resize(plane.astype(float), pixels.shape[:2], order=1, mode="edge")


def dice(a, b):
    return 2 * np.sum(a & b) / (a.sum() + b.sum())
