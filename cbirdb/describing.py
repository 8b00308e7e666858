"""From a picture to what is stored of it. Plain data, so that any thread or machine can do the work."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from cbirdb.arrays import Array, Mask, Vector
from cbirdb.encoders.encoder import load_encoder
from cbirdb.encoders.source import Source
from cbirdb.errors import CbirError, ImageError
from cbirdb.features.catalog import describe, matching_feature
from cbirdb.features.feature import Feature
from cbirdb.picture import Picture
from cbirdb.read.contents import read_file, stored_content, stored_slide
from cbirdb.read.masks import decode_mask, encode_mask, read_mask
from cbirdb.read.photos import read_picture
from cbirdb.read.scale import WORKING_SIDE
from cbirdb.read.tiling import Tiling
from cbirdb.regions.lesion import with_regions
from cbirdb.store.arrays import read_arrays
from cbirdb.store.database import Database
from cbirdb.store.fileless import FILELESS
from cbirdb.store.images import Item
from cbirdb.store.masks import SEGMENTER, StoredMask
from cbirdb.store.vectors import StoredFeature, stored_features
from cbirdb.threads import batched

Outcome = TypeVar("Outcome")

ENCODER_BATCH = 32  # images


@dataclass(frozen=True)
class Description:
    vectors: dict[str, Vector]
    mask: StoredMask | None
    # What each encoder has yet to see. Encoders take whole batches, so their vectors are added later.
    prepared: dict[Source, Array] = field(default_factory=dict)


@dataclass(frozen=True)
class Describer:
    side: int
    features: Mapping[str, StoredFeature]  # all but the derived ones
    has_lesions: bool
    segmenter: Mapping[str, Array] | None
    tiling: Tiling = field(default_factory=Tiling)

    @classmethod
    def of(cls, db: Database) -> "Describer":
        features = {name: stored for name, stored in stored_features(db).items() if not stored.inputs}
        segmenter = read_arrays(db, SEGMENTER) or None
        side, tiling = db.setting("working_side", WORKING_SIDE), Tiling(**db.setting("tiling", {}))
        return cls(side, features, db.setting("preset") == "skin", segmenter, tiling)

    @property
    def names(self) -> list[str]:
        """The features that are taken from the picture."""
        return [name for name, stored in self.features.items() if not stored.imported]

    @property
    def regional(self) -> list[str]:
        """Those of them that depend on the mask."""
        return [feature.name for feature in self._from_catalog(self.names) if feature.regional]

    @property
    def has_encoders(self) -> bool:
        return any(stored.encoded for stored in self.features.values())

    def read_item(self, item: Item) -> Picture:
        """A stored image's picture, from its file."""
        if item.content_hash.startswith(FILELESS):
            raise ImageError(f"the tiles of {item.path} were imported as vectors, and have no pixels")
        path = Path(item.path)
        if item.tile:
            return stored_slide(path, item.content_hash).read(item.tile, self.tiling, self.side)
        return read_picture(
            stored_content(path, item.content_hash, keep=item.frame > 0), self.side, item.frame
        )

    def outlined(self, picture: Picture, mask: Mask | None = None) -> tuple[Picture, bool]:
        """With its regions, where the collection has any, and whether they are doubtful."""
        return with_regions(picture, mask, self.segmenter) if self.has_lesions else (picture, False)

    def vectors(self, outlined: Picture, names: Sequence[str]) -> dict[str, Vector]:
        """These features of one picture, and any others that their encoders give in the same pass."""
        description = self._begin(outlined, names, None)
        self._encode([description])
        return description.vectors

    def describe(self, picture: Picture, names: Sequence[str], mask: Path | StoredMask | None) -> Description:
        """`mask` is a file, or the one that the image already has. `completed` does the encoders' part."""
        if isinstance(mask, StoredMask):
            if self._from_catalog(names):
                picture = self.outlined(picture, decode_mask(mask.png))[0]
            return self._begin(picture, names, None)
        content, file_hash = read_file(mask) if mask else (None, None)
        try:
            picture, doubtful = self.outlined(
                picture, None if content is None else read_mask(content, picture)
            )
        except ImageError as error:
            raise ImageError(f"its mask {mask} is of no use: {error}" if mask else error) from error
        made = (
            None if picture.lesion is None else StoredMask(encode_mask(picture.lesion), doubtful, file_hash)
        )
        return self._begin(picture, names, made)

    def completed(
        self, outcomes: Iterable[Outcome], description_of: Callable[[Outcome], Description | None]
    ) -> Iterator[Outcome]:
        """The same outcomes, once their descriptions have the encoders' vectors."""
        for batch in batched(outcomes, ENCODER_BATCH if self.has_encoders else 1):
            self._encode(list(filter(None, map(description_of, batch))))
            yield from batch

    def _from_catalog(self, names: Sequence[str]) -> list[Feature]:
        chosen = (self.features[name] for name in names)
        return [matching_feature(stored.name, stored.fingerprint) for stored in chosen if not stored.encoded]

    def _sources(self, names: Iterable[str]) -> dict[str, Source]:
        chosen = (self.features[name] for name in names)
        return {
            stored.name: Source.stored(stored.name, stored.settings) for stored in chosen if stored.encoded
        }

    def _begin(self, picture: Picture, names: Sequence[str], mask: StoredMask | None) -> Description:
        if imported := [name for name in names if self.features[name].imported]:
            raise CbirError(
                f"the feature '{imported[0]}' was imported, so cbirdb cannot compute it for a picture: "
                "search by the cbir_id of a stored image, or choose another metric."
            )
        description = Description(describe(picture, self._from_catalog(names)), mask)
        if sources := set(self._sources(names).values()):
            pixels = picture.full_pixels()
            description.prepared.update({source: load_encoder(source).prepare(pixels) for source in sources})
        return description

    def _encode(self, descriptions: Sequence[Description]) -> None:
        for source in {source for description in descriptions for source in description.prepared}:
            names = [name for name, its in self._sources(self.features).items() if its == source]
            waiting = [description for description in descriptions if source in description.prepared]
            encoded = load_encoder(source).encode([each.prepared.pop(source) for each in waiting])
            for description, outputs in zip(waiting, encoded, strict=True):
                description.vectors.update(
                    {name: outputs[self.features[name].settings["output"]] for name in names}
                )
