"""The SQL distances give one value, or one error, whatever types their lists have."""

from itertools import product

import duckdb
import numpy as np
import pytest
from scipy.spatial.distance import cosine, euclidean, jensenshannon

import cbirdb

TYPES = "FLOAT[3]", "FLOAT[]", "DOUBLE[3]", "DOUBLE[]", "BIGINT[]", "DECIMAL(12, 1)[]", "VARCHAR"
P, Q = [2**24, 3, 0], [1, 2**23 + 1, 5]  # exact in float32, though their sums and squares are not


@pytest.fixture(scope="module")
def con():
    with cbirdb.connect() as con:
        yield con


@pytest.mark.parametrize(
    ("name", "expected"),
    [("euclidean", euclidean), ("cosine", cosine), ("jensen_shannon", lambda p, q: jensenshannon(p, q) ** 2)],
)
def test_the_arithmetic_is_in_doubles_for_every_pair_of_types(con, name, expected):
    calls = (f"cbir_{name}({P}::{left}, {Q}::{right})" for left, right in product(TYPES, repeat=2))
    [found] = con.execute(f"SELECT {', '.join(calls)}").fetchall()
    np.testing.assert_allclose(found, expected(np.float64(P), np.float64(Q)), rtol=1e-12)


def test_a_null_array_among_others_gives_null_and_moves_no_row(con):
    rows = "(SELECT i, if(i % 3, [i, 0], NULL)::FLOAT[] AS v FROM range(2100) r(i))"
    sql = f"SELECT cbir_euclidean(v::FLOAT[2], [0, 0]::FLOAT[2]) FROM {rows} ORDER BY i"
    assert con.execute(sql).fetchall() == [(i if i % 3 else None,) for i in range(2100)]


@pytest.mark.parametrize(
    ("name", "right", "message"),
    [
        ("euclidean", "[1, 2, 3]::FLOAT[3]", "same length"),
        ("euclidean", "[1, NULL]::FLOAT[2]", "finite numbers"),
        ("intersection", "['1', 'inf']::FLOAT[2]", "finite numbers"),
        ("cosine", "['1', 'nan']::FLOAT[2]", "finite numbers"),
        ("cosine", "[0, 0]::FLOAT[2]", "list of zeros"),
        ("chi_square", "[0, 0]::FLOAT[2]", "not all may be 0"),
    ],
)
def test_floats_are_checked_too(con, name, right, message):
    with pytest.raises(duckdb.Error, match=message):
        con.execute(f"SELECT cbir_{name}([1, 2]::FLOAT[2], {right})").fetchall()


def test_a_covariance_must_be_positive_definite(con):
    good, flat = ([0, 0, 0, *np.diag([1, 1, last]).ravel().tolist()] for last in (1, 0))
    with pytest.raises(duckdb.Error, match="positive definite"):
        con.execute(f"SELECT cbir_bhattacharyya_gaussian({good}, {flat})").fetchall()
