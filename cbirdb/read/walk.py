"""Finding the image files under the paths that the user names."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from cbirdb.errors import CbirError

EXTENSIONS = (".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information"}


def image_files(paths: Sequence[Path]) -> Iterator[Path]:
    """Each named file, and the images under each named folder in order of name."""
    for path in paths:
        if not path.exists():
            raise CbirError(f"{path} does not exist. Name an image file or a folder of images.")
    return _walk(paths)


def _walk(paths: Sequence[Path]) -> Iterator[Path]:
    entered: set[Path] = set()
    for path in paths:
        if path.is_dir():
            yield from _images_under(path, entered)
        else:
            yield path


def _images_under(folder: Path, entered: set[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real in entered:  # a link back up, or a second way to the same folder
        return
    entered.add(real)
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError as error:
        raise CbirError(
            f"cannot list {folder}: {error.strerror}. Make it readable, or name the other folders."
        ) from error
    for entry in entries:
        if entry.name.startswith(".") or entry.name in _SYSTEM_FOLDERS:
            continue
        try:
            is_folder, is_file = entry.is_dir(), entry.is_file()
        except OSError:  # a link that leads to itself
            continue
        if is_folder:
            yield from _images_under(folder / entry.name, entered)
        elif is_file and entry.name.lower().endswith(EXTENSIONS):
            yield folder / entry.name
