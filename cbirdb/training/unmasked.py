"""Stored images as a new photo would arrive: without a mask."""

from dataclasses import replace

import numpy as np

from cbirdb.arrays import Array, Ids, Vector
from cbirdb.describing import Describer
from cbirdb.errors import CbirError, ImageError
from cbirdb.ingest.outlining import chosen_teachers, learn_segmenter, supplied_ids
from cbirdb.learning.examples import Examples
from cbirdb.store.database import Database
from cbirdb.store.images import Item, read_items
from cbirdb.threads import streamed


def without_masks(db: Database, queries: Examples, training: Examples) -> Examples:
    """The queries with automatic masks, from a segmenter that has seen the training images alone."""
    supplied = supplied_ids(db)
    if not np.isin(queries.ids, supplied).any():
        return queries
    segmenter = learn_segmenter(db, chosen_teachers(np.intersect1d(supplied, training.ids)))
    describer = replace(Describer.of(db), segmenter=segmenter)
    regional = describer.regional

    def describe(item: Item) -> dict[str, Vector]:
        try:
            return describer.vectors(describer.outlined(describer.read_item(item))[0], regional)
        except ImageError as error:
            raise CbirError(f"automatic masks need the image files, but {error}.") from error

    described = list(streamed(describe, read_items(db, queries.ids.tolist())))
    matrices = {name: np.stack([vectors[name] for vectors in described]) for name in regional}
    row_of = {image: row for row, image in enumerate(queries.ids.tolist())}

    def read(feature: str, ids: Ids) -> Array:
        if feature not in matrices:
            return queries.read(feature, ids)
        return matrices[feature][[row_of[image] for image in ids.tolist()]]

    return replace(queries, read=read)
