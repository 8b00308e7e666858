"""What a search from Python returns."""

import base64
import html
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import pyarrow as pa

from cbirdb.read.thumbnails import thumbnail
from cbirdb.search.query import Query
from cbirdb.search.searcher import Ranking
from cbirdb.store import images
from cbirdb.store.database import Database

SHOWN_IN_NOTEBOOK = 50


class Results:
    """The nearest images, nearest first. Metadata and thumbnails are read when they are asked for."""

    def __init__(self, query: Query, ranking: Ranking, using: Callable[[], AbstractContextManager[Database]]):
        self.ids: list[int] = ranking.ids.tolist()
        self.distances: list[float] = ranking.distances.tolist()
        self.paths = ranking.paths
        self.stats = ranking.stats
        self.doubtful = ranking.doubtful
        self._query, self._ranking, self._using = query, ranking, using

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        yield from self.to_arrow().to_pylist()

    def __repr__(self) -> str:
        return f"<Results: {len(self)} images; {self.stats}>"

    def to_arrow(self) -> pa.Table:
        """rank, cbir_id, distance and path, then the metadata."""
        ranked = {"rank": np.arange(1, len(self) + 1), "cbir_id": self._ranking.ids}
        ranked |= {"distance": self._ranking.distances, "path": pa.array(self.paths, pa.string())}
        with self._using() as db, db.lend(pa.table(ranked)) as found:
            return db.arrow(f"FROM {found} LEFT JOIN cbir_metadata USING (cbir_id) ORDER BY rank")

    def to_pandas(self) -> Any:
        return self.to_arrow().to_pandas()

    def thumbnails(self) -> list[bytes]:
        """A JPEG for each result."""
        with self._using() as db:
            return images.read_thumbnails(db, self.ids)

    def query_thumbnail(self) -> bytes:
        if self._ranking.picture is not None:
            return thumbnail(self._ranking.picture)
        with self._using() as db:
            return images.read_thumbnails(db, [int(self._query.image)])[0]  # type: ignore[arg-type]

    def labels(self) -> list[list[str]]:
        with self._using() as db:
            return images.read_labels(db, self.ids)

    def _repr_html_(self) -> str:
        with self._using() as db:
            shown = self.ids[:SHOWN_IN_NOTEBOOK]
            rows = zip(
                images.read_thumbnails(db, shown), images.read_labels(db, shown), self.distances, strict=False
            )
        figures = (
            '<figure style="display:inline-block;margin:4px;width:128px;vertical-align:top">'
            f'<img width="128" src="data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}">'
            f"<figcaption>{rank}. {html.escape(', '.join(labels))}<br>{distance:.4g}</figcaption></figure>"
            for rank, (jpeg, labels, distance) in enumerate(rows, 1)
        )
        return f"<div>{''.join(figures)}<p>{html.escape(str(self.stats))}</p></div>"
