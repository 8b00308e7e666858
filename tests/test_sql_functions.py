"""Every SQL function, in every form."""

import re
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from reference_search import FORMULAS, distances
from test_distances import sample
from test_docs import examples, page

from cbirdb.errors import explain
from cbirdb.search import search


def functions(con):
    sql = "SELECT function_name FROM duckdb_functions() WHERE starts_with(function_name, 'cbir_')"
    return {name for (name,) in con.execute(f"{sql} AND function_type LIKE '%macro'").fetchall()}


def test_every_function_is_tested_here_and_documented(empty):
    assert functions(empty.con) == {
        "cbir_search",
        "cbir_explain",
        "cbir_diagnoses",
        *(f"cbir_{name}" for name in FORMULAS),
    }
    assert functions(empty.con) <= set(re.findall(r"cbir_\w+", page("docs/sql.md")))


@pytest.mark.parametrize("name", FORMULAS)
def test_a_distance_function_equals_its_formula_row_by_row(empty, name):
    left, right = ([*sample(name, 2100, seed, 9), *sample(name, 5, seed, 30)] for seed in (1, 2))
    empty.con.register("pairs", pa.table({"p": [None, *left], "q": [right[0], *right]}))
    first, *found = empty.con.execute(f"SELECT cbir_{name}(p, q) FROM pairs").fetchall()
    expected = [distances(name, [p], [q]) for p, q in zip(left, right, strict=True)]
    assert first == (None,)
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


def test_jensen_shannon_is_the_divergence_in_nats_and_takes_counts(empty):
    assert empty.con.execute("SELECT cbir_jensen_shannon([7, 0], [0, 2])").fetchall()[0][0] == pytest.approx(
        np.log(2)
    )
    assert "divergence" in page("docs/sql.md")


def test_a_distance_function_on_stored_vectors_agrees_with_search(lesions):
    rows = lesions.con.execute(
        "SELECT distance, cbir_chi_square(vector, (SELECT vector FROM cbir_feature_gray WHERE cbir_id = 4)) "
        "FROM cbir_search(4, metric := 'chi_square') JOIN cbir_feature_gray USING (cbir_id)"
    ).fetchall()
    assert len(rows) == 10
    np.testing.assert_allclose(*np.transpose(rows), rtol=1e-12)


@pytest.fixture
def plans(pruning, monkeypatch):
    """What each search that SQL starts returns."""
    seen, find = [], search.find_nearest
    monkeypatch.setattr(search, "find_nearest", lambda *given: seen.append(find(*given)) or seen[-1])
    return seen


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ("7", {}),
        ("7::UTINYINT, 3", {"k": 3}),
        ("query := 7, k := 1 + 2", {"k": 3}),
        ("(SELECT cbir_id FROM cbir_images WHERE path LIKE '%0006.png')", {}),
        ("7, k := (SELECT 4)", {"k": 4}),
        ("7, metric := 'default', radius := NULL, weights := NULL", {}),
        ("7, metric := 'mixed'", {"metric": "mixed"}),
        ("7, radius := 0.4, metric := 'intersection'", {"radius": 0.4, "metric": "intersection"}),
        ("7, radius := 3, k := 2", {"radius": 3, "k": 2}),
        ("7, weights := [1, 0, 0.5, 0, 2, 0]", {"weights": [1, 0, 0.5, 0, 2, 0]}),
        ("7, weights := {gray: 3, lbp: 0}", {"weights": [3, 1, 0, 1, 1, 1]}),
        ("7, weights := MAP {'gray': 3, 'lbp': 0}", {"weights": [3, 1, 0, 1, 1, 1]}),
        ("7, same_case := true, per_case := 2", {"same_case": True, "per_case": 2}),
        ("7, among := [1, 100, 100, NULL, -4, 99999]", {"among": [1, 100]}),
        ("7, k := 3, among := (SELECT list(range) FROM range(300))", {"among": range(300), "k": 3}),
    ],
)
def test_each_form_of_search_is_pruned_and_equals_the_brute_force(lesions, brute, plans, arguments, options):
    rows = lesions.con.execute(f"SELECT rank, cbir_id FROM cbir_search({arguments}) ORDER BY rank").fetchall()
    assert rows and rows == list(enumerate(brute.search(7, **options), 1))
    assert [found.plan for found in plans] == ["sql"] and plans[0].compared < 450


