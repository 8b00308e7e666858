"""Where a collection can live, and the cache beside it."""

import os
import re
import shutil

import duckdb
import numpy as np
import pytest
from reference_search import BruteForce
from test_docs import page

import cbirdb
from cbirdb import CbirError, Collection
from cbirdb.store import cache, vectors

pytestmark = pytest.mark.usefixtures("pruning")


def cache_of(path):
    return path.with_name(f"{path.name}.cbir-cache")


def check_search(path, query=1, metric="mixed"):
    with cbirdb.connect(path, read_only=True) as con:
        found = Collection(con).search(query, metric=metric)
        BruteForce(con).check(found, query, metric=metric)
        assert found.stats.plan == "sql" and found.stats.compared < 450


def test_the_architecture_names_every_table_and_column(lesions):
    described = dict(re.findall(r"^\| `(cbir_[\w<>]+)` \|(.*)", page("ARCHITECTURE.md"), re.MULTILINE))
    sql = "SELECT table_name, column_name FROM duckdb_columns() WHERE database_name = current_database()"
    found = set()
    for table, column in lesions.con.execute(f"{sql} AND NOT internal").fetchall():
        table = re.sub(r"^cbir_feature_.*", "cbir_feature_<name>", table)
        table = re.sub(r"^cbir_term_.*", "cbir_term_<feature>_<distance>", table)
        table = re.sub(r"^cbir_metadata_\d+", "cbir_metadata_<source>", table)
        found.add(table)
        if column not in ("image", "patient", "age", "dx"):
            assert f"`{column}`" in described.get(table, ""), f"{table}.{column}"
    assert found == described.keys() - {"cbir_texture", "cbir_texture_names"}  # of the skin preset


def test_the_file_has_the_storage_version_of_duckdb_1_0(drawn):
    with drawn.open("rb") as file:
        assert file.read(20)[8:] == b"DUCK" + (64).to_bytes(8, "little")


@pytest.mark.parametrize("place", ["main", '"odd ""schema"".x"', "attached", "attached.deep"])
def test_a_collection_lives_beside_the_user_s_own_tables(draw, tmp_path, place):
    table = draw(tmp_path / "images", 260, side=10)
    with duckdb.connect(tmp_path / "own.duckdb") as con:
        con.execute(f"ATTACH '{tmp_path}/other.duckdb' AS attached; CREATE SCHEMA attached.deep")
        con.execute(
            'CREATE SCHEMA "odd ""schema"".x"; CREATE TABLE visits AS SELECT range AS cbir_id FROM range(50)'
        )
        con.execute(f"USE {place}")
        images = Collection(con)
        images.ingest(tmp_path / "images", metadata=table, case="patient")
        found, brute = images.search(1, where="cbir_id IN (FROM own.main.visits)"), BruteForce(con)
        brute.check(found, 1, among=range(50))
        assert found.stats.plan == "sql"
        expected = brute.search(1)
        homes = "SELECT count(DISTINCT schema_oid) FROM duckdb_tables() WHERE table_name ^@ 'cbir_'"
        assert con.execute(homes).fetchall() == [(1,)]
        con.execute("USE own.main")
        assert [row[1] for row in con.execute("FROM cbir_search(1)").fetchall()] == expected
        others = "SELECT table_name FROM information_schema.tables WHERE NOT table_name ^@ 'cbir_'"
        assert con.execute(others).fetchall() == [("visits",)]


def test_a_collection_never_acts_on_the_schema_that_was_used_after_it(changing, draw, tmp_path, brute):
    draw(tmp_path / "images", 20, seed=3)
    changing.con.execute("CREATE SCHEMA second; USE second")
    second = Collection(changing.con)
    second.ingest(tmp_path / "images")
    with pytest.raises(CbirError, match="no longer using"):
        changing.remove("true")
    brute.check(changing.search(1), 1)
    BruteForce(changing.con).check(second.search(1), 1)
    assert len(second) == 20


def test_a_read_only_database_refuses_changes(lesions, draw, tmp_path):
    draw(tmp_path, 1, seed=9)
    for change in (lambda: lesions.ingest(tmp_path), lambda: lesions.remove("true")):
        with pytest.raises(CbirError, match="read-only"):
            change()


def test_a_read_only_database_without_a_collection_says_so(tmp_path):
    duckdb.connect(tmp_path / "own.duckdb").close()
    with pytest.raises(CbirError, match="holds no collection"):
        cbirdb.connect(tmp_path / "own.duckdb", read_only=True)


