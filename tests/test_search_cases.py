"""What users of vector extensions ran into, each with the right result."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from reference_search import BruteForce

import cbirdb
from cbirdb import CbirError

pytestmark = pytest.mark.usefixtures("pruning")


@pytest.mark.parametrize("where", ["age = 89", "age = 3 AND dx = 'a'", "path LIKE '%077.png'", "age > 200"])
def test_a_narrow_filter_comes_before_the_top_k(lesions, brute, where):
    rows = lesions.con.execute(
        f"FROM cbir_images JOIN cbir_metadata USING (cbir_id) WHERE {where}"
    ).fetchall()
    found = lesions.search(20, 7, where=where, same_case=True)
    brute.check(found, 20, 7, among=[row[0] for row in rows], same_case=True)
    assert len(found) == min(7, len(rows))


def test_k_has_no_cap(empty, draw, tmp_path):
    draw(tmp_path, 5100, side=6)
    empty.ingest(tmp_path)
    brute = BruteForce(empty.con)
    everything = empty.search(1, 10**30)
    brute.check(everything, 1, 5099)
    for k in (0, 1, 2049, 5000, 6000):
        rows = empty.con.execute("SELECT cbir_id FROM cbir_search(1, k := ?) ORDER BY rank", [k]).fetchall()
        assert [image for (image,) in rows] == everything.ids[:k]


def test_a_collection_with_no_images_finds_nothing(empty, draw, tmp_path):
    draw(tmp_path, 3)
    assert empty.search(tmp_path / "s0-0000.png").ids == []
    empty.ingest(tmp_path)
    empty.remove("true")
    assert empty.con.execute("FROM cbir_search(?)", [str(tmp_path / "s0-0000.png")]).fetchall() == []


def test_ties_go_by_id_and_a_longer_result_begins_with_the_shorter(lesions):
    twins = lesions.search(lesions.search(49, 1, same_case=True).paths[0], 2)
    assert twins.ids == [49, 50] and twins.distances[0] == twins.distances[1]
    for query in range(45, 56):
        longer = lesions.search(query, 20, same_case=True).ids
        assert all(lesions.search(query, k, same_case=True).ids == longer[:k] for k in (1, 2, 3, 4, 10))


def test_a_stored_query_leaves_out_its_case_unless_asked(lesions, brute):
    siblings = {1, 2, 4, 5, 6}
    assert set(lesions.search(3, 5, same_case=True).ids) == siblings
    assert not set(lesions.search(3, 900).ids) & {3, *siblings}
    capped = lesions.search(3, same_case=True, per_case=2)
    brute.check(capped, 3, same_case=True, per_case=2)
    assert len(set(capped.ids) & siblings) == 2


def test_images_without_a_case_are_not_one_case(lesions):
    assert lesions.search(97, among=[194, 291], per_case=1).stats.candidates == 2
    assert set(lesions.search(97, among=[194, 291], per_case=1).ids) == {194, 291}


def test_a_radius_is_pruned_and_includes_its_edge(lesions):
    scanned = lesions.search(8, 25, scan=True)
    found = lesions.search(8, radius=scanned.distances[-1])
    assert (found.ids, scanned.stats.plan, found.stats.plan) == (scanned.ids, "scan", "sql")
    assert found.stats.compared < len(lesions) / 3


def test_blank_images_are_a_finite_distance_from_everything(changing, tmp_path):
    for color in ("black", "white", "gray", "red"):
        Image.new("RGB", (20, 20), color).save(tmp_path / f"{color}.png")
    Image.new("RGB", (1, 1), "blue").save(tmp_path / "dot.png")
    Image.new("RGBA", (20, 20)).save(tmp_path / "clear.png")
    report = changing.ingest(tmp_path)
    assert (report.added, [Path(path).name for path in report.errors]) == (5, ["clear.png"])
    brute = BruteForce(changing.con)
    for metric in brute.terms:
        for query in range(901, 906):
            found = changing.search(query, 1000, metric=metric)
            assert len(found) == 904 and np.isfinite(found.distances).all()
            brute.check(changing.search(query, metric=metric), query, metric=metric)


def test_deleting_a_pivot_leaves_search_pruned_and_exact(changing):
    [(pivot,)] = changing.con.execute("SELECT min(pivot_ids[1]) FROM cbir_pivots").fetchall()
    neighbour = changing.search(pivot, 1, same_case=True).ids[0]
    changing.remove(f"cbir_id = {pivot}")
    found = changing.search(neighbour, same_case=True)
    BruteForce(changing.con).check(found, neighbour, same_case=True)
    assert found.stats.plan == "sql" and found.stats.compared < 300


def test_a_rolled_back_change_leaves_no_trace(changing, draw, tmp_path):
    before = changing.search(1)
    draw(tmp_path / "undone", 12, seed=1)
    draw(tmp_path / "kept", 12, seed=2)
    changing.con.begin()
    changing.ingest(tmp_path / "undone")
    changing.remove(f"cbir_id = {before.ids[0]}")
    changing.con.rollback()
    assert changing.search(1).ids == before.ids
    changing.ingest(tmp_path / "kept")
    BruteForce(changing.con).check(changing.search(905), 905)


def test_weights_with_zeros_use_the_same_index(lesions, brute):
    found = lesions.search(30, weights={"lbp": 0, "sobel": 0, "color:jensen_shannon": 4})
    brute.check(found, 30, weights=[1, 4, 0, 0, 1, 1])
    assert found.stats.plan == "sql" and found.stats.compared < len(lesions) / 3


def other_process(path, read_only):
    code = f"import duckdb; con = duckdb.connect({str(path)!r}, {read_only}); print(flush=True); input()"
    process = subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert process.stdout.readline()
    return process


def test_two_processes_can_read_at_once(copied, brute):
    reader = other_process(copied, read_only=True)
    try:
        with cbirdb.connect(copied, read_only=True) as con:
            found = cbirdb.Collection(con).search(5)
    finally:
        reader.communicate(b"\n")
    brute.check(found, 5)
    assert found.stats.plan == "sql"


def test_a_reader_is_told_which_writer_holds_the_file(copied):
    writer = other_process(copied, read_only=False)
    try:
        with pytest.raises(CbirError, match=rf"held by .*PID {writer.pid}.*wait for that program"):
            cbirdb.connect(copied, read_only=True)
    finally:
        writer.communicate(b"\n")
