"""Every image's nearest images, as a table that any client can read."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from cbirdb.errors import CbirError
from cbirdb.index.bitmaps import ids_of
from cbirdb.progress import Progress
from cbirdb.search.batch import Batch, Neighbours
from cbirdb.search.query import Query
from cbirdb.search.search import Search
from cbirdb.search.snapshot import Snapshot
from cbirdb.store.database import Database

_ROWS_AT_ONCE = 250_000


@dataclass(frozen=True)
class NeighborsReport:
    metric: str
    images: int
    rows: int
    trained: bool

    def __str__(self) -> str:
        text = f"Stored {self.rows:,} neighbours of {self.images:,} images ({self.metric}) in cbir_neighbors."
        caution = (
            "That metric has learned the stored labels, so neighbours agree with them more than new images'."
        )
        return f"{text}\n{caution}" if self.trained else text


def store_neighbors(db: Database, snapshot: Snapshot, query: Query, progress: Progress) -> NeighborsReport:
    """In place of the metric's earlier rows, all or nothing. `among` chooses the queries too."""
    name = snapshot.metrics.resolve(query.metric)
    ids = snapshot.space(snapshot.metrics[name].terms).ids if name in snapshot.metrics else np.empty(0, int)
    if query.among is not None:
        ids = np.intersect1d(ids, ids_of(np.frombuffer(query.among, np.uint8)), assume_unique=True)
    if not len(ids):
        raise CbirError("there are no images to find neighbours for: ingest some, or widen the condition.")
    batch = Batch(Search(replace(query, image=int(ids[0])), snapshot, name))
    done, rows, waiting = 0, 0, []
    with db.write():
        db.rows("DELETE FROM cbir_neighbors WHERE metric = ?", [name])
        for found in batch.each(ids):
            waiting.append(_as_rows(name, found))
            done, before, rows = done + len(found.queries), rows, rows + len(waiting[-1])
            progress("searching", done, len(ids))
            if rows // _ROWS_AT_ONCE > before // _ROWS_AT_ONCE or done == len(ids):
                db.insert("cbir_neighbors", pa.concat_tables(waiting).combine_chunks())
                waiting.clear()
    return NeighborsReport(name, len(ids), rows, name in snapshot.metrics.trainings)


def _as_rows(metric: str, found: Neighbours) -> pa.Table:
    places = query, rank = np.nonzero(found.ids)
    columns = {"metric": pa.repeat(metric, len(rank)), "cbir_id": found.queries[query], "rank": rank + 1}
    return pa.table({**columns, "neighbor_id": found.ids[places], "distance": found.distances[places]})
