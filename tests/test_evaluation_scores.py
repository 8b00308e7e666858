"""Rankings, figures, intervals and splits, against references that share no code with them."""

from itertools import permutations

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import average_precision_score

from cbirdb.distances import DISTANCES, crossed
from cbirdb.evaluation import splits
from cbirdb.evaluation.comparison import answer
from cbirdb.evaluation.findings import confusion
from cbirdb.evaluation.intervals import estimate
from cbirdb.evaluation.ranking import NOTHING, Ranker
from cbirdb.evaluation.scores import RECALL_PERCENTS, class_mean, find_hits, score
from cbirdb.learning.examples import Examples, Trained
from cbirdb.learning.pairs import ROUNDING, all_pairs
from cbirdb.metric import Branch, Metric, Term


def by(feature, *branches):
    return Metric((Term(feature, "euclidean"),), branches)


def examples_of(labels, cases, ids=None, **vectors):
    ids = np.arange(len(labels)) if ids is None else np.array(ids)
    rows = {name: np.array(values, np.float32).reshape(len(ids), -1) for name, values in vectors.items()}
    classes = tuple("abcdefg"[: labels.shape[1]])

    def read(feature, wanted):
        return rows[feature][[ids.tolist().index(image) for image in wanted]]

    return Examples(ids, labels, classes, np.array(cases), dict.fromkeys(rows, "vector"), read)


def ranked(metric, queries, gallery, depth=None):
    ranker = Ranker(Trained(metric), queries, gallery)
    blocks = ranker.each_block(
        lambda ranking: ranker.reranked(ranking, depth)[0], exact=depth or len(gallery)
    )
    return np.concatenate(list(blocks))


