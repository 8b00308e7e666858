"""Reading, checking and finding trees of classes."""

import numpy as np
import pytest

from cbirdb.errors import CbirError
from cbirdb.learning.groups import check_groups, clustered, parse_groups


def test_semicolons_part_groups_and_commas_part_classes():
    assert parse_groups("a, b;c,seborrhoeic keratosis") == [["a", "b"], ["c", "seborrhoeic keratosis"]]


def test_a_file_holds_a_tree_of_any_depth(tmp_path):
    path = tmp_path / "tree.json"
    path.write_text('[["a", "b"], ["c", [["d", "e,f"]]]]')
    assert parse_groups(path) == parse_groups(str(path)) == [["a", "b"], [["c"], ["d", "e,f"]]]


@pytest.mark.parametrize("content", [None, "[[", '{"a": 1}', "[]", '[["a"], []]', '["a", 1]'])
def test_a_file_that_holds_no_tree_is_refused(tmp_path, content):
    path = tmp_path / "tree.json"
    if content is not None:
        path.write_text(content)
    with pytest.raises(CbirError, match="group"):
        parse_groups(path)


@pytest.mark.parametrize(
    ("text", "said"), [("a,b;x", "'x', which is no label: use a, b, c"), ("a,b;c,a", "'a' twice")]
)
def test_an_unknown_or_repeated_class_is_named(text, said):
    with pytest.raises(CbirError, match=said):
        check_groups(parse_groups(text), ("a", "b", "c"))


def test_clustering_splits_large_groups_again():
    half, quarter = np.arange(16) // 8, np.arange(16) // 4
    likeness = 1.0 + 4 * (half[:, None] == half) + 2 * (quarter[:, None] == quarter)
    tree = clustered(tuple("abcdefghijklmnop"), likeness)
    assert tree == [[list("abcd"), list("efgh")], [list("ijkl"), list("mnop")]]
