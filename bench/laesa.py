"""The LAESA paper's experiment on Kather 2016: its estimated-radius search, our exact search and the scan.

python bench/laesa.py [METRIC...]

The first run makes the collection, laesa/kather.duckdb in the work folder. Any flat metric that is defined
or trained there can then be named. The default is `histograms` and `learned`.
"""

import shutil
import sys
from contextlib import contextmanager
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
from common import DATA, WORK, milliseconds, print_table

import cbirdb
from cbirdb.distances import DISTANCES, distance_for, measure
from cbirdb.index.pivots import PIVOTS, separated
from cbirdb.jit import inner_kernel, kernel, simd_kernel
from cbirdb.progress import silent
from cbirdb.store import terms, vectors
from cbirdb.store.database import Database
from cbirdb.store.metrics import Metrics
from cbirdb.upkeep.indexing import CANDIDATE_PIVOTS, update_index

KATHER, COLLECTION = DATA / "kather-2016", WORK / "laesa" / "kather.duckdb"
QUERIES, KS, SIZES = 30, range(50, 1001, 50), (5000, 2500, 1250, 625)
RADIUS_SAMPLE, FACTOR, FAR_FROM_K = 100, 0.9, 2
SINGLE_TERMS = {
    f"{feature}_{distance.name}": f"{feature}:{distance.name}"
    for distance in DISTANCES
    for feature in ["color" if "histogram" in distance.kinds else "gaussian"]
}


def make_collection():
    COLLECTION.parent.mkdir(exist_ok=True)
    with cbirdb.connect(COLLECTION) as con:
        table = KATHER / "metadata.csv"
        images = cbirdb.Collection(con)
        images.ingest(KATHER / "images", metadata=table, label="label", case="patient")
        images.train()


@contextmanager
def scratch_copy():
    with TemporaryDirectory(dir=WORK) as folder, cbirdb.connect(shutil.copy(COLLECTION, folder)) as con:
        yield cbirdb.Collection(con)


@inner_kernel
def combined(edges, codes, weights, p, q):
    total = 0.0
    for t in range(len(codes)):
        total += weights[t] * measure(codes[t], p[edges[t] : edges[t + 1]], q[edges[t] : edges[t + 1]])
    return total


@kernel
def distances_to(edges, codes, weights, matrix, row, rows):
    distances = np.empty(len(rows))
    for i in range(len(rows)):
        distances[i] = combined(edges, codes, weights, matrix[row], matrix[rows[i]])
    return distances


@simd_kernel
def survivors(table, to_pivots, allowed, radius, k):
    """The rows whose bound is within the radius, which is adjusted to leave about k unless k is 0."""
    bounds = np.where(allowed, 0.0, np.inf)
    for pivot in range(len(table)):
        for row in range(len(bounds)):
            bounds[row] = max(bounds[row], abs(table[pivot, row] - to_pivots[pivot]))
    while np.sum(bounds <= radius) < k:
        radius /= FACTOR
    while k and np.sum(bounds <= radius) > FAR_FROM_K * k and np.sum(bounds <= radius * FACTOR) >= k:
        radius *= FACTOR
    return np.flatnonzero(bounds <= radius)


class Archive:
    """A metric's vectors in memory, with each row's label and patient."""

    def __init__(self, con, metric_terms):
        sql = "SELECT cbir_id, label, cbir_case FROM cbir_images JOIN cbir_labels USING (cbir_id) ORDER BY 1"
        self.ids, labels, cases = map(np.array, zip(*con.execute(sql).fetchall(), strict=True))
        self.labels, self.cases = (np.unique(column, return_inverse=True)[1] for column in (labels, cases))
        db = Database(con)
        parts = [vectors.read_vectors(db, term.feature, self.ids) for term in metric_terms]
        features = vectors.stored_features(db)
        self.codes = np.array([distance_for(t.distance, features[t.feature].kind).code for t in metric_terms])
        edges, self.matrix = np.cumsum([0, *(part.shape[1] for part in parts)]), np.hstack(parts)
        weights = np.array([term.weight for term in metric_terms])
        self.distances = partial(distances_to, edges, self.codes, weights, self.matrix)

    def medoids(self):
        classes = (np.flatnonzero(self.labels == label) for label in np.unique(self.labels))
        return np.array([min(rows, key=lambda row: self.distances(row, rows).sum()) for rows in classes])

    def others(self, row):
        return self.cases != self.cases[row]

    def nearest(self, row, rows, k):
        distances = self.distances(row, rows)
        best = np.argpartition(distances, k)[:k] if k < len(rows) else np.arange(len(rows))
        return rows[best[np.argsort(distances[best])]]

    def scan(self, row, k):
        return self.nearest(row, np.flatnonzero(self.others(row)), k)


class PaperSearch:
    """Class medoids as pivots, the triangle bound on the raw combined distance, and an estimated radius."""

    def __init__(self, archive, sample):
        self.archive, self.pivots = archive, archive.medoids()
        self.table = np.array([archive.distances(p, np.arange(len(archive.ids))) for p in self.pivots])
        nearest = [
            np.sort(archive.distances(r, np.flatnonzero(archive.others(r))))[: max(KS)] for r in sample
        ]
        self.radii = np.percentile(nearest, 90, axis=0)

    def search(self, row, k, adjust):
        """The rows found, and how many were compared."""
        to_pivots, allowed = self.archive.distances(row, self.pivots), self.archive.others(row)
        rows = survivors(self.table, to_pivots, allowed, self.radii[k - 1], k * adjust)
        return self.archive.nearest(row, rows, k), len(rows)


