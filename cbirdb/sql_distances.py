"""The distances as SQL functions of two lists."""

import numpy as np
import pyarrow as pa

from cbirdb.arrays import Array
from cbirdb.distances import COSINE, DISTANCES, GAUSSIAN, Distance, paired
from cbirdb.errors import CbirError

# cbir_bhattacharyya takes histograms; the form for Gaussians has the kind in its name.
FUNCTIONS = {f"cbir_{d.name}{'_gaussian' * (d.code == GAUSSIAN)}": d for d in DISTANCES}


def between_lists(names: pa.ChunkedArray, left: pa.ChunkedArray, right: pa.ChunkedArray) -> pa.Array:
    """The distance between each row's two lists. DuckDB leaves out the rows where either is NULL."""
    if not len(names):
        return pa.array([], pa.float64())
    name = names[0].as_py()
    left, right = left.combine_chunks(), right.combine_chunks()
    lengths = left.value_lengths().to_numpy()
    if (lengths != right.value_lengths().to_numpy()).any():
        raise CbirError(f"{name} needs two lists of the same length.")
    distances = np.empty(len(lengths))
    for length in np.unique(lengths):
        rows = lengths == length
        sides = (_checked(name, side if rows.all() else side.filter(rows)) for side in (left, right))
        distances[rows] = paired(FUNCTIONS[name].code, *sides)
    return pa.array(distances)


def _checked(name: str, lists: pa.Array) -> Array:
    distance: Distance = FUNCTIONS[name]
    rows: Array = lists.flatten().to_numpy(zero_copy_only=False, writable=True).reshape(len(lists), -1)
    if not rows.size or not np.isfinite(rows).all():
        raise CbirError(f"{name} needs lists of finite numbers, neither empty nor holding NULL.")
    if distance.code == COSINE and not rows.any(axis=1).all():
        raise CbirError(f"{name} is not defined for a list of zeros.")
    if distance.code == GAUSSIAN and (
        rows.shape[1] != 12 or (np.linalg.eigvalsh(rows[:, 3:].reshape(-1, 3, 3)) <= 0).any()
    ):
        raise CbirError(f"{name} needs 12 numbers a side: a mean, then a positive definite 3 x 3 covariance.")
    if distance.kinds == ("histogram",):
        sums = rows.sum(axis=1, keepdims=True)
        if rows.min() < 0 or not sums.all():
            raise CbirError(f"{name} compares histograms: no value may be negative, and not all may be 0.")
        # Counts become shares. Stored histograms are left as they are, so that SQL agrees with search.
        rows /= np.where(abs(sums - 1) > 1e-5, sums, 1)
    return rows
