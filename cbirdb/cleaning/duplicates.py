"""The files that show one picture. Search proposes pairs, and their thumbnails decide."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from cbirdb.arrays import Array, Ids
from cbirdb.cleaning.likeness import detail_of, likeness
from cbirdb.metadata.copies import records_of_copies
from cbirdb.metric import Metric, Term
from cbirdb.progress import Progress, counted
from cbirdb.search.batch import Batch
from cbirdb.search.query import Query, pack
from cbirdb.search.search import Search
from cbirdb.search.searcher import Searcher
from cbirdb.sqltext import script
from cbirdb.store import images
from cbirdb.store.database import Database
from cbirdb.store.metrics import UNTRAINED

if TYPE_CHECKING:
    from cbirdb.output.sheet import Block

SAME_PICTURE = 0.6  # most copies reach 0.9, and unrelated pictures stay under 0.5
NEIGHBOURS = 5
# Resizing and compression change a copy's texture, and recolouring its colours, so each is searched alone.
ASPECTS = (("color", "gray"), ("lbp", "sobel", "tamura"))
BATCH = 4096  # images or pairs whose thumbnails are in memory at once
GROUPS_SHOWN, FILES_SHOWN = 20, 11  # on a sheet


@dataclass(frozen=True)
class Duplicates:
    rows: pa.Table  # one for each file
    blank: int  # images left out
    thumbnails: Mapping[int, bytes]  # of the images that a sheet shows

    def to_arrow(self) -> pa.Table:
        return self.rows

    def __len__(self) -> int:
        """The number of groups."""
        return len(pc.unique(self.rows["copy_group"]))

    def __str__(self) -> str:
        disagreeing = pc.unique(self.rows.filter(pc.field("disagree").is_valid())["copy_group"])
        text = "Found no duplicates."
        if len(self):
            text = (
                f"Groups of copies: {len(self):,}, with {len(self.rows):,} files. "
                f"Groups that disagree: {len(disagreeing):,}."
            )
        return text + (f" Images too blank to compare: {self.blank:,}." if self.blank else "")

    def __repr__(self) -> str:
        return f"<Duplicates: {self}>"

    def blocks(self) -> "list[Block]":
        """What a sheet draws: a group in each row."""
        from cbirdb.output.sheet import Block, Card

        blocks = []
        for files in _shown(self.rows):
            cards = [
                Card(
                    self.thumbnails[f["cbir_id"]],
                    f["label"] or "",
                    f["cbir_case"] or "",
                    PurePath(f["path"]).name,
                )
                for f in files
            ]
            trouble = f": the {files[0]['disagree']} disagree" if files[0]["disagree"] else ""
            blocks.append(Block(f"Group {files[0]['copy_group']}{trouble}", cards[0], cards[1:]))
        return blocks


def _shown(rows: pa.Table) -> Iterator[list[dict[str, Any]]]:
    first = rows.filter(pc.field("copy_group") <= GROUPS_SHOWN).to_pylist()
    return (list(islice(files, FILES_SHOWN)) for _, files in groupby(first, lambda file: file["copy_group"]))


def find_duplicates(db: Database, searcher: Searcher, progress: Progress) -> Duplicates:
    everything = images.all_ids(db)
    details = counted(_details(db, everything), progress, "reading thumbnails", len(everything))
    ids = everything[np.array([detail is not None for detail in details], bool)]

    pairs = np.concatenate([_neighbours(searcher, db.version(), ids, aspect, progress) for aspect in ASPECTS])
    pairs = np.unique(np.sort(pairs, axis=1), axis=0)
    scores = np.fromiter(counted(_likenesses(db, pairs), progress, "comparing pairs", len(pairs)), float)
    same = scores >= SAME_PICTURE

    with (
        db.lend(_groups(ids, pairs[same], scores[same])) as groups,
        db.lend(records_of_copies(db)) as records,
    ):
        rows = db.arrow(script("duplicates").format(groups=groups, records=records))
    shown = [file["cbir_id"] for files in _shown(rows) for file in files]
    thumbnails = dict(zip(shown, images.read_thumbnails(db, shown), strict=True))
    return Duplicates(rows, len(everything) - len(ids), thumbnails)


def _neighbours(
    searcher: Searcher, version: int, ids: Ids, features: tuple[str, ...], progress: Progress
) -> Array:
    """Pair x 2: each of the images with its nearest among them, by these histograms."""
    pairs, done = [np.empty((0, 2), np.int64)], 0
    if len(ids):
        metric = Metric(tuple(Term(name, "jensen_shannon") for name in features))
        query = Query(int(ids[0]), NEIGHBOURS, same_case=True, among=pack(ids))
        for found in Batch(Search(query, searcher.snapshot(version), UNTRAINED, metric)).each(ids):
            pairs.append(np.column_stack([found.queries[np.nonzero(found.ids)[0]], found.ids[found.ids > 0]]))
            done += len(found.queries)
            progress(f"searching by {features[0]}", done, len(ids))
    return np.concatenate(pairs)


def _details(db: Database, ids: Ids) -> Iterator[Array | None]:
    for start in range(0, len(ids), BATCH):
        yield from map(detail_of, images.read_thumbnails(db, ids[start : start + BATCH].tolist()))


def _likenesses(db: Database, pairs: Array) -> Iterator[float]:
    for start in range(0, len(pairs), BATCH):
        ids, places = np.unique(pairs[start : start + BATCH], return_inverse=True)
        details = [detail for detail in _details(db, ids) if detail is not None]
        yield from (likeness(details[first], details[second]) for first, second in places.reshape(-1, 2))


def _groups(ids: Ids, pairs: Array, scores: Array) -> pa.Table:
    """Each image's component among the pairs, and its best likeness to another, NULL if it is in no pair."""
    places, best = np.searchsorted(ids, pairs), np.zeros(len(ids))
    np.maximum.at(best, places, scores[:, None])
    _, component = connected_components(coo_array((scores, places.T), (len(ids), len(ids))), directed=False)
    return pa.table({"cbir_id": ids, "component": component, "likeness": pa.array(best, mask=best == 0)})
