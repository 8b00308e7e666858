"""Searches that share their work give what each gives alone."""

import numpy as np
import pytest
from conftest import METRICS
from PIL import Image
from reference_search import BruteForce

from cbirdb import CbirError
from cbirdb.index import cells
from cbirdb.search import batch


def neighbours(images):
    sql = "SELECT cbir_id, list(neighbor_id ORDER BY rank), list(distance ORDER BY rank) FROM cbir_neighbors"
    return {image: rest for image, *rest in images.con.execute(f"{sql} GROUP BY 1").fetchall()}


@pytest.mark.parametrize("seed", range(len(METRICS)))
def test_stored_neighbours_equal_the_brute_force(changing, brute, seed):
    rng, metric = np.random.default_rng(seed), list(METRICS)[seed]
    k, per_case, same_case = int(rng.choice([1, 7, 40])), [None, 2][seed % 2], seed % 3 == 0
    where = [None, "age > 30", "age < 2"][rng.integers(3)]
    changing.neighbors(k, metric=metric, where=where, same_case=same_case, per_case=per_case)
    among = [
        image
        for (image,) in changing.con.sql(f"SELECT cbir_id FROM cbir_metadata WHERE {where or 1}").fetchall()
    ]
    found = neighbours(changing)
    assert sorted(found) == sorted(among)
    for image in rng.choice(among, 20).tolist():
        measured = brute.measure(image, metric=metric, among=among, same_case=same_case)
        expected = [measured[other] for other in brute.rank(measured, k, None, per_case)]
        assert [measured[other] for other in found[image][0]] == pytest.approx(expected, rel=1e-11, abs=1e-13)
        assert found[image][1] == pytest.approx(expected, rel=1e-7, abs=1e-9)


def test_neighbours_are_replaced_and_go_with_removed_images(changing, draw, tmp_path):
    changing.neighbors(3)
    draw(tmp_path / "more", 20, seed=4)
    changing.ingest(tmp_path / "more")  # too few for a new layout
    changing.neighbors(2)
    assert {image: ids for image, (ids, _) in neighbours(changing).items() if image % 9 == 0} == {
        image: changing.search(image, 2).ids for image in range(9, 921, 9)
    }
    gone = neighbours(changing)[1][0][0]
    changing.remove(f"cbir_id = {gone}")
    left = neighbours(changing)
    assert gone not in left and len(left[1][0]) == 1


def test_neighbours_go_when_their_metric_changes(changing):
    changing.neighbors(2, metric="cosine")
    changing.define_metric("cosine", METRICS["cosine"])
    assert len(neighbours(changing)) == 900
    changing.define_metric("cosine", "lbp:cosine")
    assert neighbours(changing) == {}


def test_a_collection_without_an_index_has_neighbours_too(empty, draw, tmp_path):
    with pytest.raises(CbirError, match="no images"):
        empty.neighbors()
    draw(tmp_path, 12)
    empty.ingest(tmp_path)
    empty.neighbors(20)
    assert neighbours(empty)[5][0] == BruteForce(empty.con).search(5, 20)


@pytest.mark.parametrize("condition", ["true", "cbir_id % 40 = 0"])
def test_a_lateral_join_searches_in_batches_and_little_ahead(lesions, monkeypatch, condition):
    sizes, kernel = [], batch.nearest_to_each
    monkeypatch.setattr(
        batch, "nearest_to_each", lambda *given: sizes.append(len(given[-1])) or kernel(*given)
    )
    rows = lesions.con.execute(
        "SELECT i.cbir_id, list(s.cbir_id ORDER BY rank), list(s.path ORDER BY rank) "
        f"FROM (FROM cbir_images WHERE {condition}) i, "
        "LATERAL cbir_search(i.cbir_id, k := 4, per_case := 1) s GROUP BY 1"
    ).fetchall()
    assert len(rows) - 1 <= sum(sizes) <= 2 * len(rows) and max(sizes) > 1
    for image, ids, paths in rows:
        alone = lesions.search(image, 4, per_case=1)
        assert (ids, paths) == (alone.ids, alone.paths)


def test_a_lateral_join_may_vary_its_options_by_row(lesions):
    sql = "SELECT n, count(*) FROM range(1, 30) t (n), LATERAL cbir_search(n, k := n % 3 + 1) GROUP BY n"
    assert dict(lesions.con.execute(sql).fetchall()) == {n: n % 3 + 1 for n in range(1, 30)}


def test_several_queries_give_what_each_gives_alone(lesions, drawn):
    queries = [3, drawn.parent / "images" / "s0-0100.png", 700]
    together = lesions.search_each(queries, 5, where="age > 40")
    assert [found.ids for found in together] == [lesions.search(q, 5, where="age > 40").ids for q in queries]


def test_among_many_equal_images_the_lowest_ids_win_and_few_are_compared(empty, pruning, tmp_path):
    for number in range(600):
        Image.new(
            "RGB", (8 + number % 30, 8 + number // 30), (250,) * 3 if number % 4 else (number // 3, 9, 9)
        ).save(tmp_path / f"{number:03}.png")
    empty.ingest(tmp_path)
    empty.define_metric("colour", ["color:bhattacharyya"])
    found = empty.search(599, 5, metric="colour")
    assert found.ids == [2, 3, 4, 6, 7] and found.stats.compared < 150


@pytest.mark.parametrize("rows", [1, 64, 65, 40_000])
def test_every_row_lies_in_its_cell_s_box_and_its_block_s_ball(rows):
    points = np.random.default_rng(rows).integers(-9, 9, (rows, 16)).astype(np.float32)
    order = cells.split_into_cells(points)[0]
    lead, cell = cells.in_cells(points, order), np.arange(rows) // cells.CELL
    boxes, (centres, reaches), block = (
        cells.boxes(lead),
        cells.balls(lead),
        cell // cells.cells_in_block(len(lead)),
    )
    assert sorted(order) == list(range(rows)) and len(centres) <= cells.MOST_BLOCKS
    assert ((boxes[cell, 0] <= points[order]) & (points[order] <= boxes[cell, 1])).all()
    assert (np.linalg.norm(points[order] - centres[block], axis=1) <= reaches[block] + 1e-4).all()
