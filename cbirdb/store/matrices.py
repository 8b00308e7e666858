"""Moving rows of numbers between NumPy and tables that have a cbir_id and one array column."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from cbirdb.arrays import Array, Ids
from cbirdb.sqltext import identifier
from cbirdb.store.database import Database

BATCH = 8192  # rows


def as_column(matrix: Array) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(pa.array(matrix.ravel()), matrix.shape[1])


def read_ids(db: Database, sql: str, parameters: tuple[object, ...] = ()) -> Ids:
    """The sorted values of a query's one column."""
    [column] = db.con.execute(sql, parameters).fetchnumpy().values()
    return np.sort(np.asarray(column, np.int64))


def delete_rows(db: Database, tables: Iterable[str], ids: Ids) -> None:
    with db.lend(pa.table({"cbir_id": ids})) as doomed:
        for table in tables:
            db.rows(f"DELETE FROM {identifier(table)} WHERE cbir_id IN (FROM {doomed})")


def read_batches(
    db: Database, table: str, column: str, ids: Ids, size: int = BATCH
) -> Iterator[tuple[Ids, Array]]:
    """The rows of these sorted ids, in order and in bounded memory. The table must have them all."""
    for start in range(0, len(ids), size):
        wanted = ids[start : start + size]
        with db.lend(pa.table({"cbir_id": wanted})) as lent:
            # The range lets DuckDB pass over whole row groups.
            sql = f"SELECT cbir_id, {column} FROM {identifier(table)} WHERE cbir_id BETWEEN ? AND ?"
            if wanted[-1] - wanted[0] >= len(wanted):
                sql += f" AND cbir_id IN (FROM {lent})"
            rows = db.arrow(sql, [int(wanted[0]), int(wanted[-1])])
        matrix = rows[column].combine_chunks().flatten().to_numpy().reshape(len(wanted), -1)
        yield wanted, matrix[np.argsort(rows["cbir_id"].to_numpy(), kind="stable")]
