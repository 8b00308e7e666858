"""The Python interface."""

import io
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from reference_search import BruteForce
from test_docs import examples

from cbirdb import CbirError


def test_every_kind_of_query_finds_the_same(lesions, brute, drawn):
    path = drawn.parent / "images" / "s0-0010.png"
    with Image.open(path) as image:
        for query in (path, str(path), path.read_bytes(), image, np.asarray(image)):
            assert lesions.search(query).ids == [11, *brute.search(11, 9, same_case=True)]


def test_results_carry_the_metadata_labels_and_thumbnails(lesions, brute):
    found = lesions.search(1, 5)
    assert found.to_arrow().column_names[:4] == ["rank", "cbir_id", "distance", "path"]
    assert found.to_pandas()["age"].tolist() == [(image - 1) % 90 for image in brute.search(1, 5)]
    assert found.labels() == [[row["dx"]] for row in found]
    for jpeg, path in zip(found.thumbnails(), found.paths, strict=True):
        with Image.open(io.BytesIO(jpeg)) as small, Image.open(path) as whole:
            np.testing.assert_allclose(np.mean(small, (0, 1)), np.mean(whole, (0, 1)), atol=4)
    assert lesions.search(1, 0).to_arrow().schema == found.to_arrow().schema


def test_a_label_stays_text_in_a_notebook(empty, draw, tmp_path):
    table = draw(tmp_path, 2).append_column("note", pa.array(["<b>x</b>"] * 2))
    empty.ingest(tmp_path, metadata=table, label="note")
    shown = empty.search(1)._repr_html_()
    assert shown.count("<img") == 1 and "&lt;b&gt;x" in shown and "<b>" not in shown


def test_where_and_among_both_apply(lesions, brute):
    found = lesions.search(1, where="cbir_id > 100", among=iter(range(105)))
    brute.check(found, 1, among=range(101, 105))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "agee > 3"}, "agee"),
        ({"where": "age >"}, "does not work"),
        ({"where": "true; SELECT 1"}, "does not work"),
        ({"among": ["a"]}, "^among.* whole numbers"),
        ({"among": 5}, "^among.* whole numbers"),
        ({"among": ["a"], "where": "true"}, "^among.* whole numbers"),
        ({"k": True}, "k must"),
    ],
)
def test_bad_options_get_a_plain_error(lesions, options, message):
    with pytest.raises(CbirError, match=message):
        lesions.search(1, **options)


@pytest.mark.parametrize(
    ("name", "terms", "message"),
    [
        ("Bad name", ["gray:cosine"], "cannot be a name"),
        ("mine", [], "at least one term"),
        ("mine", ["gray"], "is no term"),
        ("mine", ["grey:cosine"], "no feature 'grey'"),
        ("mine", ["gray:manhattan"], "no distance 'manhattan'"),
        ("mine", ["gray:cosine:-1"], "not negative"),
    ],
)
def test_a_bad_metric_is_refused_and_not_stored(empty, draw, tmp_path, name, terms, message):
    draw(tmp_path, 1)
    empty.ingest(tmp_path)
    with pytest.raises(CbirError, match=message):
        empty.define_metric(name, terms)
    assert empty.metrics()["name"].to_pylist() == ["histograms"]


def test_a_metric_defined_again_is_indexed_again_and_can_be_the_default(changing, pruning):
    for terms in (["sobel:chi_square"], ["color:intersection:2", "color:intersection"]):
        changing.define_metric("default", terms)
        found = changing.search(1)
        BruteForce(changing.con).check(found, 1, metric="default")
        assert found.stats.plan == "sql"
    assert not changing.con.execute(
        "FROM cbir_pivots WHERE distance = 'chi_square' AND feature = 'sobel'"
    ).fetchall()


def test_remove_leaves_no_row_of_an_image_and_a_dry_run_all(changing):
    assert changing.remove("patient = 'p0-1'", dry_run=True).images["cbir_id"].to_pylist() == [*range(7, 13)]
    assert len(changing) == 900
    changing.remove("patient = 'p0-1'")
    assert (changing.info()["images"], changing.info()["cases"]) == (894, 149)
    tables = changing.con.execute("SELECT table_name FROM duckdb_columns() WHERE column_name = 'cbir_id'")
    for (table,) in tables.fetchall():
        assert not changing.con.execute(f"FROM {table} WHERE cbir_id BETWEEN 7 AND 12").fetchall(), table


def test_the_examples_in_the_docs_run(draw, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    draw(tmp_path / "photos", 80).to_pandas().to_csv("cases.csv", index=False)
    Path("new.jpg").write_bytes(Path("photos/s0-0000.png").read_bytes())
    exec("".join(examples("docs/python.md", "python")), {})
    assert "Added 80 images" in capsys.readouterr().out
