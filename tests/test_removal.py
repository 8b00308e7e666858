"""Removing images erases them, and nothing else."""

import shutil
import subprocess
import sys

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from drawn_lesions import draw_lesions, ingest_lesions
from reference_search import BruteForce

import cbirdb
from cbirdb import CbirError, Collection
from cbirdb.store import erasing
from cbirdb.upkeep import removal

SECRET = "Zq7xW-Withdrawn-Kp3vJ"
WHO = "patient = 'p0-1'"
OWN = """
CREATE SCHEMA "my ""ward""; CREATE TABLE trap"; CREATE TYPE mood AS ENUM ('low', 'high');
CREATE SEQUENCE numbers START 5; CREATE SEQUENCE unused;
CREATE TABLE wards (id INT PRIMARY KEY DEFAULT nextval('numbers'), m mood,
    twice INT AS (id * 2), CHECK (id > 0));
CREATE TABLE beds (ward INT REFERENCES wards (id), note JSON, nested STRUCT(a INT[], b MAP(TEXT, DOUBLE)));
CREATE TABLE "my ""ward""; CREATE TABLE trap".t AS SELECT range AS x, 'nan'::DOUBLE AS y FROM range(3000);
INSERT INTO wards (m) VALUES ('low'), ('high'); INSERT INTO beds VALUES (5, '{}', {a: [1], b: MAP {'k': 2}});
CREATE INDEX by_ward ON beds (ward); CREATE MACRO plus(x) AS x + 1; CREATE MACRO one() AS TABLE SELECT 1;
CREATE VIEW joined AS FROM copy.main.wards JOIN cbir_images ON id = cbir_id;
CREATE TABLE gone (x INT); CREATE VIEW broken AS FROM gone; DROP TABLE gone;
COMMENT ON TABLE beds IS 'of wards'; COMMENT ON COLUMN beds.ward IS 'which';
"""


def traces(con, where):
    """Byte strings that belong to these images alone. From now on, nothing is hidden by compression."""
    con.execute("SET force_compression = 'uncompressed'")
    con.execute("CREATE OR REPLACE TABLE cbir_thumbnails AS FROM cbir_thumbnails; CHECKPOINT")
    sql = (
        "SELECT jpeg[-22:], path FROM cbir_thumbnails JOIN cbir_images USING (cbir_id) "
        f"JOIN cbir_metadata USING (cbir_id) WHERE {where}"
    )
    return {each for jpeg, path in con.execute(sql).fetchall() for each in (jpeg, path[-11:].encode())}


def found(needles, database):
    """Those that are in the file, or in anything beside it that has its name."""
    beside = list(database.parent.glob(f"{database.name}*"))
    files = [file for path in beside for file in (path, *path.rglob("*")) if file.is_file()]
    held = b"".join(file.read_bytes() for file in files)
    return {needle for needle in needles if needle in held}


def value(con, sql):
    return con.execute(sql).fetchall()[0][0]


@pytest.mark.slow
def test_no_byte_of_a_removed_image_is_left(tmp_path):
    table, database = draw_lesions(tmp_path, 260), tmp_path / "skin.duckdb"
    table = table.append_column("note", pa.array([f"{SECRET}{n:03}" for n in range(260)]))
    with cbirdb.connect(database) as con:
        con.execute("SET force_compression = 'uncompressed'")  # or the search below could not see them
        images = Collection(con)
        ingest_lesions(images, tmp_path, table)
        gone = value(con, "SELECT pivot_ids[1] FROM cbir_pivots")
        assert gone in cbirdb.store.database.Database(con).setting("segmenter_masks")
        con.execute(f"INSERT INTO cbir_errors SELECT path, 'failed' FROM cbir_items WHERE cbir_id = {gone}")
        needles = traces(con, f"cbir_id = {gone}")
        needles |= {
            *value(con, f"SELECT [encode(note), encode(image)] FROM cbir_metadata WHERE cbir_id = {gone}")
        }
        needles.add(value(con, f"SELECT png[-70:] FROM cbir_masks WHERE cbir_id = {gone}"))
        for name in ("gray", "gaussian_lab", "texture"):
            vector = np.float32(value(con, f"SELECT vector FROM cbir_feature_{name} WHERE cbir_id = {gone}"))
            needles.add(vector[max(vector.argmax() - 4, 0) :][:8].tobytes())
        segmenter = con.execute("FROM cbir_arrays ORDER BY ALL").fetchall()
        assert found(needles, database) == needles

        images.remove(f"cbir_id = {gone}")
        assert found(needles, database) == set()
        assert con.execute("FROM cbir_arrays ORDER BY ALL").fetchall() != segmenter
        assert value(con, "SELECT count(*) FROM cbir_removed") == 1
        assert images.check(dry_run=True).findings == []
    assert found(needles, database) == set()


