"""`train`: the comparison, the default, second targets, and advice."""

import shutil

import numpy as np
import pytest
from drawn_lesions import draw_lesions, ingest_lesions
from reference_search import BruteForce
from test_learned import clouds

import cbirdb
from cbirdb import CbirError
from cbirdb.evaluation import comparison
from cbirdb.learning.calibration import NEIGHBOURS, Calibration
from cbirdb.learning.examples import Examples, Trained
from cbirdb.learning.recipes import Recipe
from cbirdb.metric import Metric, Term
from cbirdb.progress import silent
from cbirdb.store import derived


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    table = draw_lesions(folder, 160).to_pandas()
    table["shade"] = table["dx"].map({"a": "dark", "b": "dark", "c": "light", "d": "light"})
    with cbirdb.connect(folder / "skin.duckdb") as con:
        images = cbirdb.Collection(con)
        ingest_lesions(images, folder, table)
        return folder, images.train()


@pytest.fixture
def skin(trained, tmp_path):
    with cbirdb.connect(shutil.copy(trained[0] / "skin.duckdb", tmp_path)) as con:
        yield cbirdb.Collection(con)


def test_the_best_on_unseen_cases_becomes_the_default(trained, skin):
    report = trained[1]
    table = report.to_arrow().to_pydict()
    assert set(table["metric"]) == {"learned", "weighted", "selected", "hierarchy", "histograms"}
    assert table["class_mean_precision"][0] == max(table["class_mean_precision"]) > 0.4
    stats = skin.search(1).stats
    assert (stats.metric, stats.training) == (table["metric"][0], report.training_id)


@pytest.mark.parametrize("metric", ["learned", "weighted", "selected"])
def test_a_trained_metric_is_searched_exactly(skin, metric):
    brute = BruteForce(skin.con)
    for query in (1, 50, 160):
        brute.check(skin.search(query, metric=metric), query, metric=metric)


def test_no_candidate_is_trained_on_the_cases_that_it_is_scored_on(skin, monkeypatch):
    shared, answer = [], comparison.answer

    def watched(trained, queries, gallery):
        shared.append(np.intersect1d(queries.cases, gallery.cases).size)
        return answer(trained, queries, gallery)

    monkeypatch.setattr(comparison, "answer", watched)
    skin.train(where="age < 20")
    assert shared == [0] * 20
    sql = "SELECT max(age) FROM cbir_trained_on JOIN cbir_metadata USING (cbir_id)"
    assert skin.con.execute(sql).fetchall() == [(19,)]


def test_a_candidate_far_behind_stops_once_it_has_enough_queries_of_every_class(monkeypatch):
    monkeypatch.setattr(comparison, "ENOUGH_QUERIES", 50)
    candidates = {name: comparison.fixed(Metric((Term(name, "euclidean"),))) for name in ("noise", "signal")}

    def queries(examples):
        winner, standings = comparison.compare(candidates, examples, silent)
        return winner, {name: standing.queries for name, standing in standings.items()}

    examples = clouds([80, 80])
    assert queries(examples) == ("signal", {"noise": 80, "signal": 160})
    monkeypatch.setattr(
        Examples, "folds", lambda self, count: (self.ids // 60 == fold for fold in range(count))
    )
    assert queries(clouds([90, 90, 60]))[1] == {"noise": 240, "signal": 240}


def test_a_failure_leaves_the_old_metrics(skin, monkeypatch):
    before, found = skin.metrics(), skin.search(1).distances
    monkeypatch.setattr(derived, "derive", lambda db: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        skin.train(where="age < 20")
    assert (skin.metrics(), skin.search(1).distances) == (before, found)


def test_a_second_target_stands_beside_the_first(skin):
    default = skin.search(1).stats
    report = skin.train(label="shade", name="by_shade", where="age < 40")
    assert report.classes == ("dark", "light")
    assert (
        skin.search(1).stats.training == default.training != skin.search(1, metric="by_shade").stats.training
    )
    assert {found.label for found in skin.search(1, metric="by_shade").by_diagnosis()} == {"dark", "light"}


def test_a_metric_built_on_what_a_training_learned_is_not_scored_as_unseen(skin, monkeypatch):
    monkeypatch.setattr(Recipe, "fit", lambda *_: Trained(Metric((Term("color", "cosine"),))))
    skin.define_metric("mine", ["learned_scores:cosine"])
    with pytest.raises(CbirError, match=r"'mine' uses learned_scores"):
        skin.evaluate(["mine"])
    found = skin.evaluate(queries="age < 5", among="age BETWEEN 5 AND 15")
    assert "learned" in found.outcomes and "mine" not in found.outcomes
    assert "'mine' uses learned_scores" in str(found)


def test_the_sheets_of_a_second_target_show_and_tick_its_own_labels(skin, monkeypatch):
    monkeypatch.setattr("cbirdb.training.train.compare", lambda *_: ("histograms", {}))
    monkeypatch.setattr(comparison, "compare", lambda *_, **__: ("histograms", {}))
    skin.train(label="shade", name="by_shade")
    outcome = skin.evaluate(["by_shade"], folds=2).outcomes["by_shade"]
    assert len(outcome.best) == 2
    for heading, query, cards in [*outcome.best, *outcome.worst]:
        assert {query.note, *(card.note for card in cards)} <= {"dark", "light"}
        assert heading.endswith(f"{sum(card.figure == '✓' for card in cards) / 10:.1f}")


def test_a_name_may_not_take_over_the_values_of_another_trained_metric(skin, monkeypatch):
    monkeypatch.setattr("cbirdb.training.train.compare", lambda *_: ("selected", {}))
    with pytest.raises(CbirError, match="'hierarchy_0_values' of the metric hierarchy"):
        skin.train(name="hierarchy_0", where="age < 40")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "shade"}, "needs --name"),
        ({"label": "hue", "name": "x"}, "no column 'hue'"),
        ({"name": "learned"}, "another name"),
        ({"nodes": "deep"}, "nodes cannot be"),
        ({"where": "age > 500"}, "none of the chosen"),
    ],
)
def test_bad_options_are_named(skin, options, message):
    with pytest.raises(CbirError, match=message):
        skin.train(**options)


