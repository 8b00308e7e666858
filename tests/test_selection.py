"""Selection against a brute force, and what the flat and the hierarchical fitter make of it."""

import json
from dataclasses import replace

import numpy as np
import pytest
import reference_selection

from cbirdb.errors import CbirError
from cbirdb.features import texture_names
from cbirdb.learning.candidates import CLIP
from cbirdb.learning.examples import Examples, Trained
from cbirdb.learning.recipes import Recipe
from cbirdb.learning.selection import Task, best_color_weight, forward_selection
from cbirdb.learning.tree import fit_hierarchy
from cbirdb.metric import Metric, Term

TELLING = {"ab": 100, "a": 2000, "c": 3000}  # the one texture value that marks these classes


def examples(sizes=(20, 20, 20, 20), feature="texture"):
    """Colour tells a and b from c and d only roughly. All texture but TELLING is constant."""
    rng, classes = np.random.default_rng(0), tuple("abcd")[: len(sizes)]
    of = np.repeat(classes, sizes)
    means = rng.normal(size=(len(of), 3)) + np.isin(of, ["a", "b"])[:, None]
    vectors = {
        "gaussian": np.hstack([means, np.tile(np.eye(3).ravel(), (len(of), 1))]).astype(np.float32),
        feature: np.zeros((len(of), texture_names.TEXTURE_SIZE), np.float32),
    }
    for marked, column in TELLING.items():
        vectors[feature][:, column] = np.isin(of, list(marked)) + rng.normal(0, 0.05, len(of))
    kinds = {"gaussian": "gaussian", feature: "vector" if feature == "texture" else "histogram"}
    ids = np.arange(len(of))
    return Examples(ids, of[:, None] == classes, classes, ids, kinds, lambda name, rows: vectors[name][rows])


@pytest.mark.parametrize("images", [2, 7, 13, 90])
@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize(("wc", "patience"), [(0.1, 0), (0.7, 0), (0.7, 3)])
def test_selection_chooses_what_a_brute_force_does(images, ties, wc, patience):
    rng = np.random.default_rng(images)
    labels = np.eye(4, dtype=bool)[rng.choice(4, images, p=[0.5, 0.3, 0.15, 0.05])]
    labels |= rng.random(labels.shape) < 0.05
    cases, place = rng.integers(images, size=images), rng.normal(size=images) + labels[:, 0]
    values = rng.normal(size=(images, 150)) + labels @ rng.normal(0, 0.5, (4, 150))
    color = np.abs(place[:, None] - place)
    if ties:
        values, color = np.tile(values.round(), 2), color.round()
    values = values.astype(np.float32)
    chosen = list(forward_selection(Task.of(color, labels, cases), values, wc, 20, patience))
    assert chosen == reference_selection.forward_selection(color, labels, cases, values, wc, 20, patience)
    assert images < 90 or len(chosen) > 3


def test_a_value_that_only_finds_views_of_the_same_case_is_not_chosen():
    rng, cases = np.random.default_rng(0), np.repeat(np.arange(12), 11)
    labels = np.eye(2, dtype=bool)[cases % 2]
    values = np.column_stack([100 * cases, cases % 2 + rng.normal(0, 0.3, len(cases))]).astype(np.float32)
    color = rng.random((len(cases), len(cases)))
    assert next(forward_selection(Task.of(color, labels, np.arange(len(cases))), values, 0.1, 1)) == 0
    assert next(forward_selection(Task.of(color, labels, cases), values, 0.1, 1)) == 1


@pytest.mark.parametrize(("telling", "expected"), [("color", 0.9), ("texture", 0.1)])
def test_the_weight_goes_to_the_term_that_tells_the_classes_apart(telling, expected):
    rng, of = np.random.default_rng(0), np.arange(200) % 2
    signal, noise = of + rng.normal(0, 0.1, 200), rng.normal(0, 200, 200)
    place, value = (signal, noise) if telling == "color" else (noise, signal)
    task = Task.of(np.abs(place[:, None] - place), np.eye(2, dtype=bool)[of], np.arange(200))
    assert best_color_weight(task, value[:, None].astype(np.float32), 0.5) == expected


