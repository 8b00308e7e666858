"""Exact search in a large collection of crops, beside scans and approximate indexes.

python bench/scale.py [IMAGES] [SECTION...] [PEER:KIND...]

The sections are scans, filters, vectors, neighbors and parquet. `filters` takes the peers: lancedb:IvfSq,
IvfRq, IvfFlat, IvfPq or IvfHnswSq; pgvector:ivfflat or hnsw; faiss:HNSW32. PostgreSQL's programs, with
pgvector, must be in $POSTGRES_BIN or on the PATH. Times are medians and 95th percentiles, through SQL unless
a row says otherwise. A ratio over 1 is in cbirdb's favour.
"""

import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from common import WORK, cell, milliseconds, print_table, seconds
from crops import crop_database, ingest_cost
from peers import open_peer
from search import BLOCK, METRICS, K, brute_force, query_ids, search, time_ours, time_scans
from tuning import Crops, attempt, tune

import cbirdb

MEDIUM = 100_000
SHARES = 1, 0.5, 0.05, 0.001
PEERS = "lancedb:IvfSq", "pgvector:ivfflat", "faiss:HNSW32"
TUNING, TIMED = 100, 100  # queries
UNTUNED = 4  # a rung of middling effort
HEADER = ["Work", "Images", "cbirdb", "95%", "Peer", "Peer's", "95%", "Ratio", "Notes"]


def row(work, count, ours, peer, theirs, notes=""):
    """`ours` and `theirs` are each a median and a 95th percentile, or one figure."""
    ours, theirs = ([*np.atleast_1d(times), ""][:2] for times in (ours, theirs))
    return work, f"{count:,}", *ours, peer, *theirs, f"{cell(theirs[0] / ours[0])}x", notes


@contextmanager
def collection(count, *metrics):
    with cbirdb.connect(crop_database(count)) as con:
        images = cbirdb.Collection(con)
        for name in {*metrics} - {*images.metrics()["name"].to_pylist()}:
            images.define_metric(name, METRICS[name])
        yield images


def against_scans(work, images, metric, terms):
    """Gives a row for each scan, and returns our median."""
    ours, scan, compared, lost = time_ours(images, metric)
    for peer, theirs in [("cbirdb's own scan", scan), *time_scans(images.con, terms)]:
        yield row(work, len(images), ours, peer, theirs, f"{compared:.2%} compared, {lost} lost")
    return ours[0]


def scans(count):
    names, sizes, medians = ("jensen_shannon", "six_jensen_shannon"), sorted({min(MEDIUM, count), count}), {}
    for size in sizes:
        with collection(size, *names) as images:
            for name in names:
                medians[name, size] = yield from against_scans(f"{name}, ms", images, name, METRICS[name])
    growing = {f"{name}, ms": [medians[name, size] for size in sizes] for name in names}
    growing["ingest, ms an image"] = [ingest_cost(size)["seconds"] * 1000 / size for size in sizes]
    growing["ingest, peak MB"] = [ingest_cost(size)["megabytes"] for size in sizes]
    for work, figures in growing.items():
        first, last = figures[0], figures[-1]
        yield (
            work,
            f"{count:,}",
            last,
            "",
            f"cbirdb at {sizes[0]:,}",
            first,
            "",
            "",
            f"grows {last / first:.2f}x",
        )


def filters(count, peers=PEERS):
    with collection(count) as images:
        images.define_metric("hellinger", METRICS["jensen_shannon"])  # drops an earlier run's index
        building = seconds(images.define_metric, "hellinger", METRICS["hellinger"])
        crops = Crops(images.con)
        rows = np.random.default_rng(7).choice(count, TUNING + TIMED, replace=False).tolist()

        def by_sql(question, form="filter := '{}'"):
            options = f", {form.format(question.condition)}" if question.condition else ""
            return search(images.con, "hellinger", crops.ids[question.row], options)

        def by_python(question, scan=False):
            image = int(crops.ids[question.row])
            return images.search(image, K, metric="hellinger", where=question.condition, scan=scan).ids

        def answers(questions, scan):
            return {question: np.searchsorted(crops.ids, by_python(question, scan)) for question in questions}

        images.search(int(crops.ids[0]), metric="hellinger", scan=True)  # the peers are warmed too
        measured = []
        for share in SHARES:
            work = f"hellinger, keeping {share:.1%}, ms" if share < 1 else "hellinger, ms"
            # The same images each time, but never the same range.
            tuning = answers(crops.questions(share, rows[:TUNING], 0), scan=False)
            python = milliseconds(by_python, crops.questions(share, rows[TUNING:], 1), 0)
            questions = crops.questions(share, rows[TUNING:], 2)
            sql = milliseconds(by_sql, questions, 0)
            exact = answers(questions, scan=True)
            lost = sum(len({*crops.ids[exact[q]]} - {hit[1] for hit in by_sql(q)}) for q in questions)
            ways = {"SQL": sql, "Python": python}
            if share < 1:
                listing = partial(by_sql, form="among := (SELECT list(cbir_id) FROM cbir_metadata WHERE {})")
                ways["SQL with among"] = milliseconds(listing, crops.questions(share, rows[TUNING:], 3), 0)
            for interface, times in ways.items():
                yield (
                    f"{work}, from {interface}",
                    f"{count:,}",
                    *times,
                    *[""] * 4,
                    f"{lost} lost" * (times is sql),
                )
            measured.append((work, share, sql, python, tuning, exact))
    for name in peers:
        with open_peer(crops, name) as peer:
            yield row("building the index, s", count, building, name, peer.build_seconds)
            for work, share, sql, python, tuning, exact in measured:
                best = tune(crops, peer, share, tuning)
                shown = [best] if best else []
                if not best or (share == 1 and "exact" in best):
                    # Many equal vectors can keep a graph from the recall. Show its index all the same.
                    shown.append(next(rungs for rungs in peer.ladders(share) if len(rungs) > 1)[UNTUNED])
                for settings in shown:
                    times, recall = attempt(crops, peer.searcher(**settings), exact)
                    chosen = ", ".join(f"{key} {value}" for key, value in settings.items() if value)
                    notes = f"{cell(np.median(times) / python[0])}x from Python; "
                    notes += f"recall {recall:.3f} on {len(times)} queries; {chosen}"
                    notes += "; not tuned" * (settings is not best)
                    yield row(work, count, sql, name, np.percentile(times, [50, 95]), notes)
        del peer


