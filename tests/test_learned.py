"""The semantic metric and the weighted histograms, on made-up vectors whose structure is known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from cbirdb.evaluation.comparison import answer
from cbirdb.learning import classifier, embedding
from cbirdb.learning.examples import Examples, Trained
from cbirdb.learning.learned import class_probabilities, fit_learned
from cbirdb.learning.weighted import fit_weighted
from cbirdb.metric import Metric, Term
from cbirdb.progress import silent


def examples_of(labels, cases=None, kind="vector", **features):
    labels = np.asarray(labels)
    if labels.ndim == 1:
        labels = np.eye(labels.max() + 1, dtype=bool)[labels]
    ids, classes = np.arange(len(labels)), tuple(f"c{place}" for place in range(labels.shape[1]))
    return Examples(
        ids,
        labels,
        classes,
        ids if cases is None else np.asarray(cases),
        dict.fromkeys(features, kind),
        lambda feature, wanted: np.asarray(features[feature], np.float32)[wanted],
    )


def clouds(counts, gap=4.0):
    """Classes apart in `signal`, under a louder and wider `noise`."""
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(len(counts)), counts)
    signal = rng.normal(size=(len(labels), 8)) + gap * np.eye(8)[labels]
    return examples_of(labels, signal=signal, noise=100 * rng.normal(size=(len(labels), 40)))


def split(examples):
    """Queries, then training."""
    return examples.take(examples.ids % 3 == 0), examples.take(examples.ids % 3 != 0)


def fit(examples):
    return fit_learned(examples, "m", silent)


def derived(trained, feature, examples):
    return trained.transforms[feature].apply(examples.vectors)


def test_unseen_queries_find_their_class_where_plain_distance_is_lost_in_noise():
    queries, training = split(clouds([90, 90, 90]))
    plain = Trained(Metric((Term("signal", "euclidean"), Term("noise", "euclidean"))))
    trained = fit(training)
    assert answer(plain, queries, training).class_mean() < 0.45
    assert answer(trained, queries, training).class_mean() > 0.95
    assert trained.transforms["m_scores"].inputs == ("signal",)


def test_a_feature_that_only_recognises_the_case_gets_no_share():
    rng, cases = np.random.default_rng(0), np.repeat(np.arange(30), 10)
    labels = cases % 2
    signal = rng.normal(size=(300, 4)) + 1.5 * labels[:, None]
    fingerprint = rng.normal(size=(30, 40))[cases] + 0.01 * rng.normal(size=(300, 40))
    features = {"signal": signal, "fingerprint": fingerprint}
    assert fit(examples_of(labels, cases, **features)).notes["shares"].get("fingerprint", 0) < 0.05
    assert fit(examples_of(labels, **features)).notes["shares"]["fingerprint"] > 0.5


def test_classes_that_no_line_separates_are_learned():
    points = np.random.default_rng(0).uniform(-1, 1, (450, 2))
    queries, training = split(examples_of((points.prod(axis=1) > 0).astype(int), points=points))
    assert answer(fit(training), queries, training).class_mean() > 0.85


def test_a_small_class_is_found_about_as_often_as_a_large_one():
    queries, training = split(clouds([900, 90], gap=1.8))
    right = class_probabilities(training, queries).argmax(axis=1) == queries.labels.argmax(axis=1)
    assert min(right[members].mean() for members in queries.labels.T) > 0.75


def test_with_several_labels_each_class_is_scored_by_itself():
    rng = np.random.default_rng(0)
    labels = rng.random((500, 3)) < 0.5
    labels = labels[labels.any(axis=1)]
    queries, training = split(examples_of(labels, signal=labels + 0.15 * rng.normal(size=labels.shape)))
    assert ((class_probabilities(training, queries) > 0.5) == queries.labels).mean() > 0.98


def test_with_one_label_each_the_probabilities_sum_to_one_and_an_absent_class_gets_none():
    examples = clouds([30, 30, 30])
    chances = class_probabilities(examples.take(~examples.labels[:, 1]), examples)
    np.testing.assert_allclose(chances.sum(axis=1), 1, atol=1e-5)
    assert chances[:, 1].max() < 1e-9


def test_the_look_learns_to_ignore_what_differs_between_views_of_a_case():
    rng, cases = np.random.default_rng(0), np.repeat(np.arange(300), 2)
    light = 3 * rng.normal(size=(600, 3)) @ rng.normal(size=(3, 12))
    views = rng.normal(size=(300, 12))[cases] + light
    examples = examples_of(cases % 2, cases, views=views)
    unseen, training = examples.take(cases < 100), examples.take(cases >= 100)

    def other_view_is_nearest(points):
        return (unseen.cases[cdist(points, points).argsort(axis=1)[:, 1]] == unseen.cases).mean()

    assert other_view_is_nearest(unseen.vectors("views")) < 0.1
    assert other_view_is_nearest(derived(fit(training), "m_look", unseen)) > 0.5


def test_the_scores_solve_the_weighted_ridge_problem():
    rng, labels = np.random.default_rng(0), np.arange(80) % 2
    one, two = rng.normal(size=(2, 80, 3)) + labels[:, None]
    examples = examples_of(labels, one=one, two=two)
    space = embedding.fit_embedding(examples)
    first, second = (np.exp(-cdist(points, points, "sqeuclidean")) for points in space.parts(examples))
    kernel = np.average([first, second], axis=0, weights=list(space.shares.values()))
    fitted = kernel @ np.linalg.solve(kernel + classifier.PENALTY * np.eye(80), examples.labels - 0.5)
    scores = classifier.fit_classifier(examples, space, 1.0).apply(examples.vectors)
    np.testing.assert_allclose(np.log(scores[:, 0] / scores[:, 1]), fitted[:, 0] - fitted[:, 1], atol=1e-3)


def test_a_large_collection_is_learned_from_all_its_images_through_few_landmarks(monkeypatch):
    queries, training = split(clouds([900, 900], gap=1.5))
    exact = class_probabilities(training, queries).argmax(axis=1)
    monkeypatch.setattr(classifier, "MOST_EXACT", 1000)
    monkeypatch.setattr(classifier, "LANDMARKS", 100)
    trained = fit(training)
    assert len(trained.transforms["m_scores"].arrays["weights"]) == 100
    assert (derived(trained, "m_scores", queries).argmax(axis=1) == exact).mean() > 0.92


def test_a_sample_in_memory_reads_each_feature_once_and_only_its_own_rows():
    examples, reads = clouds([30, 30]), []
    watched = replace(examples, read=lambda name, ids: reads.append(len(ids)) or examples.read(name, ids))
    sample = watched.take([50, 3, 20, 7]).in_memory()
    for rows in [0, 3], [2, 1, 2]:
        expected = examples.vectors("signal")[sample.ids[rows]]
        np.testing.assert_equal(sample.take(rows).in_memory().vectors("signal"), expected)
    assert reads == [4]


def test_the_many_small_cases_of_a_large_collection_are_dealt_evenly_and_whole(monkeypatch):
    monkeypatch.setattr("cbirdb.learning.examples._PLACED_CASES", 10)
    cases = np.repeat(np.arange(500), 2)
    examples = examples_of(np.random.default_rng(0).permutation([0] * 450 + [1] * 50)[cases], cases)
    folds = np.array(list(examples.folds(5)))
    assert (folds.sum(axis=0) == 1).all() and (folds[:, ::2] == folds[:, 1::2]).all()
    assert (folds.astype(int) @ examples.labels).tolist() == [[180, 20]] * 5


def test_training_twice_gives_the_same_numbers():
    first, second = (fit(clouds([30, 30])).transforms for _ in range(2))
    for feature, transform in first.items():
        np.testing.assert_equal(dict(transform.arrays), dict(second[feature].arrays))


def test_an_image_gets_the_same_vectors_alone_as_in_a_batch():
    examples = clouds([30, 30], gap=1)
    trained = fit(examples)
    for feature in trained.transforms:
        alone = derived(trained, feature, examples.take([7]))
        np.testing.assert_allclose(alone[0], derived(trained, feature, examples)[7], rtol=1e-6)


@pytest.mark.parametrize(
    "examples",
    [
        clouds([1]),
        clouds([1, 1]),
        clouds([20]),
        clouds([20, 1]),
        replace(clouds([10, 10]), cases=np.zeros(20, int)),
        examples_of([0, 1, 0, 1], same=np.ones((4, 5))),
        examples_of([0, 1, 0, 1], zero=np.zeros((4, 5)), single=[[0], [1], [0], [1e30]]),
        examples_of([[True, True], [True, False]], signal=[[1, 2], [3, -1]]),
    ],
    ids=["one image", "two", "one class", "a class of one", "one case", "constant", "extreme", "two labels"],
)
def test_a_degenerate_collection_still_gives_finite_vectors_even_for_a_wild_query(examples):
    trained = fit(examples)
    wild = replace(examples, read=lambda feature, ids: 5 - 1e6 * examples.read(feature, ids))
    for asking in (examples, wild):
        assert np.isfinite(derived(trained, "m_look", asking)).all()
        assert (np.linalg.norm(derived(trained, "m_scores", asking), axis=1) > 0).all()


def test_weighted_gives_the_weight_to_the_histogram_that_tells_the_classes_apart():
    rng, labels = np.random.default_rng(0), np.arange(120) % 2
    telling = np.array([rng.dirichlet(4 + 6 * np.eye(6)[label]) for label in labels])
    examples = examples_of(labels, kind="histogram", telling=telling, idle=rng.dirichlet([4] * 6, 120))
    shares = fit_weighted(examples, "w", silent).notes["shares"]
    assert sum(share for term, share in shares.items() if term.startswith("telling")) > 0.75
