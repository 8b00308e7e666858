"""The numbers of whatever was learned, by owner."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from cbirdb.arrays import Array
from cbirdb.store.database import Database


def save_arrays(db: Database, owner: str, arrays: Mapping[str, Array]) -> None:
    """In place of those that the owner had."""
    db.rows("DELETE FROM cbir_arrays WHERE owner = ?", [owner])
    for name, array in arrays.items():
        numbers = pa.ListArray.from_arrays([0, np.size(array)], np.ravel(array).astype(np.float64))
        shape = pa.array([np.shape(array)], pa.list_(pa.int64()))
        db.insert(
            "cbir_arrays", pa.table({"owner": [owner], "name": [name], "shape": shape, "numbers": numbers})
        )


def read_arrays(db: Database, owner: str) -> dict[str, Array]:
    rows = db.arrow("SELECT name, shape, numbers FROM cbir_arrays WHERE owner = ?", [owner])
    return {
        name.as_py(): np.array(numbers.values.to_numpy()).reshape(shape.as_py())
        for name, shape, numbers in zip(*rows.columns, strict=True)
    }
