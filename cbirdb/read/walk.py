"""Finding the image files under the paths that the user names."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from cbirdb.errors import CbirError

EXTENSIONS = (".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
SLIDE_EXTENSIONS = (".bif", ".mrxs", ".ndpi", ".scn", ".svs", ".vms")
MASK_SUFFIXES = ("_segmentation", "_mask")
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information"}


def image_files(paths: Sequence[Path], exclude: Path | None = None) -> Iterator[Path]:
    """Each named file, and the images under each named folder in order of name.

    Masks are left out: those beside their images, and what lies in the masks folder `exclude`. A named path
    in that folder may hold images as well, and there the names tell the two apart.
    """
    for path in paths:
        if not path.exists():
            raise CbirError(f"{path} does not exist. Name an image file or a folder of images.")
    return _walk(paths, set()) if exclude is None else _walk_round(paths, exclude.expanduser().resolve())


def folded_stem(name: str) -> str:
    return name.rpartition(".")[0].casefold() or name.casefold()


def masked_stem(name: str) -> str | None:
    """The folded stem of the image that a file of this name would be the mask of."""
    stem = folded_stem(name)
    return next((stem.removesuffix(end) for end in MASK_SUFFIXES if stem.endswith(end)), None)


def image_names(folder: Path) -> list[str]:
    """The files directly in a folder that are named as images are, masks included."""
    return [entry.name for entry in _entries(folder) if entry.name.lower().endswith(EXTENSIONS)]


def files_under(folder: Path) -> Iterator[Path]:
    """The image files under a folder, masks included."""
    return _images_under(folder, set(), with_masks=True)


def _walk_round(paths: Sequence[Path], masks: Path) -> Iterator[Path]:
    shared = {path: None for path in paths if path.resolve().is_relative_to(masks)}
    stems = set()
    for image in _walk([path for path in paths if path not in shared], {masks}):
        stems.add(folded_stem(image.name))
        yield image
    for file in _walk(list(shared), set()):
        if masked_stem(file.name) is None and folded_stem(file.name) not in stems:
            yield file


def _walk(paths: Sequence[Path], entered: set[Path]) -> Iterator[Path]:
    named = {(path.parent, folded_stem(path.name)) for path in paths}
    for path in paths:
        if path.is_dir():
            yield from _images_under(path, entered)
        elif (path.parent, masked_stem(path.name)) not in named:  # as a shell's * names both
            yield path


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError as error:
        raise CbirError(
            f"cannot list {folder}: {error.strerror}. Make it readable, or name the other folders."
        ) from error
    return [e for e in entries if not e.name.startswith(".") and e.name not in _SYSTEM_FOLDERS]


def _images_under(folder: Path, entered: set[Path], with_masks: bool = False) -> Iterator[Path]:
    real = folder.resolve()
    if real in entered:  # a link back up, or a second way to the same folder
        return
    entered.add(real)
    entries = _entries(folder)
    images = {entry.name for entry in entries if entry.name.lower().endswith(EXTENSIONS)}
    stems = set() if with_masks else set(map(folded_stem, images))
    for entry in entries:
        try:
            is_folder, is_file = entry.is_dir(), entry.is_file()
        except OSError:  # a link that leads to itself
            continue
        if is_folder:
            yield from _images_under(folder / entry.name, entered, with_masks)
        elif is_file and entry.name in images and masked_stem(entry.name) not in stems:
            yield folder / entry.name
