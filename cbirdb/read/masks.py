"""Lesion masks: finding an image's mask, reading it onto the picture, and writing it."""

import filecmp
import io
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from cbirdb.arrays import Array, Mask
from cbirdb.errors import CbirError, ImageError
from cbirdb.picture import Picture
from cbirdb.read.common import loaded_frame
from cbirdb.read.decoding import checked_array, image_errors
from cbirdb.read.frames import file_content, open_frames
from cbirdb.read.orientation import to_stored, to_upright, turned_size
from cbirdb.read.walk import files_under, folded_stem, image_names, masked_stem

_ASPECT_TOLERANCE = 0.02
_MOST_LABELS = 16  # values up to here number regions, and larger ones are shades of grey


def read_mask(source: Path | bytes | Array | Image.Image, picture: Picture) -> Mask:
    """The lesion at the size of the picture, and upright as it is. Never empty.

    A mask that states an EXIF orientation is turned by it. One that does not is taken to lie on the photo's
    stored pixels, and turns with them. If only the other reading fits the photo's shape, that one is used.
    """
    try:
        with image_errors():
            marked, stated = _read(source)
    except ImageError as error:
        name = f" {source}" if isinstance(source, Path) else ""
        raise ImageError(f"the mask{name} cannot be used: {error}") from error
    if not marked.any():
        raise ImageError("the mask is empty; mark the lesion in white, or give no mask")
    image = Image.fromarray(marked.view(np.uint8) * np.uint8(255))
    for orientation in (stated, picture.orientation) if stated else (picture.orientation, 1):
        if _same_shape(turned_size(image.size, orientation), picture.full_size):
            return _fitted(to_upright(image, orientation), picture)
    raise ImageError(
        "the mask is {} x {} and the image {} x {}, which is another shape; "
        "give a mask that covers the whole image".format(*image.size, *picture.full_size)
    )


def _read(source: Path | bytes | Array | Image.Image) -> tuple[Mask, int | None]:
    if isinstance(source, np.ndarray):
        return _marked(checked_array(source)), None
    frame = (
        loaded_frame(source) if isinstance(source, Image.Image) else open_frames(file_content(source))[0]()
    )
    source = frame.image
    if source.has_transparency_data:
        source = source.convert("RGBA")
    elif source.mode == "1":
        source = source.convert("L")
    elif source.mode != "L" and not source.mode.startswith(("I", "F")):
        source = source.convert("RGB")
    return _marked(np.asarray(source)), frame.orientation


def _marked(samples: Array) -> Mask:
    if samples.ndim == 2:
        return _bright(samples)
    has_alpha = samples.shape[2] != 3
    shade = np.maximum.reduce([samples[:, :, c] for c in range(samples.shape[2] - has_alpha)])
    if not has_alpha:
        return _bright(shade)
    opaque = _bright(samples[:, :, -1])
    if opaque.all():
        return _bright(shade)
    # Paint of any colour on a clear sheet is the lesion, unless the paint is itself a mask on black.
    on_black = opaque.any() and 0.05 < np.mean(shade[opaque] == 0) < 1
    return _bright(shade * opaque) if on_black else opaque


def _bright(shade: Array) -> Mask:
    darkest, brightest = float(shade.min()), float(shade.max())
    if not np.isfinite([darkest, brightest]).all():
        raise ImageError("it has values that are NaN or infinite")
    if darkest == brightest or (shade.dtype.kind != "f" and brightest <= _MOST_LABELS):
        return shade > (darkest if darkest < brightest else 0)
    middle = (darkest + brightest) / 2
    return shade > (middle if shade.dtype.kind == "f" else int(middle))


def _same_shape(size: tuple[int, int], other: tuple[int, int]) -> bool:
    """Whether one could be the other resized, with its sides rounded to whole pixels."""
    small, large = sorted((size, other), key=max)
    factor = max(small) / max(large)
    return all(
        abs(a - b * factor) <= max(1, _ASPECT_TOLERANCE * a) for a, b in zip(small, large, strict=True)
    )


