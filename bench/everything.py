"""Every feature through every interface, beside the best peer where there is one.

python bench/everything.py [IMAGES...] [no-STEP...]

The inputs are crops of kather-2016; `no-audit`, say, leaves a slow step out. Figures are milliseconds: a
median for a search, one run for the rest. The command line's include starting the process. A peer does only
the core of the work, and is spared the case rule. The ratio sets it against cbirdb's fastest interface, and
is over 1 where cbirdb wins. The server gives shares only for `diagnoses`, as the other interfaces do.
"""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import simsimd
from common import CORES, DATA, WORK, cbirdb_process, cell, milliseconds, print_table, seconds
from crops import write_crops
from ingest import reference_ingest, seconds_on_all_cores
from PIL import Image
from reference_regions import reference_regions
from search import METRICS, K, brute_force, outside_scans, query_ids, read_matrix
from serve import Client, serving

import cbirdb
from cbirdb.regions.files import segment_files
from cbirdb.search.diagnoses import CASES_SHOWN

SIZES = 2_000, 10_000
METRIC, TERMS = "histograms", METRICS["six_jensen_shannon"]
INTERFACES = "SQL", "Python", "CLI", "HTTP"
PATIENCE = 0.5  # seconds for each search through each interface
EVALUATED, TRAINED = 200, 1000  # about so many images are queries, and examples
SAMPLE = 400  # a slow peer is timed on so many images, and scaled up
FILTER = "draw <= 0.05"


def row(feature, count, ours, peer="", theirs=None):
    against = ["", ""] if theirs is None else [theirs, f"{cell(theirs / min(ours.values()))}x"]
    verdict = "the peer wins" if theirs is not None and theirs < min(ours.values()) else ""
    return feature, f"{count:,}", *(ours.get(name, "") for name in INTERFACES), peer, *against, verdict


def median(function, inputs):
    """The first call warms up, unless it is too slow to make twice."""
    first = seconds(function, inputs[0])
    return first * 1000 if first > 4 * PATIENCE else milliseconds(function, inputs[1:], 0, PATIENCE)[0]


def flags(options):
    """Python's keywords as the command line's options."""
    for name, value in options.items():
        yield "-k" if name == "k" else f"--{name.replace('_', '-')}"
        yield ",".join(map(str, value)) if isinstance(value, list) else value


