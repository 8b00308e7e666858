"""What a search from Python returns."""

import base64
import html
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from cbirdb.errors import CbirError
from cbirdb.output.geojson import hits_on_slides, write_hits
from cbirdb.read.thumbnails import thumbnail
from cbirdb.search.diagnoses import CASES_SHOWN, diagnose
from cbirdb.search.query import Query
from cbirdb.search.search import Ranking
from cbirdb.store import images
from cbirdb.store.database import Database

if TYPE_CHECKING:
    from cbirdb.output.sheet import Block

SHOWN_IN_NOTEBOOK = 50
PLAUSIBLE = 0.05  # the least share of a diagnosis that a sheet shows cases of


class Results:
    """The nearest images, nearest first. Metadata and thumbnails are read when they are asked for."""

    def __init__(self, query: Query, ranking: Ranking, using: Callable[[], AbstractContextManager[Database]]):
        self.ids: list[int] = ranking.ids.tolist()
        self.distances: list[float] = ranking.distances.tolist()
        self.paths = ranking.paths
        self.stats = ranking.stats
        self.picture = ranking.search.picture if ranking.search else None  # None for a stored image
        self.doubtful = bool(ranking.search and ranking.search.subject.doubtful)
        self.query, self._ranking, self._using = query, ranking, using

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        yield from self.to_arrow().to_pylist()

    def __repr__(self) -> str:
        return f"<Results: {len(self)} images; {self.stats}>"

    def to_arrow(self, why: bool = False) -> pa.Table:
        """rank, cbir_id, distance and path, then the metadata. `why` adds the terms' shares, as cbir_why."""
        ranked = {"rank": np.arange(1, len(self) + 1), "cbir_id": self._ranking.ids}
        ranked |= {"distance": self._ranking.distances, "path": pa.array(self.paths, pa.string())}
        if why:
            ranked["cbir_why"] = pa.array(map(_worded, self.why()), pa.string())
        with self._using() as db, db.lend(pa.table(ranked)) as found:
            return db.arrow(f"FROM {found} LEFT JOIN cbir_metadata USING (cbir_id) ORDER BY rank")

    def to_pandas(self) -> Any:
        return self.to_arrow().to_pandas()

    def thumbnails(self) -> list[bytes]:
        """A JPEG for each result."""
        with self._using() as db:
            return images.read_thumbnails(db, self.ids)

    def query_thumbnail(self) -> bytes:
        if self.picture is not None:
            return thumbnail(self.picture)
        if not isinstance(self.query.image, int | np.integer):
            raise CbirError("the collection has no images, so there is nothing to show: ingest some first.")
        with self._using() as db:
            return images.read_thumbnails(db, [int(self.query.image)])[0]

    def why(self) -> list[dict[str, float]]:
        """For each result, each term's share of its distance."""
        return self._ranking.why()

    def by_diagnosis(self, k: int | None = None) -> "Differential":
        """Each diagnosis with its calibrated share and its k nearest cases, the likeliest first."""
        found = diagnose(self._ranking, CASES_SHOWN if k is None else k)
        return Differential(
            Diagnosis(label, share, Results(self.query, cases, self._using)) for label, share, cases in found
        )

    def write_geojson(self, folder: str | os.PathLike[str]) -> list[Path]:
        """The results that are tiles, in a file for each slide that QuPath can open."""
        with self._using() as db:
            return write_hits(hits_on_slides(db, self.ids, self.distances), Path(folder))

    def blocks(self, heading: str) -> "list[Block]":
        """What a sheet draws of them."""
        from cbirdb.output.sheet import search_block

        return [search_block(heading, self)]

    def seen_in_training(self) -> bool:
        """Whether the metric learned this stored image's label, which its results will then repeat."""
        subject = self._ranking.search.subject.id if self._ranking.search else None
        if subject is None or self.stats.training is None:
            return False
        with self._using() as db:
            sql = "SELECT 1 FROM cbir_trained_on WHERE training_id = ? AND cbir_id = ?"
            return bool(db.value(sql, [self.stats.training, subject]))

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


def _worded(why: dict[str, float]) -> str:
    """The largest share first, since a narrow column shows little more."""
    return ", ".join(f"{term} {why[term]:.0%}" for term in sorted(why, key=lambda term: -why[term]))


class Diagnosis(NamedTuple):
    label: str
    share: float
    cases: Results

    @property
    def heading(self) -> str:
        """Never 100%, which is not known."""
        return f"{self.label}: {'>99%' if self.share > 0.99 else format(self.share, '.0%')}"


class Differential(list[Diagnosis]):
    """What else it could be."""

    def plausible(self) -> list[Diagnosis]:
        return [diagnosis for diagnosis in self if diagnosis.share >= PLAUSIBLE] or self[:1]

    def to_arrow(self, why: bool = False) -> pa.Table:
        """cbir_diagnosis and cbir_share, then the columns of each plausible one's cases."""
        tables = []
        for label, share, cases in self.plausible():
            table = cases.to_arrow(why).add_column(0, "cbir_share", pa.repeat(share, len(cases)))
            tables.append(table.add_column(0, "cbir_diagnosis", pa.repeat(label, len(cases))))
        return pa.concat_tables(tables)

    def blocks(self, heading: str) -> "list[Block]":
        return [
            block for each in self.plausible() for block in each.cases.blocks(f"{each.heading} for {heading}")
        ]
