"""Search equals a brute force, whichever plan answers it."""

import numpy as np
import pytest
from conftest import METRICS
from data_sets import data_set
from PIL import Image
from reference_search import HISTOGRAM_DISTANCES, BruteForce

import cbirdb
from cbirdb.features.catalog import FEATURES, describe
from cbirdb.picture import Picture

PLANS = ("sql", "bounds", "listed", "scan")


def random_search(rng, brute, metric):
    """What to give the library, what to give the brute force in its place, and the options of both."""
    given = query = int(rng.choice(brute.ids))
    if rng.random() < 0.25:
        given = rng.normal(rng.uniform(0, 255, 3), rng.choice([0, 6, 90]), (20, 20, 3)).clip(0, 255)
        given = given.astype(np.uint8)
        query = describe(Picture(given), list(FEATURES.values()))
    options, terms = {"metric": metric, "same_case": bool(rng.integers(2))}, len(brute.terms[metric])
    if rng.random() < 0.5:
        weights = 10 ** rng.uniform(-3, 2, terms) * (rng.random(terms) < 0.6)
        weights[rng.integers(terms)] = 10 ** rng.uniform(-3, 2)
        options["weights"] = weights.tolist()
    if rng.random() < 0.4:
        options["among"] = rng.choice(brute.ids, rng.choice([15, 100, 600]), replace=False).tolist()
    if rng.random() < 0.3:
        nearest = np.sort(list(brute.measure(query, **options).values()))[:80]
        gaps = np.flatnonzero(np.diff(nearest) > 1e-7)
        options["radius"] = nearest[rng.choice(gaps) :][:2].mean() if len(gaps) else nearest[-1] + 1e-3
    options["k"] = [None, 1, 2, 10, 37, 300][rng.integers(6)]
    options["per_case"] = [None, None, 1, 2][rng.integers(4)]
    return given, query, options


def check_every_plan(images, brute, force_plan, rng, metric):
    given, query, options = random_search(rng, brute, metric)
    results = []
    for plan in PLANS:
        force_plan(plan, threads=rng.random() < 0.5)
        results.append(found := images.search(given, **options))
        assert found.stats.plan == ("bounds" if plan == "listed" else plan)
        assert (found.ids, found.distances) == (results[0].ids, results[0].distances), options
    assert found.stats.compared == found.stats.candidates
    brute.check(results[0], query, **options)


@pytest.mark.parametrize("metric", [*METRICS, "histograms"])
def test_random_searches_equal_the_brute_force_on_every_plan(lesions, brute, force_plan, metric):
    rng = np.random.default_rng(list(metric.encode()))
    for _ in range(40):
        check_every_plan(lesions, brute, force_plan, rng, metric)


@pytest.mark.parametrize("metric", [*METRICS, "histograms"])
@pytest.mark.parametrize("plan", ["sql", "bounds", "listed"])
def test_pruning_spares_most_comparisons(lesions, force_plan, metric, plan):
    force_plan(plan)
    stats = [lesions.search(image, metric=metric).stats for image in range(1, 900, 45)]
    assert {each.plan for each in stats} == {"bounds" if plan == "listed" else plan}
    assert np.mean([each.compared for each in stats]) < len(lesions) / 3
    if plan == "sql" and metric == "jensen_shannon":
        assert sum(each.dropped_in_sql for each in stats) > 0


def test_search_stays_exact_through_inserts_and_deletes(changing, force_plan, draw, tmp_path):
    rng = np.random.default_rng(0)
    for step, change in enumerate([20, "cbir_id % 17 = 3", 300, 7, "cbir_id > 1200"], 1):
        if isinstance(change, str):
            changing.remove(change)
        else:
            table = draw(tmp_path / str(step), change, seed=step)
            changing.ingest(tmp_path / str(step), metadata=table, key="image")
        brute = BruteForce(changing.con)
        for metric in [*METRICS, "histograms"]:
            check_every_plan(changing, brute, force_plan, rng, metric)


def test_a_collection_that_grows_is_indexed_and_then_gets_new_pivots(empty, pruning, draw, tmp_path):
    chosen_from = []
    for seed, (count, plan) in enumerate([(100, "scan"), (160, "sql"), (800, "sql")]):
        draw(tmp_path, count, seed, side=10)
        empty.ingest(tmp_path)
        found = empty.search(len(empty))
        BruteForce(empty.con).check(found, len(empty))
        assert found.stats.plan == plan
        chosen_from += empty.con.execute("SELECT max(chosen_from) FROM cbir_pivots").fetchall()
    assert chosen_from == [(None,), (260,), (1060,)]


def test_a_collection_of_one_picture_many_times_is_ranked_by_id(empty, pruning, tmp_path):
    Image.new("RGB", (9, 9), "pink").save(tmp_path / "0.png")
    for number in range(1, 300):
        (tmp_path / f"{number}.png").write_bytes((tmp_path / "0.png").read_bytes() + bytes(number))
    empty.ingest(tmp_path)
    found = empty.search(3, 5)
    assert (found.ids, found.stats.plan) == ([1, 2, 4, 5, 6], "sql")


@pytest.fixture(scope="module")
def kather(tmp_path_factory):
    folder = data_set("kather-2016")
    with cbirdb.connect(tmp_path_factory.mktemp("kather") / "kather.duckdb") as con:
        images = cbirdb.Collection(con)
        images.ingest(folder / "images", metadata=folder / "metadata.csv", label="label", case="patient")
        yield images


@pytest.mark.slow
@pytest.mark.parametrize(
    "term", [*(f"color:{name}" for name in HISTOGRAM_DISTANCES), "gaussian:bhattacharyya"]
)
def test_no_neighbour_is_lost_on_real_tiles(kather, term):
    kather.define_metric("tried", [term])
    brute, plans = BruteForce(kather.con), set()
    for query in np.random.default_rng(0).choice(brute.ids, 200, replace=False).tolist():
        options = {"metric": "tried", "same_case": query % 2 == 0}
        found = kather.search(query, **options)
        brute.check(found, query, **options)
        plans.add(found.stats.plan)
    if term == "color:jensen_shannon":
        assert plans - {"scan"}
