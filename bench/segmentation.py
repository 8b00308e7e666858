"""Automatic masks against HAM10000's, and their speed beside scikit-image.

Lesions whose id has an even MD5 were used for tuning, and teach the segmenter here. The others are scored.
"""

import time

import duckdb
import numpy as np
from common import DATA, print_table
from reference_regions import dice, reference_regions
from skimage import color, filters

from cbirdb.read.masks import MaskFinder, read_mask
from cbirdb.read.photos import read_picture
from cbirdb.read.scale import WORKING_SIDE
from cbirdb.read.thumbnails import thumbnail
from cbirdb.regions.learning import fit_segmenter
from cbirdb.regions.lesion import with_regions

HAM = DATA / "ham10000"


def half(parity):
    """Pictures and their masks."""
    names = duckdb.execute(
        "SELECT image_id FROM read_csv(?) WHERE md5_number(lesion_id) % 2 = ? "
        "ORDER BY md5(lesion_id), image_id",
        [str(HAM / "metadata.csv"), parity],
    ).fetchall()
    paths, finder = [HAM / "images" / f"{name}.jpg" for (name,) in names], MaskFinder(HAM / "masks")
    pictures = [read_picture(path, WORKING_SIDE) for path in paths]
    return pictures, [read_mask(finder.find(path), p) for path, p in zip(paths, pictures, strict=True)]


def otsu(picture):
    gray = color.rgb2gray(picture.pixels)
    return gray < filters.threshold_otsu(gray), False


def ours(segmenter):
    def segment(picture):
        picture, doubtful = with_regions(picture, None, segmenter)
        return picture.lesion, doubtful

    return segment


def methods():
    yield "Otsu's threshold on grey, no skin", otsu
    yield "Rules, in scikit-image", lambda picture: (reference_regions(picture.pixels)[0], False)
    yield "Rules", ours(None)
    pictures, masks = half(0)
    thumbnails = [read_picture(thumbnail(picture), WORKING_SIDE).pixels for picture in pictures]
    for count in (30, 100, 400, len(masks)):
        started = time.process_time()
        segmenter = fit_segmenter(thumbnails[:count], masks[:count])
        yield f"Learned from {count} masks in {time.process_time() - started:.1f} s", ours(segmenter)


def measure(name, method, pictures, masks):
    method(pictures[0])
    started = time.process_time()
    found, doubtful = zip(*map(method, pictures), strict=True)
    each = (time.process_time() - started) / len(pictures) * 1000
    scores, doubtful = np.array(list(map(dice, found, masks))), np.array(doubtful)
    flagged = f"{doubtful.mean():.0%}, Dice {scores[doubtful].mean():.2f}" if doubtful.any() else ""
    return name, f"{scores.mean():.3f}", f"{np.median(scores):.3f}", flagged, each


if __name__ == "__main__":
    unseen = half(1)
    print(f"{len(unseen[0])} images of lesions that tuning never saw")
    header = ["Method", "Mean Dice", "Median", "Doubtful", "CPU ms an image"]
    print_table(header, (measure(name, method, *unseen) for name, method in methods()))