def test_a_path_its_bytes_and_bound_parameters_find_the_same(lesions, brute, drawn):
    path, run = drawn.parent / "images" / "s0-0006.png", lesions.con.execute
    rows = run(f"FROM cbir_search('{path}', k := 4)").fetchall()
    assert [column[0] for column in lesions.con.description] == ["rank", "cbir_id", "distance", "path"]
    assert [row[1] for row in rows] == [7, *brute.search(7, 3, same_case=True)] and Path(rows[0][3]) == path
    for query in (str(path), path.read_bytes()):
        assert run("FROM cbir_search(?, k := ?)", [query, 4]).fetchall() == rows
        assert run("FROM cbir_search(?, k := 4, among := ?)", [query, list(range(900))]).fetchall() == rows
    joined = f"SELECT s.* FROM read_blob('{path}') b, cbir_search(b.content, k := 4) s ORDER BY rank"
    assert run(joined).fetchall() == rows
    assert run(f"FROM cbir_search('{path}', k := 4, scan := true)").fetchall() == rows


def test_each_row_of_a_lateral_join_has_its_own_query_k_and_filter(lesions, brute, plans):
    rows = lesions.con.execute(
        "SELECT i.cbir_id, list(s.cbir_id ORDER BY rank) FROM (FROM cbir_metadata WHERE cbir_id <= 12) i, "
        "LATERAL cbir_search(i.cbir_id, k := i.cbir_id % 3 + 1, "
        "among := (SELECT list(m.cbir_id) FROM cbir_metadata m WHERE m.dx = i.dx)) s GROUP BY ALL"
    ).fetchall()
    alike = {i: [j for j in brute.ids if (j - 1) // 6 % 3 == (i - 1) // 6] for i in range(1, 13)}
    assert dict(rows) == {i: brute.search(i, i % 3 + 1, among=alike[i]) for i in alike}
    # One row repeats the first one's options, and goes through the batch.
    assert [found.plan for found in plans] == ["sql"] * 11


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("FROM cbir_search(1, k := -1)", "^k must .* -1"),
        ("FROM cbir_search(1, k := NULL)", "^k must .* NULL"),
        ("FROM cbir_search(1, k := 2.5)", "^k must .* 2.5"),
        ("FROM cbir_search(1, radius := -1)", "^radius must"),
        ("FROM cbir_search(1, radius := 'nan'::DOUBLE)", "^radius must"),
        ("FROM cbir_search(1, per_case := 0)", "^per_case must"),
        ("FROM cbir_search(1, same_case := 'no')", "^same_case must"),
        ("FROM cbir_search(1, weights := [1, 1, 1, 1, 1, -1])", "^a weight must .* not negative"),
        ("FROM cbir_search(1, weights := [0, 0, 0, 0, 0, 0])", "^a metric needs"),
        ("FROM cbir_search(1, weights := [1])", "^weights must be a list of 6"),
        ("FROM cbir_search(1, weights := {colour: 1})", "^weights names 'colour'"),
        ("FROM cbir_search(1, metric := 'nope')", "^there is no metric 'nope': use "),
        ("FROM cbir_search(1, metric := ['mixed'])", "^metric must"),
        ("FROM cbir_search(NULL)", "^a query is .* NULL"),
        ("FROM cbir_search(901)", "^there is no image with cbir_id 901"),
        ("FROM cbir_search('absent.png')", "^cannot search by absent.png: .*no such file"),
        ("FROM cbir_search('text'::BLOB)", "^cannot search by this image: .*not an image"),
        ("SELECT cbir_euclidean([1], [1, 2])", "same length"),
        ("SELECT cbir_euclidean([1, NULL], [1, 2])", "finite numbers"),
        ("SELECT cbir_euclidean([], [])", "neither empty"),
        ("SELECT cbir_cosine([0, 0], [1, 2])", "list of zeros"),
        ("SELECT cbir_chi_square([-1, 2], [1, 2])", "negative"),
        ("SELECT cbir_bhattacharyya_gaussian([1, 2], [1, 2])", "12 numbers"),
    ],
)
def test_bad_input_gets_one_sentence(lesions, call, message):
    with pytest.raises(duckdb.Error) as caught:
        lesions.con.execute(call).fetchall()
    assert re.search(message, explain(caught.value)) and "\n" not in explain(caught.value)


def test_the_examples_in_the_docs_run(changing, draw, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    draw(tmp_path, 1, seed=9)
    Path("s9-0000.png").rename("new.jpg")
    changing.train(where="cbir_id <= 36")
    statements = duckdb.extract_statements("".join(examples("docs/sql.md", "sql")))
    assert statements and all(changing.con.execute(statement).fetchall() for statement in statements)
