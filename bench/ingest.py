"""A whole `cbirdb ingest` process beside the NumPy and scikit-image reference, on the same cores.

The reference only decodes and describes: it hashes nothing, stores nothing and builds no index.

python bench/ingest.py [tissue] [skin]
"""

import shutil
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from common import CORES, DATA, WORK, cbirdb_process, print_table
from PIL import Image
from reference_presets import reference_skin, reference_tissue
from reference_regions import reference_regions
from threadpoolctl import threadpool_limits

from cbirdb.features.catalog import FEATURES, PRESETS, describe
from cbirdb.picture import Picture
from cbirdb.read.scale import WORKING_SIDE

KATHER, HAM = DATA / "kather-2016", DATA / "ham10000"
SKIN_STRIDE = 30  # the skin reference is timed on one image in so many, and scaled up


def reference_ingest(path):
    return reference_tissue(np.asarray(Image.open(path).convert("RGB")))


def reference_skin_ingest(path):
    image = Image.open(path).convert("RGB")
    image.thumbnail((WORKING_SIDE, WORKING_SIDE))
    pixels = np.asarray(image)
    lesion, skin = reference_regions(pixels)
    return reference_skin(pixels, lesion=lesion, skin=skin)


def seconds_on_all_cores(function, paths):
    started = time.perf_counter()
    with ProcessPoolExecutor(CORES, initializer=threadpool_limits, initargs=(1,)) as pool:
        for _ in pool.map(function, paths, chunksize=max(len(paths) // 256, 1)):
            pass
    return time.perf_counter() - started


def fresh_ingest(*arguments):
    """The best of three runs, the first of which may have to compile."""
    runs = []
    for _ in range(3):
        shutil.rmtree(WORK / "ingest", ignore_errors=True)
        (WORK / "ingest").mkdir()
        runs.append(cbirdb_process("ingest", WORK / "ingest" / "images.duckdb", *arguments))
    return min(runs)


def seconds_each(function, inputs):
    function(inputs[0])
    started = time.perf_counter()
    for value in inputs:
        function(value)
    return (time.perf_counter() - started) / len(inputs)


def skin_rows():
    paths = sorted((HAM / "images").iterdir())
    ours, megabytes = fresh_ingest(HAM / "images", "--preset", "skin")
    reference = (
        seconds_on_all_cores(reference_skin_ingest, paths[::SKIN_STRIDE])
        * len(paths)
        / len(paths[::SKIN_STRIDE])
    )
    yield "ingest ham10000 without masks, s", ours, reference, f"{reference / ours:.1f}x", round(megabytes)


def tissue_rows():
    paths = sorted((KATHER / "images").rglob("*.jpg"))
    options = ("--metadata", KATHER / "metadata.csv", "--label", "label", "--case", "patient")
    ours, megabytes = fresh_ingest(KATHER / "images", *options)
    reference = seconds_on_all_cores(reference_ingest, paths)
    yield "ingest kather-2016, s", ours, reference, f"{reference / ours:.1f}x", round(megabytes)

    tiles = [np.asarray(Image.open(path)) for path in paths[::25]]
    features = [FEATURES[name] for name in PRESETS["tissue"]]
    ours = seconds_each(lambda pixels: describe(Picture(pixels), features), tiles) * 1000
    reference = seconds_each(reference_tissue, tiles) * 1000
    yield "describe one tile, ms", ours, reference, f"{reference / ours:.1f}x", ""


if __name__ == "__main__":
    by_preset = {"tissue": tissue_rows, "skin": skin_rows}
    rows = (row for preset in sys.argv[1:] or by_preset for row in by_preset[preset]())
    print_table(["Work", "cbirdb", "Reference", "Speed-up", "Peak MB"], rows)
