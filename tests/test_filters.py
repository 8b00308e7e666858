"""A filter keeps exactly the images that DuckDB's own WHERE keeps, however it is worked out."""

import shutil

import duckdb
import numpy as np
import pytest

import cbirdb
from cbirdb import CbirError
from cbirdb.search import filters

COLUMNS = """
    if(cbir_id % 11 = 0, NULL, cbir_id % 23 - 5)::SMALLINT AS visits,
    CASE cbir_id % 50 WHEN 0 THEN NULL WHEN 1 THEN 'nan' WHEN 2 THEN 'inf' WHEN 3 THEN '-inf'
        WHEN 4 THEN -0.0::DOUBLE WHEN 5 THEN 2.5 ELSE sin(cbir_id) * 7 END::DOUBLE AS "Size ""mm"" ä",
    (cbir_id % 30 / 10)::FLOAT AS single,
    (cbir_id % 30 / 10)::DECIMAL(4, 1) AS fixed,
    9007199254740990 + cbir_id % 6 AS huge,
    ['Ear', 'ear', 'a AND b', 'it''s', NULL][cbir_id % 5 + 1] AS site,
    DATE '2020-01-01' + cbir_id::INTEGER AS date,
    TIMESTAMPTZ '2020-01-01 00:00:00+00' + INTERVAL (cbir_id) HOUR AS seen,
    cbir_id % 2 AS random
"""
SIZE = '"size ""MM"" ä"'
NUMERIC = ["visits", "VISITS", SIZE, SIZE, "single", "fixed", "huge", "cbir_id", "age"]
CONSTANTS = ["0", "0.0", "-0.0", "3", "-2", "2.5", "2.", ".1", "1.1", "25e-1", "450", "9007199254740993"]
OTHERS = [
    "site = 'ear'",
    "site IN ('a AND b', 'it''s')",
    "site IS NULL",
    "site ILIKE 'E%'",
    "visits::VARCHAR NOT IN ('3', '4')",
    "visits NOT BETWEEN 2 AND 9",
    "date BETWEEN DATE '2020-03-01' AND '2021-06-01'",
    "path LIKE '%7.png'",
    "visits > age",
    "visits > 3 IS NOT NULL",
    "true",
]
UNSTEADY = ["age % 2 = 0", "age > 40 -- AND age < 0\n", "lower(site) = 'ear' AND age < 30"]


@pytest.fixture(scope="module")
def clinic(drawn, tmp_path_factory):
    with cbirdb.connect(shutil.copy(drawn, tmp_path_factory.mktemp("filters"))) as con:
        con.execute(f"CREATE TABLE extra AS SELECT parse_filename(path) AS image, {COLUMNS} FROM cbir_images")
        images = cbirdb.Collection(con)
        images.add_metadata(table="extra", key="image")
        yield images


@pytest.fixture
def scans(monkeypatch):
    """The conditions that a filter has left to DuckDB."""
    asked, matching = [], filters.matching_ids
    monkeypatch.setattr(
        filters, "matching_ids", lambda db, where, **rest: asked.append(where) or matching(db, where, **rest)
    )
    return asked


def by_duckdb(con, condition):
    sql = f"SELECT cbir_id FROM cbir_images JOIN cbir_metadata USING (cbir_id) WHERE {condition}"
    return {image for (image,) in con.execute(sql).fetchall()} - {1}


def by_sql(con, condition):
    sql = "SELECT cbir_id FROM cbir_search(1, 1000, metric := 'cosine', same_case := true, filter := ?)"
    return {image for (image,) in con.execute(sql, [condition]).fetchall()}


def by_python(images, condition):
    return set(images.search(1, 1000, metric="cosine", same_case=True, where=condition).ids)


def random_condition(rng, depth=0):
    def number():
        stored = np.sin(rng.integers(1, 900)) * 7
        return rng.choice([rng.choice(CONSTANTS), repr(float(stored)), f"{stored:.20f}", f"{stored:.3f}"])

    def part():
        column, draw = rng.choice(NUMERIC), rng.random()
        if draw < 0.55:
            return f"{column} {rng.choice(['<', '<=', '=', '>=', '>', '>', '<', '!='])} {number()}"
        if draw < 0.7:
            return f"{column} between {number()} and {number()}"
        if draw < 0.9 or depth:
            return rng.choice(OTHERS)
        return f"({random_condition(rng, 1)})"

    joins = rng.choice([" AND ", " and ", "\nAND NOT ", " OR "], rng.integers(3), p=[0.5, 0.3, 0.1, 0.1])
    return part() + "".join(join + part() for join in joins)


