"""Finding the files of vectors, and opening each by its suffix."""

import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from cbirdb.errors import CbirError, explain
from cbirdb.imported.numpy_files import open_npy, open_npz
from cbirdb.imported.parquet import open_parquet
from cbirdb.imported.slides import open_slide
from cbirdb.imported.vector_file import VectorFile

SLIDES = (".h5", ".hdf5")
SUFFIXES = (".parquet", ".npy", ".npz", *SLIDES)


@dataclass(frozen=True)
class Options:
    key: str | None = None
    keys: Path | None = None
    column: str | None = None
    tile_size: int | None = None


def vector_files(paths: Sequence[Path], options: Options) -> list[Path]:
    """Subfolders are left out, since TRIDENT keeps each encoder's features in a folder of their own."""
    found: list[Path] = []
    for path in (path.expanduser() for path in paths):
        if not path.exists():
            raise CbirError(f"{path} does not exist: check the path.")
        inside = sorted(path.glob("[!.]*")) if path.is_dir() else [path]
        if not (usable := [file for file in inside if file.suffix.lower() in SUFFIXES]):
            raise CbirError(f"there are no vectors in {path}: give files that end in {', '.join(SUFFIXES)}.")
        found += usable
    found = list(dict.fromkeys(found))
    for slide, count in Counter(path.stem for path in found if path.suffix.lower() in SLIDES).items():
        if count > 1:
            raise CbirError(
                f"{count} files are named after the slide {slide}: give one, or rename the others."
            )
    if options.keys and [path.suffix.lower() for path in found] != [".npy"]:
        raise CbirError("--keys names the rows of one .npy file: give that file alone, or use --key.")
    if options.tile_size is not None and options.tile_size < 1:
        raise CbirError(f"--tile-size must be at least 1, but it is {options.tile_size}.")
    return found


@contextmanager
def open_vectors(path: Path, options: Options) -> Iterator[VectorFile]:
    try:
        with _opener(path, options) as file:
            yield file
    except (OSError, UnicodeError, pa.ArrowInvalid, zipfile.BadZipFile) as error:
        raise CbirError(f"{path} cannot be imported: {explain(error).rstrip('.')}.") from error


def _opener(path: Path, options: Options) -> AbstractContextManager[VectorFile]:
    match path.suffix.lower():
        case ".parquet":
            return open_parquet(path, options.column)
        case ".npy":
            return open_npy(path, options.keys and options.keys.expanduser())
        case ".npz":
            return open_npz(path, options.column)
        case _:
            return open_slide(path, options.column, options.tile_size)