def test_a_wrong_path_is_refused_and_creates_nothing(tmp_path):
    (tmp_path / "cases.csv").write_text("a,b\n1,2\n")
    with pytest.raises(CbirError, match="not a DuckDB database"):
        cbirdb.connect(tmp_path / "cases.csv")
    with pytest.raises(CbirError, match="there is no database"):
        cbirdb.connect(tmp_path / "typo.duckdb", create=False)
    assert [path.name for path in tmp_path.iterdir()] == ["cases.csv"]


def test_a_newer_format_is_refused(changing):
    changing.con.execute("UPDATE cbir_state SET format_version = 99")
    with pytest.raises(CbirError, match="upgrade cbirdb"):
        cbirdb.load(changing.con.cursor())


@pytest.mark.parametrize("limit", [None, "3GB"])
def test_a_change_leaves_the_memory_limit_as_it_was(draw, tmp_path, limit):
    draw(tmp_path, 2)
    with cbirdb.load(duckdb.connect(tmp_path / "db", config={"memory_limit": limit} if limit else {})) as con:
        before = con.execute("SELECT current_setting('memory_limit')").fetchall()
        Collection(con).ingest(tmp_path)
        assert con.execute("SELECT current_setting('memory_limit')").fetchall() == before


def test_a_cache_deleted_while_in_use_is_rebuilt(changing, copied, brute):
    brute.check(changing.search(1), 1)
    shutil.rmtree(cache_of(copied))
    for metric in ("histograms", "mixed"):
        brute.check(changing.search(1, metric=metric), 1, metric=metric)
    assert cache_of(copied).stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("writable", [True, False])
def test_many_images_are_measured_from_the_cache_as_from_the_tables(copied, monkeypatch, writable):
    for module in cache, vectors:
        monkeypatch.setattr(module, "BATCH", 128)
    if not writable:
        cache_of(copied).write_text("not a folder")
    with cbirdb.connect(copied) as con:
        con.execute("DELETE FROM cbir_feature_sobel WHERE cbir_id BETWEEN 200 AND 210")
        Collection(con).define_metric("new", "sobel:bhattacharyya")
        [(pivots,)] = con.sql(
            "SELECT pivot_ids FROM cbir_pivots WHERE feature = 'sobel' AND distance ^@ 'bh'"
        ).fetchall()
        rows = con.execute(
            "SELECT cbir_id, vector, distances FROM cbir_feature_sobel "
            "JOIN cbir_term_sobel_bhattacharyya USING (cbir_id)"
        ).fetchall()
    roots = {image: np.sqrt(vector) for image, vector, _ in rows}
    overlaps = np.array([*roots.values()]) @ np.array([roots[pivot] for pivot in pivots]).T
    assert len(rows) == 889
    np.testing.assert_allclose(np.exp(-np.array([row[2] for row in rows])), overlaps, atol=1e-6)


def test_a_home_folder_may_be_written_with_a_tilde(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    cbirdb.connect("~/clinic.duckdb").close()
    assert (tmp_path / "clinic.duckdb").is_file()


def test_a_cache_that_is_cut_short_is_rebuilt(copied):
    check_search(copied)
    for pattern, share in [("*.vectors", 0.5), ("*.stamps", 0.9), ("*.layout", 0.99), ("*", 0.01), ("*", 0)]:
        sizes = {path: path.stat().st_size for path in cache_of(copied).glob(f"*/{pattern}")}
        for path, size in sizes.items():
            os.truncate(path, int(size * share))
        check_search(copied, 900)
        assert sizes and sizes == {path: path.stat().st_size for path in sizes}


def test_search_and_changes_work_where_the_cache_cannot_be_written(copied):
    cache_of(copied).write_text("a file in the folder's place stops even the superuser")
    check_search(copied)
    with cbirdb.connect(copied) as con:
        Collection(con).remove("cbir_id = 2")
    check_search(copied)


def test_the_cache_of_another_copy_of_the_database_is_not_believed(draw, tmp_path):
    live = tmp_path / "live.duckdb"
    for seed, count in enumerate([260, 30, 30]):  # the last two give the same ids to different images
        if seed:
            shutil.copy(tmp_path / "backup0", live)
        draw(tmp_path / str(seed), count, seed, side=10)
        with cbirdb.connect(live) as con:
            Collection(con).ingest(tmp_path / str(seed))
        check_search(live, 259 + 10 * seed, "histograms")
        shutil.copy(live, tmp_path / f"backup{seed}")
    for seed in (1, 0, 2):
        shutil.copy(tmp_path / f"backup{seed}", live)
        check_search(live, 259 + 10 * seed, "histograms")