@pytest.mark.slow
def test_what_was_learned_keeps_no_row_of_a_removed_image(draw, tmp_path):
    table, database = draw(tmp_path / "images", 60), tmp_path / "trained.duckdb"
    landmarks = "SELECT shape, numbers FROM cbir_arrays WHERE name = 'landmarks_0'"
    with cbirdb.connect(database) as con:
        con.execute("SET force_compression = 'uncompressed'")
        images = Collection(con)
        images.ingest(tmp_path / "images", metadata=table, key="image", label="dx", case="patient")
        images.train(where="cbir_id <= 48")
        [(shape, numbers)] = con.execute(landmarks).fetchall()
        needles = {np.reshape(numbers, shape)[6, :4].tobytes()}
        assert shape[0] == 48 and found(needles, database)

        assert images.remove("cbir_id = 60").trained == []
        report = images.remove(WHO)
        assert report.trained == ["hierarchy", "learned", "selected", "weighted"]
        assert "hierarchy, learned, selected, weighted" in str(report) and report.refitted == ["learned"]
        assert value(con, landmarks)[0] == 42 and not found(needles, database)
        assert value(con, "SELECT count(*) FROM cbir_trained_on WHERE cbir_id BETWEEN 7 AND 12") == 0
        assert "6 images have come, gone or changed label (it saw 48)" in " ".join(images.advice())
        BruteForce(con).check(images.search(1, metric="learned"), 1, metric="learned")

        images.remove("cbir_id <= 48")
        assert not con.execute(landmarks).fetchall()
        assert images.search(49).ids and images.check().findings == []


def test_the_user_s_own_objects_and_connections_survive(changing, copied, tmp_path):
    con, cursor = changing.con, cbirdb.load(changing.con.cursor())
    con.execute(f"{OWN} ATTACH '{tmp_path}/other.duckdb'; CREATE TEMP TABLE scratch AS SELECT 3")
    copied.chmod(0o640)
    inode = copied.stat().st_ino
    changing.remove(WHO)
    assert copied.stat().st_ino != inode and copied.stat().st_mode & 0o777 == 0o640
    for each in (con, cursor, cbirdb.load(con.cursor())):
        assert value(each, "SELECT count(*) FROM cbir_images") == 894
        assert [row[1] for row in each.execute("FROM cbir_search(1)").fetchall()] == BruteForce(con).search(1)
    assert value(con, "FROM scratch") == 3
    outsider = [sys.executable, "-c", f"import duckdb; duckdb.connect({str(copied)!r})"]
    assert "Conflicting lock" in subprocess.run(outsider, capture_output=True, text=True).stderr
    con.close()

    assert copied.read_bytes()[12:20] == (64).to_bytes(8, "little")
    with duckdb.connect(copied) as con:
        assert con.execute("INSERT INTO wards (m) VALUES ('low') RETURNING id").fetchall() == [(7,)]
        assert value(con, "SELECT list(twice ORDER BY id) FROM joined") == [10, 12]
        assert value(con, 'SELECT plus(sum(x)) FROM "my ""ward""; CREATE TABLE trap".t, one()') == 4498501
        assert value(con, "SELECT comment FROM duckdb_tables() WHERE table_name = 'beds'") == "of wards"
        assert value(con, "SELECT index_name FROM duckdb_indexes()") == "by_ward"
        for refused in (
            "INSERT INTO beds (ward) VALUES (99)",
            "DELETE FROM wards",
            "INSERT INTO wards (id) VALUES (-1)",
        ):
            with pytest.raises(duckdb.ConstraintException):
                con.execute(refused)


@pytest.mark.parametrize("key", ["", "PRIMARY KEY"])
def test_the_copy_has_a_memory_limit_unless_it_must_build_an_index(changing, monkeypatch, key):
    limit, limits = "SELECT current_setting('memory_limit')", []
    changing.con.execute(f"CREATE TABLE wards (id INT {key})")
    monkeypatch.setattr(erasing, "_verify", lambda db, _: limits.append(db.value(limit)))
    changing.remove(WHO)
    assert [each.endswith("GiB") for each in limits] == [bool(key)]