def scaled(function, paths):
    function(paths[0])  # the workers inherit what it imports
    sample = paths[:: max(len(paths) // SAMPLE, 1)]
    return seconds_on_all_cores(function, sample) * len(paths) / len(sample)


def reference_segment(path):
    reference_regions(np.asarray(Image.open(path).convert("RGB")))


def upkeep(count, work, choices):
    """Each step in turn, from Python on one database and the command line on another, which it returns."""
    (crops, table), database = write_crops(count), work / "cli.duckdb"
    labels = {"label": "label", "case": "tile"}

    def stat_all():
        return [entry.stat() for folder in crops.iterdir() for entry in os.scandir(folder)]

    def join_table():
        with duckdb.connect() as plain:
            plain.register("items", con.sql("SELECT cbir_id, path FROM cbir_items").to_arrow_table())
            sql = "CREATE TABLE joined AS FROM items JOIN read_csv(?) ON file = parse_filename(path)"
            return seconds(plain.execute, sql, [str(table)])

    def plain_export():
        return seconds(con.execute, f"EXPORT DATABASE '{work}/plain' (FORMAT parquet)")

    def plain_import():
        with duckdb.connect(work / "plain.duckdb") as plain:
            files = sorted((work / "plain").glob("*.parquet"))
            return seconds(
                plain.execute,
                "".join(f"CREATE TABLE \"{f.stem}\" AS FROM '{f}';" for f in files) + "CHECKPOINT",
            )

    with cbirdb.connect(work / "python.duckdb") as con, cbirdb.connect(work / "import.duckdb") as empty:
        images, on = cbirdb.Collection(con), lambda command, *rest: (command, database, *rest)
        terms = METRICS["hellinger"]
        asked, taught = f"draw < {EVALUATED / count}", f"draw < {TRAINED / count}"
        # The feature, its Python, its command line, and a peer with a function that gives its seconds.
        steps = [
            ("ingest", partial(images.ingest, crops), on("ingest", crops),
             lambda: ("NumPy, scikit-image", scaled(reference_ingest, sorted(crops.rglob("*.jpg"))))),
            ("re-scan", partial(images.ingest, crops), on("ingest", crops),
             lambda: ("os.scandir, stat", seconds(stat_all))),
            ("metadata", partial(images.add_metadata, table, **labels), on("metadata", table, *flags(labels)),
             lambda: ("DuckDB join", join_table())),
            ("metric", partial(images.define_metric, "hellinger", terms),
             on("metric", "hellinger", *terms), None),
            ("neighbors", partial(images.neighbors, k=K, metric="hellinger"),
             on("neighbors", "--metric", "hellinger"), lambda: brute_force(con)),
            (f"evaluate {EVALUATED} queries", partial(images.evaluate, [METRIC], queries=asked),
             on("evaluate", "--metric", METRIC, "--queries", asked), None),
            ("duplicates", images.duplicates, on("duplicates"), None),
            ("audit", images.audit, on("audit"), None),
            ("export", partial(images.export, work / "a"), on("export", work / "b"),
             lambda: ("EXPORT DATABASE", plain_export())),
            ("import", partial(cbirdb.Collection(empty).import_folder, work / "a"),
             ("import", work / "b.duckdb", work / "b"), lambda: ("DuckDB, tables only", plain_import())),
            ("check", images.check, on("check"), None),
            ("remove", partial(images.remove, "tile = 7"), on("remove", "--where", "tile = 7"), None),
            (f"train on {TRAINED:,}", partial(images.train, where=taught),
             on("train", "--where", taught), None),
        ]  # fmt: skip
        yield from (timed_step(count, *step) for step in steps if f"no-{step[0].split()[0]}" not in choices)
    return database


def timed_step(count, feature, python, command, peer):
    ours = {"Python": seconds(python) * 1000, "CLI": cbirdb_process(*command)[0] * 1000}
    name, theirs = peer() if peer else ("", None)
    return row(feature, count, ours, name, theirs and theirs * 1000)


def segmenting(count, work):
    paths = sorted((DATA / "ham10000" / "images").iterdir())[:count]
    python = partial(segment_files, paths, work / "masks")
    command = "segment", *paths, "--out", work / "outlines"
    return timed_step(
        len(paths), "segment", python, command, lambda: ("scikit-image", scaled(reference_segment, paths))
    )


def searches(count, database, port, con, choices):
    images, queries = cbirdb.Collection(con), query_ids(con)
    paths = dict(con.sql("SELECT cbir_id, path FROM cbir_items").fetchall())
    radius = float(np.median([images.search(image, K, metric=METRIC).distances[-1] for image in queries]))
    ids, matrix = read_matrix(con, TERMS)
    draw = con.sql("SELECT draw FROM cbir_metadata ORDER BY cbir_id").fetchnumpy()["draw"]
    by_simsimd = outside_scans(con, TERMS, ids, matrix)["SimSIMD"]

    def scan(image):
        return by_simsimd(np.searchsorted(ids, image))

    def filtered_scan(image):
        query = matrix[np.searchsorted(ids, image)][None]
        return np.argpartition(np.ravel(simsimd.cdist(query, matrix[draw <= 0.05], "jensenshannon")), K)[:K]

    def ways(options, picture=False, function="cbir_search", read=lambda found: found.ids, flag=()):
        """One search through each interface that has it."""
        options = {"metric": METRIC, **options}
        plain = {name: value for name, value in options.items() if name != "where"}
        named = "".join(f", {name} := {value!r}" for name, value in plain.items())
        if "where" in options:
            named += f", filter := '{FILTER}'"
            plain["filters"] = [{"column": "draw", "max": 0.05}]
        grouped = function == "cbir_diagnoses"
        plain |= {"k": CASES_SHOWN if grouped else K, "shares": False, "by_diagnosis": grouped}
        query, client = paths.get if picture else int, Client(port)  # an idle connection is closed

        def served(image):
            if picture:
                return client.search(Path(paths[image]).read_bytes(), **plain)
            return client.search(cbir_id=image, **plain)

        calls = {
            "SQL": lambda image: con.execute(f"FROM {function}({query(image)!r}{named})").fetchall(),
            "Python": lambda image: read(images.search(query(image), **options)),
            "CLI": lambda image: cbirdb_process("search", database, query(image), *flags(options), *flag),
        }
        return calls if "radius" in options else calls | {"HTTP": served}

    def pairs(function):
        query = "SELECT vector FROM cbir_feature_color WHERE cbir_id = ?"
        sql = f"SELECT sum({function}(vector, ({query}))) FROM cbir_feature_color"
        return lambda image: con.execute(sql, [image]).fetchall()

    lateral = (
        f"SELECT s.* FROM unnest({queries}) q(image), LATERAL cbir_search(image, metric := '{METRIC}') s"
    )
    many = {
        "SQL": lambda _: con.execute(lateral).fetchall(),
        "Python": lambda _: images.search_each(queries, metric=METRIC),
        "CLI": lambda _: cbirdb_process("search", database, *queries, "--metric", METRIC),
    }
    block = matrix[np.searchsorted(ids, queries)]
    table = [
        ("search by id", ways({}), "SimSIMD", scan),
        ("search by picture", ways({}, picture=True),
         "scikit-image, SimSIMD", lambda image: (reference_ingest(paths[image]), scan(image))),
        ("filter that keeps 5%", ways({"where": FILTER}), "NumPy, SimSIMD", filtered_scan),
        ("radius", ways({"radius": radius}), "SimSIMD", scan),
        ("per_case", ways({"per_case": 1}), "SimSIMD", scan),
        ("feedback", ways({"more_like": queries[:2], "less_like": queries[2:3]}), "SimSIMD", scan),
        ("box", ways({"box": [8, 8, 64, 64]}, picture=True), "", None),
        ("why", ways({}, function="cbir_explain", read=lambda found: found.why(), flag=["--why"]), "", None),
        ("diagnoses", ways({"metric": "default"}, function="cbir_diagnoses",
                           read=lambda found: found.by_diagnosis(), flag=["--diagnoses"]), "", None),
        (f"{len(queries)} queries (LATERAL)", many,
         "SimSIMD", lambda _: simsimd.cdist(block, matrix, "jensenshannon", threads=CORES)),
        ("cbir_euclidean to every image", {"SQL": pairs("cbir_euclidean")},
         "array_distance", pairs("array_distance")),
        ("cbir_cosine to every image", {"SQL": pairs("cbir_cosine")},
         "array_cosine_distance", pairs("array_cosine_distance")),
        ("cbir_jensen_shannon to every image", {"SQL": pairs("cbir_jensen_shannon")}, "", None),
    ]  # fmt: skip
    for feature, calls, peer, theirs in (entry for entry in table if f"no-{entry[0]}" not in choices):
        ours = {name: median(call, queries[3:]) for name, call in calls.items()}
        yield row(feature, count, ours, peer, theirs and median(theirs, queries[3:]))


def measure(count, choices):
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        database = yield from upkeep(count, Path(folder), choices)
        with serving(database) as (_, port), cbirdb.connect(database, read_only=True) as con:
            yield from searches(count, database, port, con, choices)
        yield segmenting(count // 200, Path(folder))


def main(*choices):
    sizes = [int(choice) for choice in choices if choice.isdigit()] or SIZES
    rows = (measured for count in sizes for measured in measure(count, choices))
    print_table(["Feature, ms", "Images", *INTERFACES, "Peer", "Peer's", "Ratio", ""], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
