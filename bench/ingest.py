"""A whole `cbirdb ingest` process beside the NumPy and scikit-image reference, on the same cores.

The reference only decodes and describes: it hashes nothing, stores nothing and builds no index.

python bench/ingest.py
"""

import shutil
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from common import CORES, DATA, WORK, cbirdb_process, print_table
from PIL import Image
from reference_features import reference_describe
from threadpoolctl import threadpool_limits

from cbirdb.features.catalog import FEATURES, PRESETS, describe
from cbirdb.picture import Picture

KATHER = DATA / "kather-2016"


def reference_ingest(path):
    return reference_describe(np.asarray(Image.open(path).convert("RGB")))


def seconds_on_all_cores(function, paths):
    started = time.perf_counter()
    with ProcessPoolExecutor(CORES, initializer=threadpool_limits, initargs=(1,)) as pool:
        for _ in pool.map(function, paths, chunksize=16):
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


def rows():
    paths = sorted((KATHER / "images").rglob("*.jpg"))
    options = ("--metadata", KATHER / "metadata.csv", "--label", "label", "--case", "patient")
    ours, megabytes = fresh_ingest(KATHER / "images", *options)
    reference = seconds_on_all_cores(reference_ingest, paths)
    yield "ingest kather-2016, s", ours, reference, f"{reference / ours:.1f}x", round(megabytes)

    tiles = [np.asarray(Image.open(path)) for path in paths[::25]]
    features = [FEATURES[name] for name in PRESETS["tissue"]]
    ours = seconds_each(lambda pixels: describe(Picture(pixels), features), tiles) * 1000
    reference = seconds_each(reference_describe, tiles) * 1000
    yield "describe one tile, ms", ours, reference, f"{reference / ours:.1f}x", ""


if __name__ == "__main__":
    print_table(["Work", "cbirdb", "Reference", "Speed-up", "Peak MB"], rows())