def test_a_patient_s_images_go_even_if_their_ingest_was_cut_short(empty, draw, tmp_path, monkeypatch):
    table = draw(tmp_path / "images", 12, side=10)
    files = sorted((tmp_path / "images").iterdir())
    empty.ingest(files[:2], metadata=table, key="image")
    with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
        patched.setattr("cbirdb.collection.relink", lambda _: 1 / 0)
        empty.ingest(files)
    patients = table["patient"].to_pylist()
    condition = f"patient = '{patients[-1]}'"
    assert "There may be more" in str(empty.remove(condition, dry_run=True))
    report = empty.remove(condition)
    assert len(report.images) == patients.count(patients[-1]) == 12 - len(empty)
    assert "There may be more" not in str(empty.remove(condition, dry_run=True))


def test_a_link_to_the_database_stays_a_link(copied, tmp_path):
    (link := tmp_path / "link.duckdb").symlink_to(copied)
    with cbirdb.connect(copied) as con:
        needles = traces(con, WHO)
        Collection(con).search(1)
    assert found(needles, copied) == needles
    with cbirdb.connect(link) as con:
        con.execute("SET force_compression = 'uncompressed'")
        Collection(con).remove(WHO)
    assert link.is_symlink() and not found(needles, copied) and not found(needles, link)


@pytest.mark.parametrize("commit", [True, False])
def test_a_removal_in_the_user_s_transaction_is_erased_after_it(changing, copied, commit):
    needles = traces(changing.con, WHO)
    changing.con.begin()
    assert changing.remove(WHO).pending
    changing.con.commit() if commit else changing.con.rollback()
    assert changing.check(dry_run=True).ok != commit and found(needles, copied)
    changing.define_metric("any", ["gray:cosine"])
    assert bool(found(needles, copied)) != commit and len(changing) == 900 - 6 * commit


@pytest.mark.parametrize("statement", ["FROM cbir_items", "CREATE TABLE notes AS SELECT 1"])
def test_erasure_waits_for_another_cursor_s_transaction(changing, copied, statement, monkeypatch):
    monkeypatch.setattr(erasing, "_BRIEF_SECONDS", 0)
    needles, other = traces(changing.con, WHO), changing.con.cursor()
    other.execute(f"BEGIN; {statement}").fetchall()
    with pytest.raises(CbirError, match="open transaction"):
        changing.remove(WHO)
    other.commit()
    assert changing.check().ok and not found(needles, copied) and len(changing) == 894


def test_a_write_during_the_copy_is_not_lost(changing, monkeypatch):
    with monkeypatch.context() as patched, pytest.raises(CbirError, match="another connection wrote"):
        late = "CREATE TABLE late AS SELECT 1"
        patched.setattr(erasing, "_copy_permissions", lambda *_: changing.con.cursor().execute(late).close())
        changing.remove(WHO)
    assert changing.check().ok and value(changing.con, "FROM late") == 1


@pytest.mark.parametrize("flaw", ["UPDATE {}.beds SET note = '[]'", "DROP MACRO {}.plus"])
def test_an_unfaithful_copy_never_replaces_the_file(changing, copied, monkeypatch, flaw):
    changing.con.execute(OWN)
    rows, inode = erasing.Database.rows, copied.stat().st_ino

    def careless(db, sql, parameters=()):
        return rows(
            db, f"{sql}; {flaw.format(sql.split()[-1])}" if sql.startswith("COPY FROM") else sql, parameters
        )

    monkeypatch.setattr(erasing.Database, "rows", careless)
    with pytest.raises(CbirError, match="DuckDB's copy"):
        changing.remove(WHO)
    assert copied.stat().st_ino == inode and not list(copied.parent.glob("*draft*"))
    assert removal.is_pending(erasing.Database(changing.con))


def test_an_encrypted_database_is_not_replaced_by_a_plain_one(draw, tmp_path):
    draw(tmp_path, 2)
    with duckdb.connect(config={"force_mbedtls_unsafe": True}) as con:  # needs no extension
        con.execute(f"ATTACH '{tmp_path}/locked.db' (ENCRYPTION_KEY 'key'); USE locked")
        images = Collection(con)
        images.ingest(tmp_path)
        with pytest.raises(CbirError, match="encrypted"):
            images.remove("cbir_id = 1")
    with pytest.raises(duckdb.Error, match="without a key"):
        duckdb.connect(tmp_path / "locked.db")


def test_a_file_that_is_copied_alone_works(changing, copied, tmp_path):
    changing.remove(WHO)
    expected = changing.search(1, metric="mixed").ids
    changing.con.close()
    with cbirdb.connect(shutil.copy(copied, tmp_path / "elsewhere.db"), read_only=True) as con:
        assert Collection(con).search(1, metric="mixed").ids == expected
