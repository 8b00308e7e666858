"""From a picture to what is stored of it. Plain data, so that any thread or machine can do the work."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cbirdb.arrays import Array, Mask, Vector
from cbirdb.errors import ImageError
from cbirdb.features.catalog import describe, matching_feature
from cbirdb.picture import Picture
from cbirdb.read.masks import decode_mask, encode_mask, read_mask
from cbirdb.read.photos import read_picture
from cbirdb.regions.lesion import with_regions
from cbirdb.store.arrays import read_arrays
from cbirdb.store.database import Database
from cbirdb.store.images import Item
from cbirdb.store.masks import SEGMENTER, StoredMask
from cbirdb.store.vectors import stored_features


@dataclass(frozen=True)
class Description:
    vectors: Mapping[str, Vector]
    mask: StoredMask | None


def read_file(path: Path) -> tuple[bytes, str]:
    """A file's content, and its hash."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ImageError(f"{path} cannot be read: {error.strerror}") from error
    return content, hashlib.sha256(content).hexdigest()


@dataclass(frozen=True)
class Describer:
    side: int
    fingerprints: Mapping[str, str]  # of the features that are taken from the picture
    has_lesions: bool
    segmenter: Mapping[str, Array] | None

    @classmethod
    def of(cls, db: Database) -> "Describer":
        taken = {
            name: stored.fingerprint for name, stored in stored_features(db).items() if not stored.inputs
        }
        segmenter = read_arrays(db, SEGMENTER) or None
        return cls(db.setting("working_side"), taken, db.setting("preset") == "skin", segmenter)

    def read_item(self, item: Item) -> Picture:
        """A stored image's picture, from its file."""
        content, content_hash = read_file(Path(item.path))
        if content_hash != item.content_hash:
            raise ImageError(f"{item.path} has changed since it was ingested")
        return read_picture(content, self.side)

    def outlined(self, picture: Picture, mask: Mask | None = None) -> tuple[Picture, bool]:
        """With its regions, where the collection has any, and whether they are doubtful."""
        return with_regions(picture, mask, self.segmenter) if self.has_lesions else (picture, False)

    def vectors(self, outlined: Picture, names: Sequence[str]) -> dict[str, Vector]:
        return describe(outlined, [matching_feature(name, self.fingerprints[name]) for name in names])

    def describe(self, picture: Picture, names: Sequence[str], mask: Path | StoredMask | None) -> Description:
        """`mask` is a file, or the one that the image already has."""
        if isinstance(mask, StoredMask):
            return Description(self.vectors(self.outlined(picture, decode_mask(mask.png))[0], names), None)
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
        return Description(self.vectors(picture, names), made)
