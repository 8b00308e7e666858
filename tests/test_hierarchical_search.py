"""Search under a hierarchy, against a plain reading of the published steps."""

import json
import math
import shutil
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from drawn_lesions import draw_lesions, ingest_lesions
from reference_search import BruteForce

import cbirdb
from cbirdb import CbirError

TREES = {"two levels": "a,b;c,d", "three levels": [[["a"], ["b", "c"]], ["d"]]}


@pytest.fixture(scope="module")
def untrained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hierarchy")
    with cbirdb.connect(folder / "skin.duckdb") as con:
        ingest_lesions(cbirdb.Collection(con), folder, draw_lesions(folder, 300))
    return folder / "skin.duckdb"


@pytest.fixture(scope="module", params=TREES)
def trained(request, untrained):
    """Without the comparison, which would fit every metric four times more and change none."""
    path = Path(shutil.copy(untrained, untrained.with_stem(request.param)))
    with (
        cbirdb.connect(path) as con,
        mock.patch("cbirdb.training.train.compare", return_value=("hierarchy", {})),
    ):
        cbirdb.Collection(con).train(groups=TREES[request.param])
    return path


@pytest.fixture
def skin(trained, tmp_path):
    with cbirdb.connect(shutil.copy(trained, tmp_path)) as con:
        yield cbirdb.Collection(con)


def by_the_paper(brute, query, k, shortlist=None, radius=None, per_case=None, weights=None, **options):
    con = brute.con
    node = json.loads(
        con.execute("SELECT definition FROM cbir_metrics WHERE name = 'hierarchy'").fetchone()[0]
    )
    labels = dict(con.execute("FROM cbir_labels").fetchall())
    measured = brute.measure(query, "hierarchy", weights, **options)
    ranked = brute.rank(measured, len(measured), radius)
    size, groups = min(shortlist or math.ceil(len(measured) / 10), len(ranked)), []
    while node["branches"]:
        voters = [image for image in ranked[:size] if brute.cases[image] != brute.cases[query]]
        ballots = [
            [labels.get(image) in branch["classes"] for image in voters] for branch in node["branches"]
        ]
        standing = [
            (sum(cast) * branch["vote"], -cast.index(True), place)
            for place, (cast, branch) in enumerate(zip(ballots, node["branches"], strict=True))
            if any(cast)
        ]
        if not standing:
            break
        branch = node["branches"][max(standing)[2]]
        groups.append(",".join(branch["classes"]))
        node = branch["metric"]
        brute.terms["node"] = node["terms"]
        ranked[:size] = brute.rank(brute.measure(query, "node", among=ranked[:size], same_case=True), size)
        size = math.ceil(size / 2)
    taken, kept = Counter(), []
    for image in ranked:
        taken[brute.cases[image]] += 1
        kept += [image] * (taken[brute.cases[image]] <= (per_case or np.inf))
    return kept[:k], groups


def test_search_equals_the_published_steps(skin, pruning):
    brute, rng, reranked = BruteForce(skin.con), np.random.default_rng(0), 0
    terms = len(brute.terms["hierarchy"])
    for query in rng.choice(brute.ids, 60, replace=False).tolist():
        choices = {
            "shortlist": int(rng.integers(1, 80)),
            "per_case": 1,
            "same_case": True,
            "among": rng.choice(brute.ids, rng.integers(1, 250), replace=False).tolist(),
            "weights": rng.uniform(0.1, 2, terms).tolist(),
            "radius": float(
                np.quantile(list(brute.measure(query, "hierarchy").values()), rng.uniform(0, 0.3))
            ),
        }
        options = {name: value for name, value in choices.items() if rng.random() < 0.3}
        k = int(rng.choice([1, 10, 45, 400]))
        found = skin.search(query, k, metric="hierarchy", **options)
        assert (found.ids, [vote.group for vote in found.stats.votes]) == by_the_paper(
            brute, query, k, **options
        )
        assert found.stats.plan == "sql"
        reranked += not options and found.ids != brute.search(query, k, metric="hierarchy")
    assert reranked


def test_sql_shows_the_group_and_its_share(skin):
    found = skin.search(7, metric="hierarchy")
    sql = "SELECT * EXCLUDE (rank, distance, path, why) FROM cbir_explain(7, metric := 'hierarchy')"
    expected = [(image, "hierarchy", found.stats.training, *found.stats.votes[-1]) for image in found.ids]
    assert skin.con.execute(sql).fetchall() == expected
    assert 0.5 <= found.stats.votes[-1].share <= 1


def test_unlabelled_images_are_found_but_do_not_vote(skin):
    found = skin.search(1, 5, metric="hierarchy", where="dx IS NULL")
    assert len(found) == 5 and found.labels() == [[]] * 5 and found.stats.votes == ()


def test_an_image_ingested_after_training_is_found_at_once(skin, tmp_path):
    draw_lesions(tmp_path, 1, seed=5)
    skin.ingest(tmp_path / "images", masks=tmp_path / "masks")
    query, mask = tmp_path / "images" / "s5-000.png", tmp_path / "masks" / "s5-000_segmentation.png"
    for metric in ("selected", "hierarchy"):
        found = skin.search(query, 1, metric=metric, mask=mask)
        assert (found.ids, found.distances) == ([301], [pytest.approx(0, abs=1e-6)])


@pytest.mark.parametrize(
    ("labels", "groups", "message"),
    [(None, None, "no image has a label"), ("abababab", "a;z", "'z'")],
)
def test_training_names_what_is_wrong(empty, tmp_path, labels, groups, message):
    table = draw_lesions(tmp_path, 8).to_pandas().assign(dx=list(labels) if labels else None)
    ingest_lesions(empty, tmp_path, table)
    with pytest.raises(CbirError, match=message):
        empty.train(groups=groups)
    assert empty.metrics()["name"].to_pylist() == ["histograms"]


@pytest.mark.parametrize("labels", ["aaaaaaaa", "aaaaaaab"])
def test_one_class_or_a_class_of_one_image_still_gives_a_metric(empty, tmp_path, labels):
    ingest_lesions(empty, tmp_path, draw_lesions(tmp_path, 8).to_pandas().assign(dx=list(labels)))
    empty.train()
    assert sorted(empty.search(1, metric="hierarchy").ids) == [3, 4, 5, 6, 7, 8]
