"""Exact search through cbir_search, beside our own scan and the fastest outside scans.

python bench/search.py [IMAGES] [METRIC...]
"""

import sys
from functools import partial

import faiss
import numpy as np
import simsimd
from common import CORES, milliseconds, print_table, seconds
from crops import crop_database

import cbirdb
from cbirdb.features.catalog import HISTOGRAMS
from cbirdb.store import vectors
from cbirdb.store.database import Database

K, QUERIES = 10, 100
PATIENCE = 3  # seconds for each scan
BLOCK = 4096  # brute force is timed on so many queries, and scaled up
METRICS = {
    "six_jensen_shannon": [f"{feature}:jensen_shannon" for feature in HISTOGRAMS],
    "jensen_shannon": ["color:jensen_shannon"],
    "six_chi_square": [f"{feature}:chi_square" for feature in HISTOGRAMS],
    "hellinger": ["color:bhattacharyya"],
    "intersection": ["color:intersection"],
    "euclidean": ["color:euclidean"],
    "cosine": ["lbp:cosine"],
    "bin_deviation": ["tamura:bin_deviation"],
    "gaussian": ["gaussian:bhattacharyya"],
    "mixed": [
        "color:jensen_shannon",
        "lbp:chi_square",
        "sobel:intersection",
        "gray:euclidean",
        "tamura:bin_deviation:0.001",
    ],
}


def read_matrix(con, terms):
    """The terms' vectors side by side. Jensen-Shannon terms of equal weight add up over the joined bins."""
    db, features = Database(con), [term.split(":")[0] for term in terms]
    ids, sizes = vectors.described_ids(db, features[0]), vectors.stored_features(db)
    matrix, column = np.empty((len(ids), sum(sizes[name].size for name in features)), np.float32), 0
    for name in features:
        for batch, rows in vectors.vector_batches(db, name, ids):
            matrix[np.searchsorted(ids, batch), column : column + rows.shape[1]] = rows
        column += sizes[name].size
    return ids, matrix


def outside_scans(con, terms, ids, matrix):
    """Each peer that has this distance, as a function of a row. They are spared the case rule."""
    distances = {term.split(":")[1] for term in terms}
    if len(distances) > 1 or terms == METRICS["gaussian"]:
        return {}
    [distance] = distances
    if distance == "bhattacharyya":
        matrix, distance = np.sqrt(matrix, out=matrix), "euclidean"  # the same order
    peers = {}
    if name := {"jensen_shannon": "jensenshannon", "euclidean": "sqeuclidean", "cosine": "cosine"}.get(
        distance
    ):
        out = np.empty((len(matrix), 1), np.float32)

        def by_simsimd(row):
            simsimd.cdist(matrix, matrix[row : row + 1], metric=name, threads=CORES, out=out)
            return np.argpartition(out[:, 0], K)[:K]

        peers["SimSIMD"] = by_simsimd
    flat = {"jensen_shannon": faiss.METRIC_JensenShannon, "euclidean": faiss.METRIC_L2}
    flat |= {"intersection": faiss.METRIC_L1, "bin_deviation": faiss.METRIC_Canberra}
    if distance in flat:
        peers["FAISS flat"] = lambda row: faiss.knn(matrix[row : row + 1], matrix, K, flat[distance])
    if distance == "cosine":
        units = matrix / np.linalg.norm(matrix, axis=1, keepdims=True)
        peers["FAISS flat"] = lambda row: faiss.knn(
            units[row : row + 1], units, K, faiss.METRIC_INNER_PRODUCT
        )
        peers["BLAS"] = lambda row: np.argpartition(units @ -units[row], K)[:K]
    if terms[0].endswith(("euclidean", "cosine")):
        function = "array_distance" if distance == "euclidean" else "array_cosine_distance"
        table, size = vectors.feature_table(terms[0].split(":")[0]), matrix.shape[1]
        sql = f"SELECT cbir_id FROM {table} ORDER BY {function}(vector, ?::FLOAT[{size}]) LIMIT {K}"
        peers["DuckDB"] = lambda row: con.execute(sql, [matrix[row].tolist()]).fetchall()
    return peers


def search(con, metric, image, options=""):
    return con.execute(f"FROM cbir_search({image}, k := {K}, metric := '{metric}'{options})").fetchall()


def query_ids(con):
    ids = con.sql("SELECT cbir_id FROM cbir_items ORDER BY 1").fetchnumpy()["cbir_id"]
    return np.random.default_rng(7).choice(ids, QUERIES, replace=False).tolist()


def time_ours(images, metric):
    """The index's times, our scan's, the share of images compared, and how many results the index lost."""
    run, queries = partial(search, images.con, metric), query_ids(images.con)
    compared = np.mean([images.search(image, K, metric=metric).stats.compared for image in queries])
    times = milliseconds(run, queries)
    exact = {}
    scan = milliseconds(lambda image: exact.update({image: run(image, ", scan := true")}), queries)
    lost = sum(len(set(exact[image]) - set(run(image))) for image in queries)
    return times, scan, compared / len(images), lost


def time_scans(con, terms):
    """Each outside scan's name and times, the fastest first."""
    ids, matrix = read_matrix(con, terms)
    rows = np.searchsorted(ids, query_ids(con)).tolist()
    scans = outside_scans(con, terms, ids, matrix)
    timed = [(peer, milliseconds(run, rows, 0, PATIENCE)) for peer, run in scans.items()]
    return sorted(timed, key=lambda peer: peer[1][0])


def numpy_knn(queries, matrix):
    """NumPy's BLAS into FAISS's heaps."""
    best = faiss.ResultHeap(len(queries), K, keep_max=True)
    for start in range(0, len(matrix), 1024):
        products = queries @ matrix[start : start + 1024].T
        best.heaps.addn(products.shape[1], faiss.swig_ptr(products), start)
    best.finalize()
    return best.I


def brute_force(con):
    """The faster one's name, and its seconds for every image's neighbours. It is spared the case rule."""
    roots = np.sqrt(read_matrix(con, METRICS["hellinger"])[1])
    runs = {"FAISS knn": partial(faiss.knn, k=K, metric=faiss.METRIC_INNER_PRODUCT), "NumPy BLAS": numpy_knn}
    block = roots[:BLOCK]
    spent = {name: seconds(run, block, roots) * len(roots) / len(block) for name, run in runs.items()}
    return min(spent.items(), key=lambda peer: peer[1])


def measure(images, name):
    (median, slow), (scan, _), compared, lost = time_ours(images, name)
    against = ["none has it", ""]
    for peer, times in time_scans(images.con, METRICS[name])[:1]:
        against = [f"{peer} {times[0]:.3g}", f"{times[0] / median:.1f}x"]
    return name, median, slow, f"{compared:.2%}", lost, scan, *against


def main(count=100_000, *names):
    with cbirdb.connect(crop_database(int(count))) as con:
        images = cbirdb.Collection(con)
        for name in names or METRICS:
            images.define_metric(name, METRICS[name])
        header = [
            "Metric",
            "Median ms",
            "95% ms",
            "Compared",
            "Lost",
            "Our scan ms",
            "Best outside scan ms",
            "Speed-up",
        ]
        print_table(header, (measure(images, name) for name in names or METRICS))


if __name__ == "__main__":
    main(*sys.argv[1:])
