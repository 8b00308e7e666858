"""The distances as SQL functions of two lists."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from cbirdb.arrays import Array, Ids
from cbirdb.distances import COSINE, DISTANCES, GAUSSIAN, measure
from cbirdb.errors import CbirError
from cbirdb.jit import inner_kernel, kernel
from cbirdb.store.database import Database

# cbir_bhattacharyya takes histograms; the form for Gaussians has the kind in its name.
FUNCTIONS = {f"cbir_{d.name}{'_gaussian' * (d.code == GAUSSIAN)}": d for d in DISTANCES}

# Casting a stored vector to DOUBLE[] takes far longer than its distance, so floats come as they are.
# DuckDB settles the CASE when it plans the statement.
_MACRO = r"""
CREATE OR REPLACE TEMP MACRO {name}(p, q) AS CASE
    WHEN regexp_full_match(typeof(p) || typeof(q), '((FLOAT|DOUBLE)\[\d*\])+') THEN {function}('{name}', p, q)
    ELSE {function}('{name}', p::DOUBLE[], q::DOUBLE[])
END;"""

_SOUND, _NOT_FINITE, _ZEROS, _NO_HISTOGRAM, _NO_GAUSSIAN = range(5)
_FAULTS = {
    _NOT_FINITE: "needs lists of finite numbers, neither empty nor holding NULL",
    _ZEROS: "is not defined for a list of zeros",
    _NO_HISTOGRAM: "compares histograms: no value may be negative, and not all may be 0",
    _NO_GAUSSIAN: "needs 12 numbers a side: a mean, then a positive definite 3 x 3 covariance",
}


def register_distances(db: Database, create: Callable[..., str]) -> None:
    """`create` takes the arguments of `create_function` but the name, which it returns."""
    function = create(between_lists, None, "DOUBLE", type="arrow")
    db.rows("".join(_MACRO.format(name=name, function=function) for name in FUNCTIONS))


def between_lists(names: pa.ChunkedArray, left: pa.ChunkedArray, right: pa.ChunkedArray) -> pa.ChunkedArray:
    """The distance between each row's two lists. DuckDB leaves out the rows where either is NULL."""
    batches = pa.table({"left": left, "right": right}).to_batches()
    found = [_of_batch(names[0].as_py(), *batch.columns) for batch in batches if len(batch)]
    return pa.chunked_array(found, pa.float64())


def _of_batch(name: str, left: pa.Array, right: pa.Array) -> Array:
    distance, lengths = FUNCTIONS[name], left.value_lengths().to_numpy().astype(np.int64)
    if (lengths != right.value_lengths().to_numpy()).any():
        raise CbirError(f"{name} needs two lists of the same length.")
    sides = [side.flatten().to_numpy(zero_copy_only=False) for side in (left, right)]  # NULL becomes NaN
    distances, fault = _measured(distance.code, distance.kinds == ("histogram",), lengths, *sides)
    if not fault and distance.code == GAUSSIAN and not all(map(_positive_definite, sides)):
        fault = _NO_GAUSSIAN
    if fault:
        raise CbirError(f"{name} {_FAULTS[fault]}.")
    return distances


def _positive_definite(gaussians: Array) -> bool:
    covariances = gaussians.reshape(-1, 4, 3)[:, 1:].astype(np.float64)
    return bool((np.linalg.eigvalsh(covariances) > 0).all())


@kernel
def _measured(code: int, are_histograms: bool, lengths: Ids, left: Array, right: Array) -> tuple[Array, int]:
    """The distances between lists that lie end to end, or the first fault."""
    distances, room, start = np.empty(len(lengths)), np.empty((2, lengths.max())), 0
    for row, length in enumerate(lengths):
        p, q, end = room[0, :length], room[1, :length], start + length
        fault = _load(code, are_histograms, left[start:end], p)
        fault = fault or _load(code, are_histograms, right[start:end], q)
        if fault:
            return distances, fault
        distances[row], start = measure(code, p, q), end
    return distances, _SOUND


@inner_kernel
def _load(code: int, is_histogram: bool, given: Array, into: Array) -> int:
    """Copy one list in float64, and say what is wrong with it."""
    total, finite, negative, filled = 0.0, True, False, False
    for i in range(len(given)):
        into[i] = given[i]
        total += into[i]
        finite &= abs(given[i]) < np.inf
        negative |= given[i] < 0
        filled |= given[i] != 0
    if not len(given) or not finite:
        return _NOT_FINITE
    if code == COSINE and not filled:
        return _ZEROS
    if code == GAUSSIAN and len(given) != 12:
        return _NO_GAUSSIAN
    if is_histogram and (negative or not filled):
        return _NO_HISTOGRAM
    # Counts become shares. Stored histograms are left as they are, so that SQL agrees with search.
    if is_histogram and abs(total - 1) > 1e-5:
        for i in range(len(into)):
            into[i] /= total
    return _SOUND
