"""Running sql/prune.sql over a layout's cells."""

import threading
from typing import Any

import numpy as np
import pyarrow as pa

from cbirdb.arrays import Ids, Vector
from cbirdb.index.layout import LEAD_AXES, Layout
from cbirdb.sqltext import script
from cbirdb.store.database import Connection
from cbirdb.store.matrices import as_column


class CellTable:
    """The cells as a temporary table, which even a read-only database can have. Each search that runs at
    the same time takes a cursor, and a copy, of its own."""

    def __init__(self, con: Connection, layout: Layout) -> None:
        self._con, self._layout = con, layout
        self._idle: list[tuple[Connection, Any]] = []
        self._lock = threading.Lock()

    def _open(self) -> tuple[Connection, Any]:
        with self._lock:
            cursor = self._con.cursor()
        cell = np.arange(len(self._layout.centres))
        cells = pa.table(
            {"cell": cell, "centre": as_column(self._layout.centres), "reach": self._layout.reaches}
        )
        cursor.register("cbir_new_cells", cells)
        cursor.execute("CREATE TEMP TABLE cbir_cells AS FROM cbir_new_cells")
        # For this cursor alone. The statement has one plan, and looking for a better one costs more than it.
        cursor.execute("PRAGMA disable_optimizer")
        return cursor, cursor.extract_statements(script("prune").format(axes=LEAD_AXES))[0]

    def within(self, point: Vector, radius: float) -> Ids:
        """The cells that can hold a row within the radius of the point, nearest first."""
        try:
            cursor, statement = self._idle.pop()
        except IndexError:
            cursor, statement = self._open()
        found = cursor.execute(statement, [point.tolist(), radius]).fetchnumpy()
        self._idle.append((cursor, statement))
        cells: Ids = found["cell"][found["to_centre"].argsort()]
        return cells