def test_random_conditions_keep_what_duckdb_keeps(clinic):
    rng, sizes = np.random.default_rng(0), set()
    for number in range(400):
        condition = random_condition(rng)
        expected = by_duckdb(clinic.con, condition)
        found = by_sql(clinic.con, condition) if number % 4 == 0 else by_python(clinic, condition)
        assert found == expected, condition
        sizes.add(len(expected))
    assert len(sizes) > 100


@pytest.mark.parametrize("condition", UNSTEADY)
def test_python_takes_any_condition(clinic, condition):
    assert by_python(clinic, condition) == by_duckdb(clinic.con, condition)


def test_a_range_reads_no_table_and_another_steady_condition_reads_it_once(clinic, scans):
    for low in "1", "2.25", "-35e-1":
        condition = f"visits >= {low} AND site <> 'Ear' AND {SIZE} BETWEEN {low} AND 6.5 AND visits < 12"
        assert by_python(clinic, condition) == by_duckdb(clinic.con, condition) != set()
    assert scans == ["site <> 'Ear'"]


def test_a_constant_within_rounding_of_a_value_is_left_to_duckdb(clinic, scans):
    condition = f"{SIZE} <= {np.sin(7) * 7:.19f}"
    assert by_python(clinic, condition) == by_duckdb(clinic.con, condition)
    assert scans == [condition]


def test_a_condition_that_can_change_is_worked_out_for_each_search(clinic):
    assert by_python(clinic, "random() < 0.5") != by_python(clinic, "random() < 0.5")
    clinic.con.execute("CREATE TEMP TABLE chosen AS SELECT 5 AS image")
    for chosen in {5}, {5, 6}:
        assert by_python(clinic, "cbir_id IN (FROM chosen)") == chosen
        clinic.con.execute("INSERT INTO chosen VALUES (6)")


def test_a_time_is_read_in_the_caller_s_zone(clinic):
    found = []
    for zone in "Asia/Tokyo", "America/Lima":
        clinic.con.execute(f"SET TimeZone = '{zone}'")
        found.append(by_python(clinic, "seen < '2020-01-03'"))
        assert found[-1] == by_duckdb(clinic.con, "seen < '2020-01-03'")
    assert found[0] != found[1]


def test_a_change_of_the_metadata_changes_what_a_filter_keeps(changing):
    condition = "age > 80 AND dx = 'a'"
    before = by_sql(changing.con, condition)
    changing.con.execute("CREATE TABLE later AS SELECT image, age - 3 AS age, 'a' AS dx FROM cbir_metadata")
    changing.add_metadata(table="later", key="image")
    assert before != by_sql(changing.con, condition) == by_duckdb(changing.con, condition)


def test_a_stray_id_in_the_metadata_is_passed_over(changing):
    expected = by_duckdb(changing.con, "age > 80")
    changing.con.execute("INSERT INTO cbir_metadata_merged (cbir_id, age) VALUES (1e15, 99), (-1e15, 99)")
    assert by_sql(changing.con, "age > 80") == by_sql(changing.con, "NOT age <= 80") == expected


def test_a_lateral_join_obeys_its_filter_and_among_together(lesions, brute):
    rows = lesions.con.execute(
        "SELECT i.range, list(cbir_id ORDER BY rank) FROM range(1, 30) i, "
        "LATERAL cbir_search(i.range, among := range(500), filter := 'cbir_id > 300') GROUP BY ALL"
    ).fetchall()
    assert dict(rows) == {image: brute.search(image, among=range(301, 500)) for image in range(1, 30)}


@pytest.mark.parametrize(
    "condition",
    ["", "age > 3 AND", "age > 3) OR (age < 3", "agee > 3", "age > 3 AND dx = 4", "true; DROP TABLE extra"],
)
def test_a_faulty_condition_is_named(clinic, condition):
    with pytest.raises(CbirError, match=r"the condition .* does not work"):
        by_python(clinic, condition)
    with pytest.raises(duckdb.Error, match=r"the condition .* does not work|the filter .* is not"):
        by_sql(clinic.con, condition)
    assert clinic.con.execute("SELECT count(*) FROM extra").fetchall() == [(900,)]


@pytest.mark.parametrize("condition", [True, "seen < '2020-01-03'", "age > getvariable('least')", *UNSTEADY])
def test_sql_refuses_a_filter_that_it_might_read_otherwise_than_the_caller(clinic, condition):
    with pytest.raises(duckdb.Error, match="or use among"):
        by_sql(clinic.con, condition)
