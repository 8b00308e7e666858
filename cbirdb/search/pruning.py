"""Running sql/prune.sql over a layout's blocks."""

import threading

import numpy as np
import pyarrow as pa

from cbirdb.arrays import Ids, Vector
from cbirdb.index.layout import LEAD_AXES, Layout
from cbirdb.sqltext import script
from cbirdb.store.database import Connection
from cbirdb.store.matrices import as_column


class BlockTable:
    """The blocks as a temporary table, which even a read-only database can have. Each search that runs at
    the same time takes a cursor, and a copy, of its own."""

    def __init__(self, con: Connection, layout: Layout) -> None:
        self._con, self._layout = con, layout
        self._idle: list[Connection] = []
        self._lock = threading.Lock()

    def _open(self) -> Connection:
        with self._lock:
            cursor = self._con.cursor()
        centres, reaches = self._layout.centres, self._layout.reaches
        blocks = pa.table({"block": np.arange(len(centres)), "centre": as_column(centres), "reach": reaches})
        cursor.register("cbir_new_blocks", blocks)
        cursor.execute("CREATE TEMP TABLE cbir_blocks AS FROM cbir_new_blocks")
        # For this cursor alone. The statement has one plan, and looking for a better one costs more than it.
        cursor.execute("PRAGMA disable_optimizer")
        cursor.execute(f"PREPARE cbir_prune AS {script('prune').format(axes=LEAD_AXES)}")
        return cursor

    def within(self, point: Vector, radius: float) -> Ids:
        """The blocks that can hold a row within the radius of the point."""
        try:
            cursor = self._idle.pop()
        except IndexError:
            cursor = self._open()
        found = cursor.execute(f"EXECUTE cbir_prune('{point.tolist()}', '{radius}')").fetchnumpy()
        self._idle.append(cursor)
        return np.array(found["block"], np.int64)