def write_embeddings(folder, count, size=384, slide=1000):
    """Synthetic: one Gaussian, whose variances fall off as 1 / rank, so there are no clusters to prune by."""
    rng = np.random.default_rng(size)
    mixing = np.linalg.qr(rng.normal(size=(size, size)))[0] / np.sqrt(np.arange(1, size + 1))[:, None]
    centre = rng.normal(size=size) @ mixing
    for start in range(0, count, slide):
        tiles = min(slide, count - start)
        with h5py.File(Path(folder) / f"slide{start}.h5", "w") as file:
            file["features"] = (centre + rng.normal(size=(tiles, size)) @ mixing).astype(np.float32)
            file["coords"] = np.outer(np.arange(tiles), [1, 0])


def vectors(count):
    with tempfile.TemporaryDirectory(dir=WORK) as folder, cbirdb.connect(f"{folder}/vectors.duckdb") as con:
        images = cbirdb.Collection(con)
        write_embeddings(folder, min(MEDIUM, count))
        images.add_vectors(sorted(Path(folder).glob("*.h5")), "synthetic", tile_size=1)
        yield from against_scans("384 synthetic numbers, ms", images, "synthetic", ["synthetic:cosine"])


def neighbors(count):
    with collection(min(MEDIUM, count), "hellinger") as images:
        ours, con = seconds(images.neighbors, k=K, metric="hellinger"), images.con
        sql = "SELECT neighbor_id FROM cbir_neighbors WHERE metric = 'hellinger' AND cbir_id = ?"
        lost = 0
        for image in query_ids(con):
            stored = {neighbor for (neighbor,) in con.execute(sql, [image]).fetchall()}
            lost += len({*images.search(image, K, metric="hellinger", scan=True).ids} - stored)
        notes = f"{lost} lost in a sample; the peer is scaled from {BLOCK:,} queries"
        yield row("every image's neighbours, s", len(images), ours, *brute_force(con), notes)


def parquet(count):
    names = "jensen_shannon", "six_jensen_shannon"

    def searches(path):
        with cbirdb.connect(path, read_only=True) as con:
            for name in names:
                run, queries = partial(search, con, name), query_ids(con)
                first = seconds(run, queries[0])
                run(queries[0], ", scan := true")  # warms what a scan reads, on both sides alike
                yield (
                    first,
                    milliseconds(run, queries, patience=20),
                    [*map(run, queries[:20])],
                )

    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        with collection(count, *names) as images:
            exporting = seconds(images.export, f"{folder}/export")
        yield "export, s", f"{count:,}", exporting, *[""] * 6
        from_folder = list(searches(f"{folder}/export"))
        for name, ours, theirs in zip(names, from_folder, searches(crop_database(count)), strict=True):
            same = "the same" if ours[2] == theirs[2] else "OTHER"
            notes = f"{same} rows; first search {ours[0]:.2f} s and {theirs[0]:.2f} s"
            yield row(f"{name} from Parquet, ms", count, ours[1], "the database file", theirs[1], notes)


def main(count=1_000_000, *choices):
    peers = [choice for choice in choices if ":" in choice]
    sections = {section.__name__: section for section in (scans, filters, vectors, neighbors, parquet)}
    sections["filters"] = partial(filters, peers=peers or PEERS)
    chosen = [sections[choice] for choice in choices if choice not in peers] or sections.values()
    print_table(HEADER, (measured for section in chosen for measured in section(int(count))))


if __name__ == "__main__":
    main(*sys.argv[1:])