@pytest.fixture(scope="module")
def cloud():
    """Unequal classes, some images with two labels, three views of each case, and ids in no order."""
    rng = np.random.default_rng(0)
    main = rng.choice(3, 240, p=[0.6, 0.3, 0.1])
    labels = np.eye(3, dtype=bool)[main] | (rng.random((240, 3)) < 0.1)
    v, w = rng.normal(main[:, None], 1, (2, 240, 4))
    return examples_of(labels, np.arange(240) // 3, rng.permutation(240), v=v, w=w)


def test_figures_equal_scikit_learn_s_and_plain_counts(cloud):
    found = ranked(by("v"), cloud, cloud)
    figures = score(find_hits(cloud.labels, cloud.labels, found), found).figures
    distances, expected = cdist(cloud.vectors("v"), cloud.vectors("v")), []
    for query in range(len(cloud)):
        others = cloud.cases != cloud.cases[query]
        hit, distance = (cloud.labels[others] & cloud.labels[query]).any(axis=1), distances[query, others]
        in_order = hit[np.argsort(distance)]
        precisions = [in_order[:k].mean() for k in (1, 5, 10)]
        expected.append(
            [*precisions, in_order[:10].sum() / hit.sum(), average_precision_score(hit, -distance)]
        )
    assert figures == pytest.approx(np.array(expected))
    per_class = [np.array(expected)[members, 2].mean() for members in cloud.labels.T]
    assert answer(Trained(by("v")), cloud, cloud).class_mean() == pytest.approx(np.mean(per_class))


def test_chance_is_the_mean_over_every_order():
    hits = np.array(list(permutations([True, True, False, False, False, False])))
    scores = score(hits, np.zeros(hits.shape, int))
    assert scores.chance[0] == pytest.approx(scores.figures.mean(axis=0))


def test_precision_against_recall_is_read_at_the_hit_that_reaches_it():
    hits = np.array([[1, 0, 1, 0, 0, 1, 0, 1]], bool)
    curve = dict(zip(RECALL_PERCENTS, score(hits, np.zeros((1, 8), int)).by_recall[0], strict=True))
    assert [curve[percent] for percent in (1, 25, 30, 50, 75, 100)] == [1, 1, 2 / 3, 2 / 3, 3 / 6, 4 / 8]


def test_ties_go_to_the_lower_id_and_the_own_case_is_left_out():
    images = examples_of(np.ones((5, 1), bool), [0, 0, 1, 2, 3], ids=[1, 2, 9, 4, 7], v=[0, 0, 1, -1, 1])
    assert ranked(by("v"), images, images)[0].tolist() == [3, 4, 2, NOTHING, NOTHING]
    assert ranked(by("v"), images, images, depth=2)[0].tolist() == [3, 4]


def test_near_ties_that_float32_cannot_order_are_settled():
    rng = np.random.default_rng(0)
    points = (np.eye(8)[0] + rng.normal(0, 1e-7, (200, 8))).astype(np.float32)
    points[0] = -1
    images = examples_of(np.ones((200, 1), bool), np.arange(200), v=points)
    [distances] = cdist(points[:1], points[1:])
    assert len(np.unique(distances.astype(np.float32))) < 10
    assert (ranked(by("v"), images.take([0]), images, depth=10) == np.argsort(distances)[:10] + 1).all()


@pytest.mark.parametrize("distance", DISTANCES, ids=lambda distance: f"{distance.name}-{distance.kinds[0]}")
def test_all_pairs_stay_within_the_rounding_that_the_ranking_allows_for(distance):
    rng = np.random.default_rng(0)
    if distance.kinds == ("gaussian",):
        rows = np.hstack([rng.normal(size=(150, 3)), rng.uniform(1, 2, (150, 1)) * np.eye(3).ravel()])
    else:  # from even to sparse, and some with all in one bin
        rows = rng.random((150, 300)) ** np.geomspace(0.1, 3000, 150)[:, None]
        rows /= rows.sum(axis=1, keepdims=True)
        rows += 1e4 * (distance.name == "euclidean")
    rows = rows.astype(np.float32).astype(np.float64)
    exact = crossed(distance.code, rows[::7].copy(), rows)
    error = np.abs(all_pairs(distance.code, rows[::7], rows) - exact)
    assert (error < ROUNDING * (1 + exact.max(axis=1, keepdims=True)) / 2).all()


def test_a_hierarchy_reranks_its_shortlist_by_the_group_that_wins(cloud):
    tree = by("v", Branch(("a",), by("w")), Branch(("b", "c"), by("v")))
    found = ranked(tree, cloud, cloud)
    v, w = (cdist(cloud.vectors(name), cloud.vectors(name)) for name in "vw")
    winners = set()
    for query in range(len(cloud)):
        order = [row for row in np.argsort(v[query]) if cloud.cases[row] != cloud.cases[query]]
        shortlist, rest = order[:24], order[24:]
        lead = cloud.labels[shortlist, 0].sum() - cloud.labels[shortlist, 1:].any(axis=1).sum()
        if lead:
            winners.add(lead > 0)
            shortlist.sort(key=(w if lead > 0 else v)[query].__getitem__)
            assert found[query, :237].tolist() == shortlist + rest
    assert winners == {True, False}
    assert (ranked(tree, cloud, cloud, depth=10) == found[:, :10]).all()


def test_each_length_of_shortlist_in_a_sweep_holds_its_own_vote(cloud):
    ranker = Ranker(Trained(by("v", Branch(("a",), by("w")), Branch(("b", "c"), by("v")))), cloud, cloud)
    swept = ranker.each_block(lambda ranking: ranker.reranked(ranking, 10, [1, 24, 100]), exact=100)
    one, usual, long = map(np.concatenate, zip(*swept, strict=True))
    assert (one == ranked(by("v"), cloud, cloud, depth=10)).all()
    alone = ranker.each_block(lambda ranking: ranker.reranked(ranking, 10)[0], exact=10)
    assert (usual == np.concatenate(list(alone))).all() and (usual != long).any()


def test_the_class_mean_counts_each_class_with_queries_alike():
    labels = np.array([[1, 0, 0], [1, 0, 0], [1, 1, 0]], bool)
    assert class_mean(np.array([0.0, 0.3, 0.9]), labels) == pytest.approx((0.4 + 0.9) / 2)


def test_the_confusion_matrix_holds_the_share_of_results_of_each_class():
    ids, labels = np.array([7, 3, 5]), np.array([[1, 0], [0, 1], [0, 1]], bool)
    found = np.array([[3, 5], [7, 5], [7, NOTHING]])
    assert confusion(labels, found, ids, labels).tolist() == [[0, 1], [0.75, 0.25]]


def test_the_interval_matches_theory_and_more_views_of_a_case_do_not_narrow_it():
    values = np.random.default_rng(1).random((400, 1))
    for views in 1, 5:
        cases = np.repeat(np.arange(400), views)
        value, low, high = estimate(values[cases], np.ones((len(cases), 1), bool), cases)
        assert value == pytest.approx(values.mean())
        assert high - low == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.1)


def test_a_draw_that_misses_a_small_class_does_not_raise_the_interval():
    labels = np.eye(2, dtype=bool)[[0] * 50 + [1]]
    _, low, high = estimate(labels[:, :1] * 1.0, labels, np.arange(51))
    assert low == high == 0.5


@pytest.mark.parametrize("seed", range(5))
def test_a_case_is_never_on_both_sides(cloud, seed):
    asking, among = np.random.default_rng(seed).random((2, len(cloud))) < 0.6
    made = splits.make_splits(cloud, asking, among, "unseen", 4)
    assert len(made) == 4 and (sum(split.queries for split in made) == asking).all()
    for queries, gallery, training in made:
        assert not set(cloud.cases[queries]) & set(cloud.cases[gallery | training])
        assert not ((gallery | training) & ~among).any()


def test_a_sample_keeps_the_mix_of_classes():
    rows = np.arange(1_000_000) % 2 == 0
    kept = splits.sampled(rows)
    assert kept.sum() == splits.MOST_IMAGES and rows[kept].all()
    assert kept[:100_000].sum() / kept.sum() == pytest.approx(0.1, abs=0.01)
