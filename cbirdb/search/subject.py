"""What a query is about, as vectors: a stored image, or a picture that is described on the spot."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cbirdb.arrays import Array, Vector
from cbirdb.describing import Describer
from cbirdb.errors import CbirError, ImageError
from cbirdb.feedback import moved
from cbirdb.metric import is_scores
from cbirdb.picture import Picture
from cbirdb.read.box import FULL_SCALE, checked_box, cut_box
from cbirdb.read.masks import read_mask
from cbirdb.read.photos import read_picture
from cbirdb.read.slides import Slide, is_slide
from cbirdb.read.thumbnails import THUMBNAIL_SIDE
from cbirdb.search.query import Query, as_ids, is_whole
from cbirdb.search.snapshot import Snapshot
from cbirdb.search.space import Space
from cbirdb.store.images import read_items

QUERY_TILES = 32  # that stand for a slide


class Subject:
    def __init__(self, query: Query, snapshot: Snapshot, tile: Picture | None = None) -> None:
        self._snapshot = snapshot
        self._vectors: dict[str, Vector] = {}
        self._name = "this image"
        self.id = int(query.image) if is_whole(query.image) else None  # type: ignore[arg-type]
        self.picture: Picture | None = None
        self.doubtful = False
        if self.id is not None and not snapshot.has(self.id):
            raise CbirError(f"there is no image with cbir_id {self.id}.")
        for marked in query.more_like, query.less_like:
            if marked is not None and (
                len(as_ids(marked)) < len(marked) or not all(map(snapshot.has, marked))
            ):
                unknown = next(image for image in marked if not snapshot.has(image))
                raise CbirError(f"there is no image with cbir_id {unknown}.")
        if self.id is None or query.mask is not None or query.box is not None:
            try:
                self.picture, self.doubtful = self._outlined(tile or self._read(query), query.mask)
            except ImageError as error:
                raise self._refusal(error) from error

    def _refusal(self, error: ImageError) -> ImageError:
        return ImageError(f"cannot search by {self._name}: {error}.")

    def _read(self, query: Query) -> Picture:
        describer = self._snapshot.describer
        if query.box is None:
            return self._whole(query, describer)
        # Cut before any reducing, so that a box finds what the same crop in a file of its own would.
        return read_picture(
            cut_box(self._whole(query, replace(describer, side=FULL_SCALE)), query.box), describer.side
        )

    def _whole(self, query: Query, describer: Describer) -> Picture:
        if self.id is not None:
            with self._snapshot.reading() as db:
                [item] = read_items(db, [self.id])
            return describer.read_item(item)
        source = _readable(query.image, "a query is an image's path, its bytes or a cbir_id")
        if isinstance(source, Path):
            self._name = str(source)
        return read_picture(source, describer.side)

    def _outlined(self, picture: Picture, mask: Any) -> tuple[Picture, bool]:
        describer = self._snapshot.describer
        if mask is None:
            return describer.outlined(picture)
        if not describer.has_lesions:
            raise CbirError("a mask needs the lesion features: ingest with --preset skin, or leave it out.")
        try:
            lesion = read_mask(_readable(mask, "a mask is an image's path or its bytes"), picture)
        except ImageError as error:
            raise ImageError(f"the mask is of no use: {error}") from error
        return describer.outlined(picture, lesion)

    def vector(self, space: Space, query: Query) -> Vector:
        """The vectors of the space's terms end to end, after the query's feedback."""
        parts = [self.feature(term.feature) for term in space.terms]
        if query.more_like is not None or query.less_like is not None:
            marked = [as_ids([] if ids is None else ids) for ids in (query.more_like, query.less_like)]
            for t, column in enumerate(space.columns):
                more, less = (column.matrix[ids[column.stamps[ids] != 0]] for ids in marked)
                scores = column.feature.inputs and is_scores(column.feature.name)
                parts[t] = moved("scores" if scores else column.feature.kind, parts[t], more, less)
        return np.concatenate(parts, dtype=np.float32)

    def feature(self, name: str) -> Vector:
        if name not in self._vectors:
            picture = self.picture
            self._vectors |= {name: self._stored(name)} if picture is None else self._described(name, picture)
        return self._vectors[name]

    def _stored(self, name: str) -> Vector:
        column = self._snapshot.column(name)
        if not column.stamps[self.id]:
            raise CbirError(f"image {self.id} lacks the feature '{name}': ingest its file again.")
        return column.matrix[self.id]

    def _described(self, name: str, picture: Picture) -> dict[str, Vector]:
        """This feature, and any that come with it for nothing."""
        if self._snapshot.features[name].inputs:
            return {name: self._snapshot.transform(name).apply(lambda source: self.feature(source)[None])[0]}
        try:
            return self._snapshot.describer.vectors(picture, [name])
        except ImageError as error:
            raise self._refusal(error) from error


def subjects_of(query: Query, snapshot: Snapshot) -> tuple[list[Subject], Picture | None]:
    """One subject, or for a slide a sample of its tiles. Then what to show of a query that is not stored."""
    if isinstance(query.image, str | os.PathLike) and is_slide(path := Path(query.image).expanduser()):
        try:
            return _tiles_of(path, query, snapshot)
        except ImageError as error:
            raise ImageError(f"cannot search by {path}: {error}.") from error
    subject = Subject(query, snapshot)
    if not query.whole_slide or subject.id is None:
        return [subject], subject.picture
    if query.box is not None or query.mask is not None:
        raise CbirError("whole_slide takes no box or mask with a cbir_id: give the slide's path instead.")
    tiles = np.flatnonzero(snapshot.slide_of == snapshot.slide_of[subject.id]).tolist()
    return [Subject(replace(query, image=tile), snapshot) for tile in _spread(tiles)], None


def _tiles_of(path: Path, query: Query, snapshot: Snapshot) -> tuple[list[Subject], Picture]:
    describer = snapshot.describer
    with Slide(path) as slide:
        rects = slide.tiles(describer.tiling)
        if query.box is not None:
            left, top, width, height = checked_box(query.box, slide.size)
            rects = [
                (x, y, w, h)
                for x, y, w, h in rects
                if left - w < x < left + width and top - h < y < top + height
            ]
        if not rects:
            raise ImageError(f"it has no tile with tissue{' in that box' if query.box is not None else ''}")
        tiles = (slide.read(rect, describer.tiling, describer.side) for rect in _spread(rects))
        return [Subject(query, snapshot, tile) for tile in tiles], Picture(slide.overview(THUMBNAIL_SIDE))


def _spread(tiles: list[Any]) -> list[Any]:
    places = np.linspace(0, len(tiles) - 1, min(len(tiles), QUERY_TILES)).round().astype(int)
    return [tiles[place] for place in places]


def _readable(source: Any, rule: str) -> Path | bytes | Array | Image.Image:
    if isinstance(source, str | os.PathLike):
        return Path(source).expanduser()
    if not isinstance(source, bytes | np.ndarray | Image.Image):
        raise CbirError(f"{rule}, but this one is {'NULL' if source is None else repr(source)}.")
    return source
