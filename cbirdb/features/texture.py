"""Co-occurrence texture of the lesion and of the healthy skin."""

import numpy as np

from cbirdb.arrays import Array, Mask, Vector
from cbirdb.errors import ImageError
from cbirdb.features import color_spaces
from cbirdb.features.planes import kernel_input
from cbirdb.features.regions import counted
from cbirdb.features.texture_names import DISTANCES
from cbirdb.jit import simd_kernel
from cbirdb.picture import Picture


def texture(picture: Picture) -> Vector:
    lesion, skin = counted(picture, picture.lesion), counted(picture, picture.skin)
    if lesion is None:
        lesion = np.ones(picture.pixels.shape[:2], bool)
    if not lesion.any():
        raise ImageError("the lesion mask covers no visible pixel")
    values = _region(picture, lesion)
    has_skin = picture.skin is not None and skin is not None and skin.any()
    return np.concatenate([values, _region(picture, skin) if has_skin and skin is not None else values])


def _region(picture: Picture, region: Mask) -> Vector:
    colors = kernel_input(picture.pixels[region])
    hsv = color_spaces.to_hsv(colors) * 256 + [[128.0003], [0.0003], [0.0003]]
    lab = color_spaces.to_lab(colors) * [[255], [100], [100]] + [[0.5], [128.5], [128.5]]
    levels = np.concatenate([colors.T, hsv, lab]).clip(0, 255).astype(np.uint8).reshape(3, 3, -1)
    number = np.full(np.add(region.shape, 60), -1, np.int32)
    number[30:-30, 30:-30][region] = np.arange(len(colors))
    return _values(np.ascontiguousarray(levels), number.reshape(-1), number.shape[1]).reshape(-1)


@simd_kernel
def _values(levels: Array, number: Array, stride: int) -> Array:
    out = np.zeros((3, 6, 6, 3, 12), np.float32)
    places = np.nonzero(number >= 0)[0]
    for step, d in enumerate(DISTANCES):
        here, there, n = np.empty(4 * places.size, np.uint32), np.empty(4 * places.size, np.uint32), 0
        for offset in (d, d * stride + d, d * stride, d * stride - d):
            for p in range(places.size):
                if number[places[p] + offset] >= 0:
                    here[n], there[n] = p, number[places[p] + offset]
                    n += 1
        if n == 0:
            continue
        for space in range(3):
            for pair, (u, v) in enumerate(((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))):
                a, b = levels[space, u], levels[space, v]
                counts = np.zeros((256, 256), np.int32)
                for p in range(n):
                    counts[a[here[p]], b[there[p]]] += 1
                    counts[a[there[p]], b[here[p]]] += 1
                for depth in (2, 1, 0):
                    counts = _statistics(counts, 2 * n, out[space, pair, step, depth])
    return out


@simd_kernel
def _statistics(counts: Array, total: int, out: Array) -> Array:
    rows, columns = np.nonzero(counts)
    pooled = np.zeros((len(counts) // 2, len(counts) // 2), np.int32)
    mi = mj = 0.0
    for i, j in zip(rows, columns):  # noqa: B905
        pooled[i // 2, j // 2] += counts[i, j]
        mi, mj = mi + i * counts[i, j], mj + j * counts[i, j]
    mi, mj, s, vj = mi / total, mj / total, np.zeros(12), 0.0
    for i, j in zip(rows, columns):  # noqa: B905
        p, gap, c = counts[i, j] / total, abs(i - j), i + j - mi - mj
        s[0] += p * p
        s[1] += gap * gap * p
        s[2] += (i - mi) * (j - mj) * p
        s[3] -= p * np.log(p)
        s[4] += p / (1 + gap)
        s[5] += p / (1 + gap * gap)
        s[6] += c * c * c * p
        s[7] += c * c * c * c * p
        s[8] = max(s[8], p)
        s[9] += i * j * p
        s[10] += gap * p
        s[11] += (i - mi) ** 2 * p
        vj += (j - mj) ** 2 * p
    s[2] = s[2] / np.sqrt(s[11] * vj) if s[11] * vj > 1e-15 else 1.0
    for k in range(12):
        out[k] = s[k]
    return pooled