def _fitted(image: Image.Image, picture: Picture) -> Mask:
    height, width = picture.pixels.shape[:2]
    resample = Image.Resampling.BOX if image.width >= width else Image.Resampling.BILINEAR
    mask: Mask = np.asarray(image.resize((width, height), resample)) >= 128
    if not mask.any():  # a speck or a thin line keeps every pixel that it touches
        rows, columns = np.nonzero(np.asarray(image))
        mask[rows * height // image.height, columns * width // image.width] = True
    return mask


def encode_mask(mask: Mask) -> bytes:
    """A one-bit PNG."""
    encoded = io.BytesIO()
    Image.fromarray(mask).save(encoded, "PNG")
    return encoded.getvalue()


def decode_mask(content: bytes) -> Mask:
    return np.asarray(open_frames(content)[0]().image.convert("L")) > 0


def mask_file(mask: Mask, picture: Picture) -> bytes:
    """A 0/255 PNG at the photo's own size.

    It is stored the same way up as the photo and carries the same EXIF orientation, so the two line up in
    programs that obey the tag, in those that ignore it, and after an edit that drops it.
    """
    image = Image.fromarray(mask).convert("L").resize(picture.full_size, Image.Resampling.BILINEAR)
    exif, encoded = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = picture.orientation
    stored = to_stored(image.point([0] * 128 + [255] * 128), picture.orientation)
    stored.save(encoded, "PNG", exif=exif if picture.orientation != 1 else None)
    return encoded.getvalue()


class MaskFinder:
    """Pairs images with the masks under a folder or, given no folder, with those that lie beside them.

    Given all the `images`, it also refuses a mask that fits two different ones.
    """

    def __init__(self, folder: Path | None, images: Iterable[Path] = ()) -> None:
        self._folder = None if folder is None else folder.expanduser().resolve()
        self._under: dict[str, list[Path]] = defaultdict(list)
        self._listings: dict[Path, dict[str, list[Path]]] = {}
        if self._folder is not None:
            if not self._folder.is_dir():
                raise CbirError(f"{folder} is not a folder: name the folder that holds the masks.")
            for path in files_under(self._folder):
                self._under[masked_stem(path.name) or folded_stem(path.name)].append(path)
        self._claims: dict[Path, list[Path]] = defaultdict(list)
        for image in images:
            for mask in self._fitting(image):
                self._claims[mask].append(image)

    def find(self, image: Path) -> Path | None:
        """The image's mask, if it has one. An ImageError if the pairing is ambiguous."""
        found = self._fitting(image)
        if not found:
            return None
        if len(found) > 1:
            raise ImageError(f"several masks fit the image ({', '.join(map(str, found[:3]))}); keep one")
        for other in self._claims.get(found[0], []):
            with image_errors():
                is_same = other == image or filecmp.cmp(other, image, shallow=False)
            if not is_same:
                raise ImageError(
                    f"the mask {found[0]} fits {other} as well; "
                    "rename one image, or keep masks in the same subfolders as their images"
                )
        return found[0]

    def _fitting(self, image: Path) -> list[Path]:
        stem, home = folded_stem(image.name), image.parent.absolute()
        found = (
            self._in_folder(self._folder, stem, home) if self._folder else self._beside(home).get(stem, [])
        )
        # Where case matters, a.jpg and A.jpg may each have their own.
        return [path for path in found if path.name.startswith(image.stem)] or found

    def _beside(self, folder: Path) -> dict[str, list[Path]]:
        if folder not in self._listings:
            masks = defaultdict(list)
            for name in image_names(folder):
                if stem := masked_stem(name):
                    masks[stem].append(folder / name)
            self._listings[folder] = masks
        return self._listings[folder]

    def _in_folder(self, folder: Path, stem: str, home: Path) -> list[Path]:
        found = self._under.get(stem, [])
        if found and home.resolve().is_relative_to(folder):  # among the images, a bare stem names an image
            found = [path for path in found if masked_stem(path.name)]
        # A mask's subfolders must be the last folders of its image's path, or it is another image's.
        outer, by_depth = _telling_folders(home), defaultdict(list)
        for path in found:
            inner = _telling_folders(path.parent.relative_to(folder))
            if inner == outer[len(outer) - len(inner) :]:
                by_depth[len(inner)].append(path)
        return by_depth[max(by_depth)] if by_depth else []


def _telling_folders(path: Path) -> list[str]:
    return [part for part in map(str.casefold, path.parts) if part not in ("images", "masks")]
