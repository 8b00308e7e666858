"""Finding the image files under the paths that the user names."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from pathlib import Path

from cbirdb.errors import CbirError
from cbirdb.read.dicom import HEAD_SIZE, is_dicom

EXTENSIONS = (
    *(".avif", ".bmp", ".gif", ".heic", ".heif", ".hif", ".jfif", ".jpe", ".jpeg", ".jpg", ".png"),
    *(".tif", ".tiff", ".webp", ".dcm", ".dicom", ".ima"),
)
SLIDE_EXTENSIONS = (".bif", ".mrxs", ".ndpi", ".scn", ".svs", ".vms")
MASK_SUFFIXES = ("_segmentation", "_mask")
_VMS_PART = re.compile(r"(.*?)(?:\([\d,-]+\)|_macro|_map\d*)?\.jpg", re.IGNORECASE)
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information"}


def image_files(paths: Sequence[Path], exclude: Path | None = None) -> Iterator[Path]:
    return map(Path, image_files_as_text(paths, exclude))


def image_files_as_text(paths: Sequence[Path], exclude: Path | None = None) -> Iterator[str]:
    """Each named file, and the images under each named folder in order of name.

    Masks are left out: those beside their images, and what lies in the masks folder `exclude`. A named path
    in that folder may hold images as well, and there the names tell the two apart.
    """
    for path in paths:
        if not path.exists():
            raise CbirError(f"{path} does not exist. Name an image file or a folder of images.")
    return _walk(paths, set()) if exclude is None else _walk_round(paths, exclude.expanduser().resolve())


def folded_stem(name: str) -> str:
    stem, _, extension = name.casefold().rpartition(".")
    return stem if stem and not extension.isdigit() else name.casefold()  # a UID has no extension


def masked_stem(name: str) -> str | None:
    """The folded stem of the image that a file of this name would be the mask of."""
    stem = folded_stem(name)
    return stem.rpartition("_")[0] if stem.endswith(MASK_SUFFIXES) else None


def image_names(folder: Path) -> list[str]:
    """The files directly in a folder that are named as images are, masks included."""
    return [entry.name for entry in _entries(folder) if entry.name.lower().endswith(EXTENSIONS)]


def files_under(folder: Path) -> Iterator[Path]:
    """The image files under a folder, masks included."""
    return map(Path, _images_under(folder, set(), with_masks=True))


def _walk_round(paths: Sequence[Path], masks: Path) -> Iterator[str]:
    shared = {path: None for path in paths if path.resolve().is_relative_to(masks)}
    stems = set()
    for image in _walk([path for path in paths if path not in shared], {masks}):
        stems.add(folded_stem(Path(image).name))
        yield image
    for file in _walk(list(shared), set()):
        if masked_stem(name := Path(file).name) is None and folded_stem(name) not in stems:
            yield file


def _walk(paths: Sequence[Path], entered: set[Path]) -> Iterator[str]:
    named = {(path.parent, folded_stem(path.name)) for path in paths}
    for path in paths:
        if path.is_dir():
            yield from _images_under(path, entered)
        elif (path.parent, masked_stem(path.name)) not in named:  # as a shell's * names both
            yield str(path)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=attrgetter("name"))
    except OSError as error:
        raise CbirError(
            f"cannot list {folder}: {error.strerror}. Make it readable, or name the other folders."
        ) from error
    return [e for e in entries if not e.name.startswith(".") and e.name not in _SYSTEM_FOLDERS]


def _images_under(folder: Path, entered: set[Path], with_masks: bool = False) -> Iterator[str]:
    real = folder.resolve()
    if real in entered:  # a link back up, or a second way to the same folder
        return
    entered.add(real)
    entries = _without_slide_parts(_entries(folder))
    images = {entry.name for entry in entries if _is_image(entry)}
    if not with_masks:
        images -= _masks_among(images)
    for entry in entries:
        try:
            is_file = entry.is_file()
            is_folder = not is_file and entry.is_dir()
        except OSError:  # a link that leads to itself
            continue
        if is_folder:
            yield from _images_under(folder / entry.name, entered, with_masks)
        elif is_file and entry.name in images:
            yield entry.path  # a Path costs more to make than its file does to look up


def _masks_among(names: set[str]) -> set[str]:
    if not _any_holds(names, MASK_SUFFIXES):
        return set()
    stems = set(map(folded_stem, names))
    return {name for name in names if masked_stem(name) in stems}


def _any_holds(names: Iterable[str], parts: Iterable[str]) -> bool:
    """One search of all the names, which spares most folders a look at each."""
    joined = "/".join(names).casefold()
    return any(part in joined for part in parts)


def _is_image(entry: os.DirEntry[str]) -> bool:
    name = entry.name.lower()
    if name.endswith(EXTENSIONS) or name.endswith(SLIDE_EXTENSIONS):
        return True
    # Scanners name DICOM files IM0001, IMG.001 or by their UID, so only the content tells.
    if name == "dicomdir" or ("." in name and not name.rpartition(".")[2].isdigit()):
        return False
    try:
        if not entry.is_file():
            return False
        with Path(entry.path).open("rb", buffering=0) as file:
            return is_dicom(file.read(HEAD_SIZE))
    except OSError:  # it may be one, and reading it will record the cause
        return True


def _without_slide_parts(entries: list[os.DirEntry[str]]) -> list[os.DirEntry[str]]:
    """An .mrxs keeps its pixels in a folder of its name, and a .vms in JPEG files beside it."""
    names = [entry.name for entry in entries]
    if not _any_holds(names, (".mrxs", ".vms")):
        return entries
    folders = {name[:-5] for name in names if name.lower().endswith(".mrxs")}
    stems = {name[:-4] for name in names if name.lower().endswith(".vms")}
    return [
        entry
        for entry in entries
        if entry.name not in folders and not ((part := _VMS_PART.fullmatch(entry.name)) and part[1] in stems)
    ]