def test_advice_comes_only_when_enough_has_changed(skin):
    def relabel(count, label):
        rows = skin.con.sql(f"SELECT image, '{label}' AS dx FROM cbir_metadata WHERE dx = 'a' LIMIT {count}")
        skin.add_metadata(rows.to_arrow_table(), key="image")

    relabel(2, "b")
    assert skin.advice() == []
    relabel(14, "c")
    assert ["16 images" in sentence for sentence in skin.advice()] == [True]
    relabel(1, "e")
    assert "new classes (e)" in skin.advice()[0]


def test_diagnoses_sum_to_one_and_show_each_class_s_nearest(skin):
    brute, found = BruteForce(skin.con), skin.search(3, metric="learned", where="age > 10")
    differential = found.by_diagnosis(4)
    shares = [diagnosis.share for diagnosis in differential]
    assert sum(shares) == pytest.approx(1) and shares == sorted(shares, reverse=True)
    assert shares == [diagnosis.share for diagnosis in skin.search(3, metric="learned").by_diagnosis()]
    for label, _, cases in differential:
        among = skin.con.execute("SELECT list(cbir_id) FROM cbir_metadata WHERE dx = ? AND age > 10", [label])
        assert cases.ids == brute.search(3, 4, metric="learned", among=among.fetchone()[0])
    sql = "SELECT DISTINCT label, share FROM cbir_diagnoses(3, metric := 'learned') ORDER BY share DESC"
    assert skin.con.execute(sql).fetchall() == [diagnosis[:2] for diagnosis in differential]
    assert found.seen_in_training() and not skin.search(11).seen_in_training()


def test_shares_need_a_training(lesions):
    with pytest.raises(CbirError, match="cbirdb train"):
        lesions.search(1).by_diagnosis()


@pytest.mark.parametrize("several", [False, True])
def test_unanimous_neighbours_that_are_right_seven_times_in_ten_get_seven_tenths(several):
    rng, count = np.random.default_rng(0), 3000
    said = rng.integers(3, size=count)
    truth = np.where(rng.random(count) < 0.7, said, (said + rng.integers(1, 3, count)) % 3)
    labels = np.eye(3, dtype=bool)[truth]
    labels[0] |= several
    nearest = (
        np.where(np.eye(3, dtype=bool)[said], 0.1, 1.0)[..., None]
        + np.sort(rng.random((count, 3, NEIGHBOURS))) / 10
    )
    scores = np.full(labels.shape, 0.5)
    shares = Calibration.fit(nearest, scores, labels, np.arange(count), ("a", "b", "c")).shares(
        nearest, scores
    )
    assert shares[np.arange(count), said].mean() == pytest.approx(0.7, abs=0.02)
    assert shares.max() < 0.8
