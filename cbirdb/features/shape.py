"""A lesion's outline, its symmetry, its border, and how its colour changes from the centre outwards."""

import numpy as np

from cbirdb.arrays import Array, Mask, Pixels, Vector, frozen
from cbirdb.features.color_spaces import to_lab
from cbirdb.features.regions import subject
from cbirdb.jit import kernel
from cbirdb.picture import Picture

RAYS, HARMONICS = 64, 6
RINGS, RING_SAMPLES = 7, 4  # five rings reach the border
BORDER_REACHES = (2, 5, 10)  # pixels to either side
SHAPE_SIZE = 7 + HARMONICS + 6 + 4 * len(BORDER_REACHES) + 6 * RINGS
SETTINGS = {"rays": RAYS, "harmonics": HARMONICS, "rings": RINGS, "border_reaches": BORDER_REACHES}
_INNER = 5 * RING_SAMPLES


def shape(picture: Picture) -> Vector:
    lesion = frozen(subject(picture, picture.lesion))
    area, centre, moment, variance, perimeter = _outline(lesion)
    # The first ray follows the long axis, so the rays turn with the lesion.
    directions = np.exp(1j * (np.angle(moment) / 2 + 2 * np.pi * np.arange(RAYS) / RAYS))
    radii = _radii(lesion, centre, directions)
    roughness = abs(2 * radii - np.roll(radii, 1) - np.roll(radii, -1)).mean() / radii.mean()
    form = [
        np.sqrt(area / lesion.size),
        np.log(perimeter**2 / (4 * np.pi * area)),
        abs(moment) / variance,
        radii.std() / radii.mean(),
        np.log(roughness + 0.01),
        *(abs(radii**2 - other**2).sum() / (2 * radii @ radii) for other in _mirrored(radii)),
    ]
    harmonics = np.sqrt(abs(np.fft.rfft(radii)[1 : HARMONICS + 1]) / radii.sum())

    steps = (np.arange(RINGS * RING_SAMPLES) + 0.5) / _INNER
    colors = _lab_at(picture.pixels, centre + np.outer(steps, radii * directions))
    inner = colors[:, :_INNER]
    asymmetry = [np.log(abs(inner - other).mean(axis=(1, 2)) + 1e-3) for other in _mirrored(inner)]
    rings = colors.reshape(3, RINGS, -1)
    profile = rings.mean(axis=2) - inner.mean(axis=(1, 2))[:, None]

    reaches = np.outer((-1, 1), BORDER_REACHES)[..., None]
    sides = _lab_at(picture.pixels, centre + (radii + reaches) * directions)
    jumps = np.sqrt(np.square(sides[:, 1] - sides[:, 0]).sum(axis=0)) + 1e-3
    jump, lighter = jumps.mean(axis=1), (sides[0, 1] - sides[0, 0]).mean(axis=1)
    contrast = np.sqrt(np.square(profile[:, -1]).sum()) + 0.01
    border = [np.log(jump), np.log(jump / contrast), jumps.std(axis=1) / jump, lighter / jump]
    parts = [form, harmonics, *asymmetry, *border, profile.ravel(), np.log(rings.std(axis=2) + 1e-3).ravel()]
    return np.concatenate(parts, dtype=np.float32)


def _mirrored(by_ray: Array) -> tuple[Array, Array]:
    """In the long axis, and in the short one."""
    return by_ray[..., -np.arange(RAYS)], by_ray[..., RAYS // 2 - np.arange(RAYS)]


def _lab_at(pixels: Pixels, places: Array) -> Array:
    """Of the nearest pixel to each place, x + iy."""
    rows = np.rint(places.imag).astype(int).clip(0, pixels.shape[0] - 1)
    columns = np.rint(places.real).astype(int).clip(0, pixels.shape[1] - 1)
    return to_lab(frozen(pixels[rows.ravel(), columns.ravel()])).reshape(3, *places.shape)


@kernel
def _outline(mask: Mask) -> tuple[int, complex, complex, float, float]:
    """Area, centre, the means of z^2 and |z|^2 about it, and Crofton's perimeter from four directions."""
    area = xs = ys = xx = xy = yy = straight_runs = slanted_runs = 0
    above, level = np.zeros(mask.shape[1] + 2, np.uint8), np.zeros(mask.shape[1] + 2, np.uint8)
    for y in range(mask.shape[0]):
        above, level, row = level, above, mask[y]
        for x in range(len(row)):
            level[x + 1] = row[x]
        for x in range(len(row)):
            if row[x]:
                area, xs, ys, xx, xy, yy = area + 1, xs + x, ys + y, xx + x * x, xy + x * y, yy + y * y
                straight_runs += 2 - int(level[x]) - int(above[x + 1])
                slanted_runs += 2 - int(above[x]) - int(above[x + 2])
    centre = complex(xs, ys) / area
    moment, variance = complex(xx - yy, 2 * xy) / area - centre**2, (xx + yy) / area - abs(centre) ** 2
    return area, centre, moment, variance + 1 / 6, (straight_runs + slanted_runs / np.sqrt(2)) * np.pi / 4


@kernel
def _radii(mask: Mask, centre: complex, directions: Array) -> Array:
    """How far along each ray the mask is last met."""
    radii = np.full(len(directions), 0.5)
    for ray, direction in enumerate(directions):
        for step in range(mask.shape[0] + mask.shape[1]):
            place = centre + step * direction
            x, y = int(np.rint(place.real)), int(np.rint(place.imag))
            if not (0 <= y < mask.shape[0] and 0 <= x < mask.shape[1]):
                break
            if mask[y, x]:
                radii[ray] = step + 0.5
    return radii
