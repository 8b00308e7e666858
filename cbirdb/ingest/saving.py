"""Writing descriptions, a batch at a time."""

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from cbirdb.arrays import Ids
from cbirdb.describing import Description
from cbirdb.store import vectors
from cbirdb.store.database import Database
from cbirdb.store.derived import derive
from cbirdb.store.masks import save_masks

Outcome = TypeVar("Outcome")

# A batch is committed when it is this long or this old, which bounds memory and what a crash can cost.
BATCH_IMAGES, BATCH_SECONDS = 2048, 10


def in_batches(outcomes: Iterable[Outcome]) -> Iterator[list[Outcome]]:
    batch, due = [], time.monotonic() + BATCH_SECONDS
    for outcome in outcomes:
        batch.append(outcome)
        if len(batch) >= BATCH_IMAGES or time.monotonic() > due:
            yield batch
            batch, due = [], time.monotonic() + BATCH_SECONDS
    if batch:
        yield batch


def save_descriptions(db: Database, ids: Ids, descriptions: Sequence[Description]) -> None:
    """With the derived vectors too, so that the images can be found under every metric at once."""
    for name in dict.fromkeys(name for description in descriptions for name in description.vectors):
        rows = [row for row, description in enumerate(descriptions) if name in description.vectors]
        vectors.add_vectors(db, name, ids[rows], np.stack([descriptions[row].vectors[name] for row in rows]))
    if masks := {row: description.mask for row, description in enumerate(descriptions) if description.mask}:
        save_masks(db, ids[list(masks)], list(masks.values()))
    derive(db, ids)
