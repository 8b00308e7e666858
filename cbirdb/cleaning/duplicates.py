"""The files that show one picture. Search proposes pairs, and their thumbnails decide."""

import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import chain, groupby, islice
from operator import add
from pathlib import PurePath
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from cbirdb.arrays import Array, Ids
from cbirdb.cleaning.details import DETAIL, details_of
from cbirdb.cleaning.likeness import likenesses
from cbirdb.learning.blas import single_threaded_blas
from cbirdb.metadata.copies import records_of_copies
from cbirdb.metric import Metric, Term
from cbirdb.progress import Progress, counted
from cbirdb.search.batch import Batch
from cbirdb.search.query import Query, pack
from cbirdb.search.search import Search
from cbirdb.search.searcher import Searcher
from cbirdb.search.snapshot import Snapshot
from cbirdb.sqltext import script
from cbirdb.store import images
from cbirdb.store.database import Database
from cbirdb.store.frugal import frugal
from cbirdb.store.metrics import UNTRAINED
from cbirdb.threads import batched, streamed

if TYPE_CHECKING:
    from cbirdb.output.sheet import Block

SAME_PICTURE = 0.6  # most copies reach 0.9, and unrelated pictures stay under 0.5
NEIGHBOURS = 5
# Resizing and compression change a copy's texture, and recolouring its colours, so each is searched alone.
ASPECTS = (("color", "gray"), ("lbp", "sobel", "tamura"))
THUMBNAILS_READ = 4096  # by one statement
THUMBNAILS_A_THREAD, PAIRS_A_THREAD = 16, 256  # at once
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
    with frugal(db):
        ids, copies = _find_copies(db, searcher, progress)
        with db.lend(_groups(ids, copies)) as groups, db.lend(records_of_copies(db)) as records:
            rows = db.arrow(script("duplicates").format(groups=groups, records=records))
    shown = [file["cbir_id"] for files in _shown(rows) for file in files]
    thumbnails = dict(zip(shown, images.read_thumbnails(db, shown), strict=True))
    return Duplicates(rows, images.count_images(db) - len(ids), thumbnails)


def _find_copies(db: Database, searcher: Searcher, progress: Progress) -> tuple[Ids, coo_array]:
    """The images that are not blank, and the likeness of the copies, as a graph on their places."""
    # Each thumbnail is decoded once. Its detail waits in a nameless file, as a million's take 5 GB.
    with single_threaded_blas(), tempfile.TemporaryFile() as scratch:
        ids = _write_details(db, scratch, progress)
        if not len(ids):
            return ids, coo_array((0, 0))
        snapshot = searcher.snapshot(db.version())
        near = reduce(add, (_neighbours(snapshot, ids, aspect, progress) for aspect in ASPECTS))
        return ids, _copies(np.asarray(np.memmap(scratch, DETAIL, "r")), (near + near.T).tocoo(), progress)


def _write_details(db: Database, scratch: IO[bytes], progress: Progress) -> Ids:
    """Gives the ids of the images written, which are those that are not blank."""
    everything = images.all_ids(db)
    jpegs = chain.from_iterable(
        images.read_thumbnails(db, ids) for ids in batched(map(int, everything), THUMBNAILS_READ)
    )
    detailed = [np.empty(0, bool)]
    shares = batched(counted(jpegs, progress, "reading thumbnails", len(everything)), THUMBNAILS_A_THREAD)
    for details, enough in streamed(details_of, shares):
        scratch.write(details[enough].data)
        detailed.append(enough)
    scratch.flush()
    return everything.compress(np.concatenate(detailed))


def _neighbours(snapshot: Snapshot, ids: Ids, features: tuple[str, ...], progress: Progress) -> csr_array:
    """Each image's nearest by these histograms, as a graph on the places in `ids`."""
    metric = Metric(tuple(Term(name, "jensen_shannon") for name in features))
    query = Query(int(ids[0]), NEIGHBOURS, same_case=True, among=pack(ids))
    nearest, done = np.zeros((len(ids), NEIGHBOURS), np.int64), 0
    for found in Batch(Search(query, snapshot, UNTRAINED, metric)).each(ids):
        nearest[np.searchsorted(ids, found.queries), : found.ids.shape[1]] = found.ids
        done += len(found.queries)
        progress(f"searching by {features[0]}", done, len(ids))
    ends = np.r_[0, np.count_nonzero(nearest, axis=1).cumsum()].astype(np.int32)
    places = np.searchsorted(ids, nearest[nearest > 0]).astype(np.int32)
    return csr_array((np.ones(len(places), bool), places, ends), (len(ids), len(ids)))


def _copies(details: Array, pairs: coo_array, progress: Progress) -> coo_array:
    """The pairs that show one picture, with their likeness. Either may be the crop, so each comes twice."""

    def compare(start: int) -> Array:
        return likenesses(details, *(side[start : start + PAIRS_A_THREAD] for side in pairs.coords))

    starts, scores = range(0, pairs.nnz, PAIRS_A_THREAD), np.empty(pairs.nnz)
    for start, found in zip(starts, streamed(compare, starts), strict=True):
        scores[start : start + len(found)] = found
        progress("comparing pairs", (start + len(found)) // 2, pairs.nnz // 2)
    same = scores >= SAME_PICTURE
    return coo_array((scores[same], (pairs.row[same], pairs.col[same])), pairs.shape)


def _groups(ids: Ids, copies: coo_array) -> pa.Table:
    """Each image's component, and its best likeness to another, NULL if it is in no pair."""
    best = np.zeros(len(ids))
    for side in copies.coords:
        np.maximum.at(best, side, copies.data)
    _, component = connected_components(copies, directed=False)
    return pa.table({"cbir_id": ids, "component": component, "likeness": pa.array(best, mask=best == 0)})