def against_k(images, name):
    archive = Archive(images.con, Metrics(Database(images.con))[name].terms)
    shuffled = np.random.default_rng(1).permutation(len(archive.ids))
    paper = PaperSearch(archive, shuffled[-RADIUS_SAMPLE:])

    def ours(row, k, scan):
        found = images.search(int(archive.ids[row]), k, metric=name, scan=scan)
        return np.searchsorted(archive.ids, found.ids), found.stats.compared

    methods = {
        "bare scan": lambda row, k: (archive.scan(row, k), archive.others(row).sum()),
        "paper": partial(paper.search, adjust=True),
        "paper, fixed radius": partial(paper.search, adjust=False),
        "our scan": partial(ours, scan=True),
        "ours": partial(ours, scan=False),
    }
    everything = []
    for k, queries in zip(KS, shuffled[: len(KS) * QUERIES].reshape(len(KS), -1), strict=True):
        truth = [archive.scan(row, k) for row in queries]
        for method, search in methods.items():
            results = {}
            time = milliseconds(lambda row: results.update({row: search(row, k)}), queries, 1)[0]  # noqa: B023
            scores = [
                score(archive, row, true, *results[row]) for row, true in zip(queries, truth, strict=True)
            ]
            everything.append([time, *np.mean(scores, axis=0)])
            yield k, method, *shown(*everything[-1])
    for method, means in zip(
        methods, np.reshape(everything, (len(KS), len(methods), -1)).mean(0), strict=True
    ):
        yield "mean", method, *shown(*means)


def score(archive, row, truth, found, compared):
    hit = len(found) > 0 and archive.labels[found[0]] == archive.labels[row]
    return compared / archive.others(row).sum(), np.isin(truth, found).mean(), hit


def shown(time, compared, recall, precision):
    return time, f"{compared:.1%}", f"{recall:.3f}", f"{precision:.3f}"


def some_ids(images, count):
    ids = [row[0] for row in images.con.execute("SELECT cbir_id FROM cbir_images ORDER BY 1").fetchall()]
    return np.random.default_rng(2).permutation(ids)[:count].tolist()


def against_size(names):
    cells = {name: [] for name in (*SINGLE_TERMS, *names)}
    with scratch_copy() as images:
        for name, term in SINGLE_TERMS.items():
            images.define_metric(name, [term])
        for size in SIZES:
            images.remove(f"cbir_id NOT IN {tuple(some_ids(images, size))}")
            queries = some_ids(images, QUERIES)
            for name, row in cells.items():
                searches = (partial(images.search, k=KS[0], metric=name, scan=scan) for scan in (True, False))
                row.insert(0, " / ".join(f"{milliseconds(search, queries)[0]:.2f}" for search in searches))
    return ([name, *row] for name, row in cells.items())


def pivot_rules(archive):
    """Each rule's rows, for an archive of one term."""
    sample = np.random.default_rng(0).choice(len(archive.ids), CANDIDATE_PIVOTS, replace=False)
    code, candidates, medoids = archive.codes[0], archive.matrix[sample], archive.medoids()
    rules = {("class medoids", len(medoids)): medoids}
    for count in (len(medoids), PIVOTS):
        rules["maximal separation", count] = sample[separated(code, candidates, count)]
        rules["random", count] = sample[:count]
    return rules


def against_pivots(name):
    """The share that our exact search compares, with each term's pivots replaced."""
    with scratch_copy() as images:
        metric_terms = Metrics(Database(images.con))[name].terms
        archives = [Archive(images.con, [term]) for term in metric_terms]
    choices = [pivot_rules(archive) for archive in archives]
    for rule in choices[0]:
        with scratch_copy() as images:
            db, ids = Database(images.con), archives[0].ids
            with db.write():
                for term, rows in zip(metric_terms, choices, strict=True):
                    terms.create_term(
                        db, (term.feature, term.distance), terms.Pivots(ids[rows[rule]], len(ids))
                    )
            update_index(db, silent)
            runs = ([images.search(i, k, metric=name).stats for i in some_ids(images, 200)] for k in (10, 50))
            yield *rule, *(f"{np.mean([s.compared / s.candidates for s in run]):.1%}" for run in runs)


def main(*names):
    names = names or ("histograms", "learned")
    if not COLLECTION.exists():
        make_collection()
    print_table(["Scan / search, ms", *(f"N = {size:,}" for size in SIZES[::-1])], against_size(names))
    for name in names:
        print(f"\n{name}")
        with scratch_copy() as images:
            header = ["k", "Search", "Median ms", "Compared", "Recall", "First-hit precision"]
            print_table(header, against_k(images, name))
        print_table(["Pivots", "Number", "Compared, k = 10", "Compared, k = 50"], against_pivots(name))


if __name__ == "__main__":
    main(*sys.argv[1:])
