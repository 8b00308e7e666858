"""Evaluating a collection, from Python and from the command line."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from conftest import METRICS
from test_cli_support import IMAGES, build_clinic, rows, run
from test_evaluation_scores import ranked

import cbirdb
from cbirdb.errors import CbirError
from cbirdb.evaluation import splits
from cbirdb.learning.examples import Trained
from cbirdb.learning.recipes import Recipe
from cbirdb.metadata.examples import load_examples
from cbirdb.store.database import Database
from cbirdb.store.metrics import Metrics
from cbirdb.training import evaluate


def headline(table, **wanted):
    wanted = {"figure": "precision_at_10", "average": "class mean", "subset": "all"} | wanted
    [row] = [row for row in table.to_pylist() if all(row.get(key, x) == x for key, x in wanted.items())]
    return row


@pytest.fixture
def small(empty, draw, tmp_path):
    """Ingests 36 images with these labels."""

    def build(labels, case="patient"):
        table = draw(tmp_path / "images", 36).drop_columns("dx").append_column("dx", pa.array(labels))
        empty.ingest(tmp_path / "images", metadata=table, key="image", label="dx", case=case)
        return empty

    return build


@pytest.fixture(scope="module")
def shuffled(draw, tmp_path_factory):
    """Trained on labels that have nothing to do with the pictures."""
    folder = tmp_path_factory.mktemp("shuffled")
    table = draw(folder, 6 * 60, side=32).take(np.arange(0, 6 * 60, 6))
    labels = pa.array(np.random.default_rng(0).permutation(list("abcd") * 15))
    paths = [folder / name for name in table["image"].to_pylist()]
    with cbirdb.connect() as con:
        images = cbirdb.Collection(con)
        table = table.drop_columns("dx").append_column("dx", labels)
        images.ingest(paths, preset="skin", metadata=table, key="image", label="dx", case="patient")
        images.train(groups="a,b;c,d")
        yield images


@pytest.mark.parametrize("name", ["histograms", *METRICS])
def test_the_ranking_is_that_of_a_search(lesions, name):
    db = Database(lesions.con)
    gallery = load_examples(db)
    queries = gallery.take(np.arange(47, 900, 200))
    found = ranked(Metrics(db)[name], queries, gallery, depth=200)
    for query, ranking in zip(queries.ids, found, strict=True):
        assert gallery.ids[ranking].tolist() == lesions.search(int(query), 200, metric=name).ids


@pytest.mark.slow
@pytest.mark.parametrize("name", ["selected", "hierarchy"])
def test_the_paper_s_protocol_scores_what_the_trained_metric_finds(shuffled, name):
    found = shuffled.evaluate([name], protocol="paper")
    searched = [shuffled.search(int(query), metric=name).ids for query in found.ids]
    assert found.outcomes[name].answers.found.tolist() == searched


@pytest.mark.slow
def test_shuffled_labels_score_chance_unless_the_protocol_is_the_paper_s(shuffled):
    unseen = shuffled.evaluate(["selected", "hierarchy"], folds=3).to_arrow()
    for name in "selected", "hierarchy":
        row = headline(unseen, metric=name)
        assert row["value"] == pytest.approx(row["chance"], abs=0.04)
    paper = shuffled.evaluate(["selected"], protocol="paper")
    row = headline(paper.to_arrow())
    assert row["low"] > row["chance"] + 0.04
    assert row["protocol"] == "paper" and "paper's protocol" in str(paper)


@pytest.mark.slow
@pytest.mark.parametrize(("queries", "among", "fits"), [(None, None, 3), ("age < 30", "age >= 30", 1)])
def test_training_never_sees_a_queried_case(shuffled, monkeypatch, queries, among, fits):
    taught, overlaps, answer = [], [], evaluate.answer

    def fit(_recipe, examples, *_):
        taught.append(set(examples.cases))
        return Trained(Metrics(Database(shuffled.con))["histograms"])

    def watched(trained, asking, gallery, *rest):
        overlaps.append(set(asking.cases) & (taught[-1] | set(gallery.cases)))
        return answer(trained, asking, gallery, *rest)

    monkeypatch.setattr(Recipe, "fit", fit)
    monkeypatch.setattr(evaluate, "answer", watched)
    shuffled.evaluate(["selected"], folds=3, queries=queries, among=among)
    assert len(taught) == fits and overlaps == [set()] * fits


@pytest.mark.slow
def test_a_metric_is_trained_again_on_its_own_column_and_condition(shuffled, monkeypatch):
    stored, fit, taught = Metrics(Database(shuffled.con)), Recipe.fit, []
    stored.trainings["hierarchy"] = replace(
        stored.trainings["hierarchy"], recipe=Recipe("hierarchy"), label="age", condition="age < 20"
    )

    def watched(recipe, examples, *rest):
        if recipe.method == "hierarchy":
            taught.append({examples.classes[column] for column in np.nonzero(examples.labels)[1]})
        return fit(recipe, examples, *rest)

    monkeypatch.setattr(evaluate, "Metrics", lambda _db: stored)
    monkeypatch.setattr(Recipe, "fit", watched)
    found = shuffled.evaluate(["hierarchy", "weighted"], folds=2)
    assert set.union(*taught) == {"0", "6", "12", "18"}
    assert found.classes == tuple("abcd") and "age, and is judged by the collection's labels" in str(found)
    alone = shuffled.evaluate(["hierarchy"], folds=2)
    assert "12" in alone.classes and "age, and is judged by it" in str(alone)


def test_automatic_masks_replace_the_queries_and_learn_from_other_cases(lesions, monkeypatch):
    overlaps = []

    def all_alike(_db, queries, training):
        overlaps.append(set(queries.cases) & set(training.cases))
        return replace(
            queries, read=lambda feature, ids: queries.read(feature, queries.ids[:1].repeat(len(ids)))
        )

    monkeypatch.setattr(evaluate, "without_masks", all_alike)
    found = lesions.evaluate(["gaussians"], folds=3, auto_masks=True)
    assert overlaps == [set()] * 3
    assert len(np.unique(found.outcomes["gaussians"].answers.found, axis=0)) == 3


def test_an_outside_set_scores_what_searches_among_the_others_find(lesions):
    queries, among = "patient LIKE 'p0-1_'", "patient NOT LIKE 'p0-1%'"
    found = lesions.evaluate(["gaussians"], queries=queries, among=among, by="dx")
    precisions = {}
    for image, dx in lesions.con.sql(f"SELECT cbir_id, dx FROM cbir_metadata WHERE {queries}").fetchall():
        labels = lesions.search(image, metric="gaussians", where=among).labels()
        precisions.setdefault(dx, []).append(labels.count([dx]) / 10)
    means = {dx: np.mean(values) for dx, values in precisions.items()}
    table = found.to_arrow()
    assert headline(table)["value"] == pytest.approx(np.mean(list(means.values())))
    per_image = np.concatenate(list(precisions.values())).mean()
    assert headline(table, average="per image")["value"] == pytest.approx(per_image)
    for dx, mean in means.items():
        assert headline(found.per_class(), **{"class": dx})["value"] == pytest.approx(mean)
        assert headline(table, subset=f"dx = {dx}")["value"] == pytest.approx(mean)


def test_a_large_collection_is_sampled_and_says_so(lesions, monkeypatch):
    monkeypatch.setattr(splits, "MOST_IMAGES", 100)
    found = lesions.evaluate(["gaussians"])
    assert headline(found.to_arrow())["queries"] == 100
    assert "random sample: 100 of 900" in str(found)


def test_one_class_gets_a_result_that_says_why_it_is_perfect(small):
    found = small(["a"] * 36).evaluate()
    assert headline(found.to_arrow())["value"] == headline(found.to_arrow())["chance"] == pytest.approx(1)
    assert "one class" in str(found)


def test_a_class_of_one_image_scores_nothing_and_is_named(small):
    found = small(["rare"] + ["a", "b"] * 17 + ["a"]).evaluate()
    row = headline(found.per_class(), **{"class": "rare"})
    assert (row["value"], row["chance"], row["low"]) == (0, 0, None)
    assert "has their label: 1 (rare)" in str(found)


def test_a_missing_case_column_is_pointed_out(small):
    assert "inflate" in str(small(["a", "b"] * 18, case=None).evaluate())


def test_no_labels_are_refused(empty):
    with pytest.raises(CbirError, match="no image has a label"):
        empty.evaluate()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": ["nope"]}, "no metric 'nope'"),
        ({"by": "nope"}, "no column 'nope'"),
        ({"by": "age"}, "90 values, too many"),
        ({"queries": "age < 0"}, "no labelled image meets"),
        ({"among": "nope = 1"}, "does not work"),
        ({"queries": "patient = 'p0-1'", "among": "patient = 'p0-1'"}, "all of one case"),
        ({"folds": 1}, "2 or more"),
        ({"protocol": "best"}, "no protocol 'best'"),
    ],
)
def test_a_request_that_cannot_be_met_names_the_cause(lesions, options, message):
    with pytest.raises(CbirError, match=message):
        lesions.evaluate(**options)


def test_the_command_prints_figures_and_writes_a_report(tmp_path):
    clinic = build_clinic(tmp_path)
    row = headline(pa.Table.from_pylist(rows("evaluate", clinic, "--folds", 4)), figure="precision_at_5")
    assert (row["queries"], row["value"], row["chance"]) == (IMAGES, pytest.approx(1), pytest.approx(0.5))
    outcome = run("evaluate", clinic, "--per-class", "--report", tmp_path / "report.html")
    assert outcome.status == 0 and "mel" in outcome.out and "Unseen cases" in outcome.err
    assert "<table>" in (tmp_path / "report.html").read_text(encoding="utf-8")
    for path in clinic, tmp_path / "nowhere" / "report.html":
        assert "--report cannot write" in run("evaluate", clinic, "--report", path).err
