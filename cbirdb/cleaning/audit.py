"""The labels most likely to be wrong.

A trained metric has learned the stored labels and endorses the wrong ones, so none is used here.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from cbirdb.errors import CbirError
from cbirdb.learning.blas import single_threaded_blas
from cbirdb.learning.doubts import NONE, doubts_of, pooled, unseen_scores
from cbirdb.metadata.examples import load_examples
from cbirdb.metadata.merge import label_column
from cbirdb.progress import Progress
from cbirdb.search.query import is_whole
from cbirdb.store import images
from cbirdb.store.database import Database
from cbirdb.store.frugal import frugal

if TYPE_CHECKING:
    from cbirdb.output.sheet import Block

SHOWN = 100  # on a sheet


@dataclass(frozen=True)
class Audit:
    rows: pa.Table  # the most doubtful first
    audited: int
    disputed: int  # of all those audited, how many have a class that outscores a label
    thumbnails: list[bytes]  # of the first rows

    def to_arrow(self) -> pa.Table:
        return self.rows

    def __str__(self) -> str:
        return (
            f"Listed {len(self.rows):,} of {self.audited:,} labelled images, the most doubtful first. "
            f"Another class outscores a label on {self.disputed:,}.\n"
            "Hard cases rank high as well as wrong labels: check each against its records."
        )

    def __repr__(self) -> str:
        return f"<Audit: {len(self.rows):,} of {self.audited:,} labelled images>"

    def blocks(self) -> "list[Block]":
        """What a sheet draws: each image with its label, and under that the suggestion."""
        from cbirdb.output.sheet import Block, Card

        cards = [
            Card(
                jpeg,
                f"{row['label']} {row['label_score']:.0%}",
                f"id {row['cbir_id']}",
                f"or {row['suggested']} {row['suggested_score']:.0%}" if row["suggested"] else "",
            )
            for row, jpeg in zip(self.rows[:SHOWN].to_pylist(), self.thumbnails, strict=True)
        ]
        return [Block("The most doubtful labels", cards[0], cards[1:])] if cards else []


@single_threaded_blas()
def audit(db: Database, where: str | None, label: str | None, limit: int | None, progress: Progress) -> Audit:
    """Every labelled image helps to train. `where` chooses those that are listed."""
    if limit is not None and not (is_whole(limit) and limit >= 0):
        raise CbirError(f"limit must be a whole number from 0 up, but it is {limit}.")
    examples = load_examples(db, label=None if label is None else label_column(db, label))
    if len(examples.classes) < 2 or len(np.unique(examples.cases)) < 2:
        raise CbirError("an audit needs at least two classes and two cases: add more labelled images.")
    listed = np.arange(len(examples))
    if where is not None:
        listed = listed[np.isin(examples.ids, images.matching_ids(db, where))]
    if not len(listed):
        raise CbirError(f"no labelled image meets the condition {where!r}: widen it.")

    with frugal(db):
        scores = unseen_scores(examples, progress)
    doubts = doubts_of(pooled(scores, examples), examples.labels)
    order = listed[np.argsort(-doubts.doubt[listed], kind="stable")][:limit]
    classes, complete = pa.array(examples.classes), doubts.suggested[order] == NONE
    ranked = {
        "rank": np.arange(1, len(order) + 1),
        "cbir_id": examples.ids[order],
        "label": classes.take(doubts.label[order]),
        "label_score": doubts.label_score[order],
        "suggested": classes.take(pa.array(doubts.suggested[order], mask=complete)),
        "suggested_score": pa.array(doubts.suggested_score[order], mask=complete),
    }
    with db.lend(pa.table(ranked)) as lent:
        rows = db.arrow(
            f"SELECT r.*, cbir_case, path FROM {lent} r JOIN cbir_images USING (cbir_id) ORDER BY rank"
        )
    thumbnails = images.read_thumbnails(db, examples.ids[order[:SHOWN]].tolist())
    disputed = (doubts.suggested_score > doubts.label_score)[listed]
    return Audit(rows, len(listed), int(disputed.sum()), thumbnails)
