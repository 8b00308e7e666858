"""The texture of HAM10000 lesions and their skin, beside both forms of the NumPy reference, on one core.

python bench/texture.py [IMAGES]
"""

import sys
import time
from functools import partial

import numpy as np
from common import DATA, print_table
from reference_texture import plain, reference_texture, tuned
from threadpoolctl import threadpool_limits

from cbirdb.features.texture import texture
from cbirdb.read.masks import read_mask
from cbirdb.read.photos import read_picture
from cbirdb.read.scale import WORKING_SIDE
from cbirdb.regions.lesion import with_regions

HAM = DATA / "ham10000"
REPEATS = 3


def lesion(path):
    picture = read_picture(path, WORKING_SIDE)
    return with_regions(picture, read_mask(HAM / "masks" / f"{path.stem}_segmentation.png", picture), None)[0]


def reference(statistics, picture):
    return reference_texture(picture.pixels, picture.visible, picture.lesion, picture.skin, statistics)


def timed(function, picture):
    """The best milliseconds of a few calls, and the result."""
    times = []
    for _ in range(REPEATS):
        started = time.process_time()
        values = function(picture)
        times.append(time.process_time() - started)
    return min(times) * 1000, values


def rows(pictures):
    for statistics in (plain, tuned):
        runs = [(*timed(texture, p), *timed(partial(reference, statistics), p)) for p in pictures]
        ours, values, theirs, expected = map(np.array, zip(*runs, strict=True))
        error = np.max(abs(values - expected) / np.maximum(abs(expected), 1e-6))
        yield statistics.__name__, ours.mean(), theirs.mean(), f"{theirs.sum() / ours.sum():.1f}x", error


def main(count=30):
    paths = np.random.default_rng(0).choice(sorted((HAM / "images").iterdir()), int(count), replace=False)
    with threadpool_limits(1):
        header = ["Reference", "cbirdb ms", "Reference ms", "Speed-up", "Largest relative difference"]
        print_table(header, rows([lesion(path) for path in paths]))


if __name__ == "__main__":
    main(*sys.argv[1:])
