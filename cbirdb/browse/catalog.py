"""One version of a collection, for someone who leafs through it. Nothing that it gives names a folder."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from cbirdb.browse.cards import Card, Cards
from cbirdb.browse.columns import column_types, facet, kind_of
from cbirdb.browse.pictures import SHOWN_SIDE, as_jpeg
from cbirdb.describing import Describer
from cbirdb.errors import ImageError, plain_errors
from cbirdb.metadata.merge import CASE_SETTING, LABEL_SETTING
from cbirdb.metadata.table import find_column
from cbirdb.picture import Picture
from cbirdb.read.masks import encode_mask
from cbirdb.read.photos import read_picture
from cbirdb.read.slides import Slide
from cbirdb.read.thumbnails import THUMBNAIL_SIDE, thumbnail
from cbirdb.store.database import Connection, Database
from cbirdb.store.fileless import placeholder
from cbirdb.store.images import Item, read_items
from cbirdb.store.masks import StoredMask, read_masks
from cbirdb.store.metrics import Metrics, read_calibrations


class Preview(NamedTuple):
    jpeg: bytes
    size: tuple[int, int]  # upright, and before it was reduced
    outline: bytes | None  # a PNG
    doubtful: bool


class Catalog:
    """Any number of threads may use it, as long as the collection does not change."""

    def __init__(self, con: Connection) -> None:
        self._db, self._lock = Database(con).cursor(), threading.Lock()
        with self._reading() as db:
            self.version, types = db.version(), column_types(db)
            self.kinds = {name: kind_of(sql_type) for name, sql_type in types.items()}
            self.label_column, self.case_column = (
                find_column(db.setting(name, ""), list(types)) for name in (LABEL_SETTING, CASE_SETTING)
            )
            self.cards = Cards(db, types, self.case_column)
            self.calibrated = set(read_calibrations(db))
            self._describer = Describer.of(db)

    @contextmanager
    def _reading(self) -> Iterator[Database]:
        with self._lock, plain_errors():
            yield self._db

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What there is to search, and to filter by."""
        with self._reading() as db:
            metrics, count = Metrics(db), len(self.cards.ids)
            labels = db.rows("SELECT label, count(*) FROM cbir_labels GROUP BY 1 ORDER BY 2 DESC, 1")
            return {
                "version": str(self.version),
                "images": count,
                "has_lesions": self._describer.has_lesions,
                "has_slides": bool(db.rows("FROM cbir_tiles LIMIT 1")),
                "has_cases": bool(db.rows("FROM cbir_cases LIMIT 1")),
                "label_column": self.label_column,
                "case_column": self.case_column,
                "default_metric": metrics.default,
                "metrics": [{"name": name, "calibrated": name in self.calibrated} for name in metrics],
                "labels": [{"label": label, "count": images} for label, images in labels],
                "unlabelled": count - db.value("SELECT count(DISTINCT cbir_id) FROM cbir_labels"),
                "columns": [
                    facet(db, name, kind, name == self.label_column) for name, kind in self.kinds.items()
                ],
            }

    def page(self, label: str | None, number: int, size: int) -> tuple[int, list[Card]]:
        """How many images have the label, and one page of them. Pages are numbered from 1."""
        ids = self.cards.ids if label is None else self.cards.with_label(label)
        return len(ids), self.cards.of(ids[(number - 1) * size : number * size].tolist())

    def record(self, image: int) -> Card:
        """Its card, with its size, its outline's state and its place on a slide."""
        [card], item, mask = self.cards.of([image]), self._item(image), self.mask(image)
        picture, tile = self._read(image, item, THUMBNAIL_SIDE), None
        width, height = picture.full_size if picture else (None, None)
        if item.tile:
            with self._reading() as db:
                sql = "SELECT width, height FROM cbir_slides WHERE content_hash = ?"
                [size] = db.rows(sql, [item.content_hash]) or [(None, None)]
            names = "x", "y", "width", "height", "slide_width", "slide_height"
            tile = dict(zip(names, (*item.tile, *size), strict=True))
        outline = {"has_outline": mask is not None, "doubtful": bool(mask and mask.doubtful)}
        return card | {"width": width, "height": height, **outline, "tile": tile}

    def thumbnail(self, image: int) -> bytes:
        self.cards.places([image])
        with self._reading() as db:
            return db.value("SELECT jpeg FROM cbir_thumbnails WHERE cbir_id = ?", [image]) or placeholder()

    def picture(self, image: int) -> bytes:
        """A large JPEG from its file or, if that has gone or changed, the thumbnail."""
        picture = self._read(image, self._item(image), SHOWN_SIDE)
        return as_jpeg(picture) if picture else self.thumbnail(image)

    def mask(self, image: int) -> StoredMask | None:
        with self._reading() as db:
            return read_masks(db, [image]).get(image)

    def slide(self, image: int) -> bytes | None:
        """A JPEG of the whole slide that it is a tile of."""
        content_hash = self._item(image).content_hash
        with self._reading() as db:
            overview: bytes | None = db.value(
                "SELECT overview FROM cbir_slides WHERE content_hash = ?", [content_hash]
            )
        return overview

    def preview(self, content: bytes) -> Preview:
        """A file that is not stored, with the outline that a search by it would use."""
        try:
            shown, lesion, doubtful = read_picture(content, SHOWN_SIDE), None, False
            if self._describer.has_lesions:
                outlined, doubtful = self._describer.outlined(read_picture(content, self._describer.side))
                lesion = outlined.lesion
        except ImageError as error:
            raise ImageError(f"cannot show this image: {error}.") from error
        return Preview(
            as_jpeg(shown), shown.full_size, None if lesion is None else encode_mask(lesion), doubtful
        )

    def _item(self, image: int) -> Item:
        self.cards.places([image])
        with self._reading() as db:
            return read_items(db, [image])[0]

    def _read(self, image: int, item: Item, side: int) -> Picture | None:
        """None if its file has gone or changed."""
        with suppress(ImageError, OSError):
            # Hashing a slide takes seconds. It is spared if the file looks untouched, and this very tile
            # gives the thumbnail that it gave at ingest.
            if item.tile and self._looks_untouched(item):
                tiling, working_side = self._describer.tiling, self._describer.side
                with Slide(Path(item.path)) as slide:
                    if thumbnail(slide.read(item.tile, tiling, working_side)) == self.thumbnail(image):
                        return slide.read(item.tile, tiling, side)
            return replace(self._describer, side=side).read_item(item)
        return None

    def _looks_untouched(self, item: Item) -> bool:
        status = Path(item.path).stat()
        sql = "FROM cbir_paths WHERE path = ? AND content_hash = ? AND size = ? AND modified_ns = ?"
        with self._reading() as db:
            return bool(db.rows(sql, [item.path, item.content_hash, status.st_size, status.st_mtime_ns]))