def test_each_node_selects_the_value_that_tells_its_own_parts_apart():
    trained = Recipe("hierarchy", {"groups": [["a", "b"], ["c", "d"]]}).fit(examples(), "h")
    names, nodes = texture_names.candidate_names(), json.loads(json.dumps(trained.notes))["nodes"]
    assert [(node["group"], node["values"][0]) for node in nodes] == [
        ("all", names[TELLING["ab"]]),
        ("a,b", names[TELLING["a"]]),
        ("c,d", names[TELLING["c"]]),
    ]
    for node, metric in zip(nodes, trained.metric.nodes(), strict=True):
        color, texture = metric.terms
        assert color == Term("gaussian", "bhattacharyya", node["wc"])
        assert texture == Term(node["feature"], "euclidean", pytest.approx(1 - node["wc"]))
        assert trained.transforms[texture.feature].size == len(node["values"])


@pytest.mark.parametrize("feature", ["texture", "lbp"])
def test_a_new_image_is_standardised_with_the_frozen_scales_and_clipped(feature):
    known = examples((41, 40, 0, 0), feature)
    (transform,) = Recipe("selected").fit(known, "s").transforms.values()
    low, median, high = np.percentile(known.vectors(feature)[:, TELLING["a"]], [25, 50, 75])
    new = np.zeros((3, texture_names.TEXTURE_SIZE), np.float32)
    new[:, TELLING["a"]] = median, median + (high - low) / 1.349, 1e30
    assert transform.inputs == (feature,)
    assert transform.apply(lambda _: new)[:, 0] == pytest.approx([0, 1, CLIP], abs=1e-5)


def test_a_tree_may_be_deep_and_a_group_of_one_class_keeps_its_parents_order():
    root = Recipe("hierarchy", {"groups": ["d", ["c", ["a", "b"]]]}).fit(examples(), "h").metric
    alone, rest = root.branches
    assert (alone.classes, alone.metric) == (("d",), Metric(root.terms))
    assert [branch.classes for branch in rest.metric.branches] == [("c",), ("a", "b")]


def test_without_groups_alike_classes_are_grouped():
    assert Recipe("hierarchy").fit(examples(), "h").notes["groups"] == [["a", "b"], ["c", "d"]]


def test_a_class_left_out_joins_the_nearest_group_and_the_notes_say_so():
    groups = [["a", "b"], ["c"]]
    trained = Recipe("hierarchy", {"groups": groups}).fit(examples(), "h")
    assert [branch.classes for branch in trained.metric.branches] == [("a", "b"), ("c", "d")]
    assert trained.notes["joined"] == {"d": "c"}
    assert groups == [["a", "b"], ["c"]]


def test_another_fitter_gets_examples_whose_classes_are_the_nodes_parts():
    seen = []

    def fit_node(node, name, progress):
        seen.append((node.classes, node.labels.sum(axis=0).tolist()))
        return Trained(Metric((Term("gaussian", "bhattacharyya"),)))

    fit_hierarchy(examples((5, 6, 7, 8)), "h", print, [["a", "b"], ["c", "d"]], fit_node)
    assert seen == [(("a,b", "c,d"), [11, 15]), (("a", "b"), [5, 6]), (("c", "d"), [7, 8])]


@pytest.mark.parametrize("method", ["selected", "hierarchy"])
@pytest.mark.parametrize("sizes", [(20,), (1,), (1, 1), (20, 1, 20), (20, 0, 20, 0), (20, 20, 0, 0)])
def test_few_classes_or_images_give_a_metric_and_progress_that_ends(method, sizes):
    known, told = examples(sizes), []
    trained = Recipe(method).fit(known, "m", lambda stage, done, total: told.append((done, total)))
    assert trained.metric.features() == {"gaussian", *trained.transforms}
    assert all(np.isfinite(each.apply(known.vectors)).all() for each in trained.transforms.values())
    assert told == sorted(told)
    assert {total for _, total in told} == {told[-1][0]}


@pytest.mark.parametrize("method", ["selected", "hierarchy"])
def test_what_is_missing_is_named(method):
    with pytest.raises(CbirError, match="without labelled images"):
        Recipe(method).fit(examples().take(np.arange(0)), "m")
    with pytest.raises(CbirError, match="'texture' is no colour Gaussian"):
        Recipe(method, {"gaussian": "texture"}).fit(examples(), "m")
    with pytest.raises(CbirError, match="no texture or histogram"):
        Recipe(method).fit(replace(examples(), kinds={"gaussian": "gaussian"}), "m")
