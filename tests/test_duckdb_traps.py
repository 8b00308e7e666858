"""The ways in which DuckDB's Python functions go wrong, and that none of them shows."""

import gc
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import numpy as np
import pytest

import cbirdb
from cbirdb import CbirError, extension


def ids(con, sql="FROM cbir_search(1)"):
    return [row[1] for row in con.execute(sql).fetchall()]


def test_a_connection_outlives_the_one_that_was_loaded_first(copied, brute):
    first, second = cbirdb.connect(copied), cbirdb.connect(copied)
    assert ids(first) == ids(second) == brute.search(1)
    cbirdb.Collection(first).remove(f"cbir_id = {brute.search(1)[0]}")
    first.close()
    del first
    gc.collect()
    assert ids(second) == brute.search(1, 11)[1:]
    assert second.execute("SELECT cbir_euclidean([0, 0], [3, 4])").fetchall() == [(5,)]
    second.close()


def test_loading_twice_adds_nothing(changing, brute):
    count = "SELECT count(*) FROM duckdb_functions()"
    before = changing.con.execute(count).fetchall()
    assert cbirdb.load(changing.con).execute(count).fetchall() == before
    assert ids(changing.con) == brute.search(1)


def test_threads_search_at_once_by_cursor_or_by_one_collection(lesions, brute, pruning):
    def search(query):
        with cursors[query] as cursor:
            return ids(cbirdb.load(cursor), f"FROM cbir_search({query})"), lesions.search(
                query, where="true"
            ).ids

    cursors = {query: lesions.con.cursor() for query in range(1, 900, 100)}
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(search, cursors)) == [(brute.search(query),) * 2 for query in cursors]


def test_a_prepared_search_sees_a_later_delete(changing, brute):
    changing.con.execute("PREPARE nearest AS FROM cbir_search(1)")
    before = ids(changing.con, "EXECUTE nearest")
    changing.remove(f"cbir_id = {before[0]}")
    assert [before[0], *ids(changing.con, "EXECUTE nearest")] == brute.search(1, 11)


def test_explain_does_not_search(lesions):
    assert lesions.con.execute("EXPLAIN FROM cbir_search('absent.png')").fetchall()


def test_a_result_can_be_stored_as_a_table(changing, brute):
    changing.con.execute("CREATE TABLE kept AS FROM cbir_search(1)")
    assert ids(changing.con, "FROM kept ORDER BY rank") == brute.search(1)


def test_a_filter_is_packed_once_for_a_whole_lateral_join(lesions, monkeypatch):
    packed, pack = [], extension.pack
    monkeypatch.setattr(extension, "pack", lambda among: packed.append(len(among)) or pack(among))
    among = "(SELECT list(range) FROM range(100000))"
    sql = f"SELECT count(*) FROM range(1, 201) i, LATERAL cbir_search(i.range, k := 1, among := {among})"
    assert lesions.con.execute(sql).fetchall() == [(200,)]
    assert packed == [100000]


@pytest.mark.parametrize("among", ["(SELECT list(cbir_id) FROM cbir_images WHERE false)", "[]", "NULL"])
def test_a_filter_that_matched_nothing_finds_nothing(lesions, among):
    assert ids(lesions.con, f"FROM cbir_search(1, among := {among})") == []


def test_search_refuses_a_transaction_that_has_changed_the_collection(changing, brute):
    changing.con.begin()
    changing.con.execute("CREATE TABLE own AS SELECT 1")
    assert ids(changing.con) == brute.search(1)
    changing.remove(f"cbir_id = {brute.search(1)[0]}")
    with pytest.raises(CbirError, match="commit or roll back"):
        changing.search(1)
    changing.con.commit()
    assert ids(changing.con) == brute.search(1, 11)[1:]


def test_no_checkpoint_is_forced():
    # It would wait for a running search, whose own cursor waits for it.
    root = Path(__file__).parents[1]
    sources = [path for folder in ("cbirdb", "cli", "sql") for path in (root / folder).rglob("*.*")]
    texts = [path.read_text().upper() for path in sources if path.suffix in (".py", ".sql")]
    assert texts and not any("FORCE CHECKPOINT" in text for text in texts)


def test_an_interrupt_stops_a_lateral_join_within_its_batch(changing, brute, monkeypatch):
    search, calls = extension.Repeats.answer, []

    def interrupted(*given):
        calls.append(given)
        if len(calls) == 3:
            stopper = threading.Thread(target=cbirdb.interrupt, args=[changing.con])
            stopper.start()
            stopper.join()
        return search(*given)

    monkeypatch.setattr(extension.Repeats, "answer", interrupted)
    with pytest.raises(duckdb.Error, match=r"(?i)interrupt"):
        changing.con.execute("FROM cbir_images i, LATERAL cbir_search(i.cbir_id)").fetchall()
    assert len(calls) < 10
    assert ids(changing.con) == brute.search(1)


def test_loading_and_searching_work_after_a_half_read_result(copied, brute):
    with duckdb.connect(copied) as con:
        con.execute("FROM range(10000)").fetchone()
        images = cbirdb.Collection(con)
        con.execute("FROM range(10000)").fetchone()
        found = images.search(np.int64(1), np.int32(10), where="true")
        assert [row["cbir_id"] for row in found] == brute.search(1)
        assert found.query_thumbnail()[:2] == b"\xff\xd8"


@pytest.mark.parametrize("closed", [True, False])
def test_a_connection_that_is_closed_or_dropped_frees_the_file(copied, pruning, closed):
    con = cbirdb.connect(copied)
    assert len(ids(con)) == 10
    if closed:
        con.close()
    else:
        del con
        gc.collect()
    subprocess.run([sys.executable, "-c", f"import duckdb; duckdb.connect({str(copied)!r})"], check=True)
