"""A collection's tables as Parquet files, a part at a time."""

import os
from pathlib import Path

import numpy as np
import pyarrow as pa

from cbirdb.arrays import Ids
from cbirdb.parquet.manifest import Manifest, part_file, pivots_file
from cbirdb.parquet.tables import MERGED, is_searched, own_tables
from cbirdb.progress import Progress, counted
from cbirdb.sqltext import identifier, literal
from cbirdb.store import terms, vectors
from cbirdb.store.database import Database

# A part is sorted in memory, and holds a range of ids, which is how the cache reads them.
PART_IMAGES, PART_BYTES = 32_768, 64 << 20
ROW_GROUP = 2048  # DuckDB's smallest
CLUSTERED_BY = 4  # pivots, each of which halves the rows: 16 row groups in a part
_PICTURE_BYTES = {"cbir_thumbnails": 8192, "cbir_masks": 2048}


def write_tables(db: Database, generation: Path, shard_count: int, progress: Progress) -> Manifest:
    shards, present = _shards(db, shard_count), db.tables()
    widths = _PICTURE_BYTES | {
        vectors.feature_table(name): 4 * feature.size for name, feature in vectors.stored_features(db).items()
    }
    pivots = np.unique([0, *(image for term in terms.stored_pivots(db).values() for image in term.ids)])
    tables, sizes = own_tables(db), {}
    for table, columns in counted(tables.items(), progress, "exporting", len(tables)):
        if is_searched(table) or table in (MERGED, *_PICTURE_BYTES):
            step = min(PART_IMAGES, PART_BYTES // widths.get(table, 1) + 1)
            sizes[table] = [
                [
                    _write_part(db, table, part, part_file(generation, table, shard, number))
                    for number, part in enumerate(np.split(ids, range(step, len(ids), step)))
                ]
                for shard, ids in enumerate(shards)
            ]
        else:
            empty = ", ".join(f"NULL::{kind} AS {name}" for name, kind in columns.items())
            query = (
                f"FROM {identifier(table)}" if table in present or not empty else f"SELECT {empty} LIMIT 0"
            )
            sizes[table] = [[_write(db, query, part_file(generation, table, 0, 0))]]
        if is_searched(table) and len(shards) > 1:
            _write_part(db, table, pivots, pivots_file(generation, table))
    return Manifest(generation.name, [_span(ids) for ids in shards], sizes)


def _shards(db: Database, count: int) -> list[Ids]:
    """Runs of whole cases in the order of their first ids, so that a shard's ids lie close together."""
    rows = db.arrow(
        "SELECT cbir_id, if(cbir_case IS NULL, cbir_id, first_id) FROM cbir_images LEFT JOIN "
        "(SELECT cbir_case, min(cbir_id) AS first_id FROM cbir_cases GROUP BY ALL) USING (cbir_case) "
        "ORDER BY 2"
    )
    ids, cases = (column.to_numpy() for column in rows.columns)
    shard = np.searchsorted(cases, cases) * min(count, len(ids)) // max(len(ids), 1)
    return [np.sort(part) for part in np.split(ids, np.flatnonzero(np.diff(shard)) + 1)]


def _span(ids: Ids) -> list[int]:
    return ids[[0, -1]].tolist() if len(ids) else [0, 0]


def _write_part(db: Database, table: str, ids: Ids, file: Path) -> int:
    name = "cbir_metadata" if table == MERGED else identifier(table)  # the view has the newest images too
    first, last = _span(ids)
    with db.lend(pa.table({"cbir_id": ids})) as lent:
        rows = f"FROM {name} WHERE cbir_id BETWEEN {first} AND {last}"
        if last - first >= len(ids):
            rows += f" AND cbir_id IN (FROM {lent})"
        if table.startswith("cbir_term_"):
            return _write(db, _clustered(rows), file, ROW_GROUP)
        narrow = table in ("cbir_items", "cbir_cases", MERGED)
        return _write(db, f"{rows} ORDER BY cbir_id", file, PART_IMAGES if narrow else ROW_GROUP)


def _clustered(rows: str) -> str:
    """In the order of a k-d tree. Parquet has no statistics on a list's elements, hence the columns."""
    pivots = range(1, CLUSTERED_BY + 1)
    query = f"SELECT *, {', '.join(f'distances[{n}] AS pivot_{n}' for n in pivots)}, 0 AS cell {rows}"
    for n in pivots:
        half = f"ntile(2) OVER (PARTITION BY cell ORDER BY pivot_{n}, cbir_id)"
        query = f"SELECT * REPLACE (2 * cell + {half} AS cell) FROM ({query})"
    return f"SELECT * EXCLUDE (cell) FROM ({query}) ORDER BY cell, cbir_id"


def _write(db: Database, query: str, file: Path, row_group: int = PART_IMAGES) -> int:
    file.parent.mkdir(exist_ok=True)
    db.rows(f"COPY ({query}) TO {literal(str(file))} (FORMAT parquet, ROW_GROUP_SIZE {row_group})")
    return synced(file)


def synced(file: Path) -> int:
    """Its size, once it is on the disk."""
    with file.open("r+b") as written:
        os.fsync(written.fileno())
    return file.stat().st_size
