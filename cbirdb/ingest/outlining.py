"""Teaching a collection's segmenter by its supplied masks, so that a new photo is outlined as they are."""

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.read.masks import decode_mask
from cbirdb.read.photos import read_picture
from cbirdb.read.thumbnails import THUMBNAIL_SIDE
from cbirdb.store.arrays import save_arrays
from cbirdb.store.database import Database
from cbirdb.store.images import read_thumbnails
from cbirdb.store.masks import SEGMENTER, read_masks
from cbirdb.store.matrices import read_ids

FEWEST_MASKS, MOST_MASKS = 100, 400  # with fewer, the rules outline better
LEARNED_FROM = "segmenter_masks"  # the setting that lists their images


def supplied_ids(db: Database) -> Ids:
    return read_ids(db, "SELECT cbir_id FROM cbir_masks WHERE file_hash IS NOT NULL")


def chosen_teachers(ids: Ids) -> list[int]:
    return sorted(np.random.default_rng(0).permutation(ids)[:MOST_MASKS].tolist())


def learn_segmenter(db: Database, ids: list[int]) -> dict[str, Array] | None:
    """From these images' thumbnails and masks, if they are enough."""
    if len(ids) < FEWEST_MASKS:
        return None
    from cbirdb.regions.learning import fit_segmenter  # slow to import, and seldom needed

    masks = read_masks(db, ids)
    pixels = [read_picture(jpeg, THUMBNAIL_SIDE).pixels for jpeg in read_thumbnails(db, ids)]
    return fit_segmenter(pixels, [decode_mask(masks[image].png) for image in ids])


def update_segmenter(db: Database, changed: Ids) -> None:
    """Learn again if there are half as many masks again, or one that it learned from has changed or gone."""
    supplied, before = supplied_ids(db), db.setting(LEARNED_FROM, [])
    teachers = chosen_teachers(supplied)
    outgrown = len(teachers) > max(len(before), FEWEST_MASKS - 1) and len(supplied) >= 1.5 * len(before)
    if outgrown or not np.isin(before, np.setdiff1d(supplied, changed)).all():
        segmenter = learn_segmenter(db, teachers)
        with db.write():
            save_arrays(db, SEGMENTER, segmenter or {})
            db.remember(LEARNED_FROM, teachers if segmenter else [])
