"""Exact search through cbir_search, beside our own scan and the fastest outside scans.

python bench/search.py [IMAGES] [METRIC...]
"""

import sys

import faiss
import numpy as np
import simsimd
from common import CORES, milliseconds, print_table
from crops import crop_database

import cbirdb
from cbirdb.features.catalog import HISTOGRAMS
from cbirdb.store import vectors
from cbirdb.store.database import Database

K = 10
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
    if terms[0].endswith(("euclidean", "cosine")):
        function = "array_distance" if distance == "euclidean" else "array_cosine_distance"
        table, size = vectors.feature_table(terms[0].split(":")[0]), matrix.shape[1]
        sql = f"SELECT cbir_id FROM {table} ORDER BY {function}(vector, ?::FLOAT[{size}]) LIMIT {K}"
        peers["DuckDB"] = lambda row: con.execute(sql, [matrix[row].tolist()]).fetchall()
    return peers


def measure(images, name):
    con, terms = images.con, METRICS[name]
    ids, matrix = read_matrix(con, terms)
    rows = np.random.default_rng(7).choice(len(ids), 200, replace=False).tolist()

    def search(row, scan=False):
        sql = f"FROM cbir_search({ids[row]}, k := {K}, metric := '{name}'{', scan := true' * scan})"
        return con.execute(sql).fetchall()

    lost = sum(len(set(search(row, scan=True)) - set(search(row))) for row in rows)
    compared = np.mean([images.search(int(ids[row]), K, metric=name).stats.compared for row in rows]) / len(
        ids
    )
    median, slow = milliseconds(search, rows)
    scan = milliseconds(lambda row: search(row, scan=True), rows)[0]
    peers = {
        peer: milliseconds(run, rows[:15], 1)[0]
        for peer, run in outside_scans(con, terms, ids, matrix).items()
    }
    best = min(peers, key=peers.get, default=None)
    against = [f"{best} {peers[best]:.3g}", f"{peers[best] / median:.1f}x"] if best else ["none has it", ""]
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
