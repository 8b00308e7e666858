"""Vectors in NumPy's files. They are mapped into memory, which also means that nothing is unpickled."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
from numpy.lib.format import open_memmap

from cbirdb.arrays import Array
from cbirdb.errors import CbirError
from cbirdb.imported.vector_file import VectorFile, is_matrix, row_batches, vector_column


@contextmanager
def open_npy(path: Path, keys: Path | None) -> Iterator[VectorFile]:
    if keys is None:
        raise CbirError(f"{path} does not name its images: give --keys a text file with a name on each line.")
    matrix = _mapped(path, str(path))
    vector_column(path, [path.name] if is_matrix(matrix) else [], None)
    names = keys.read_text(encoding="utf-8-sig").rstrip().splitlines()
    if len(names) != len(matrix):
        raise CbirError(
            f"{keys} has {len(names):,} lines, and {path} has {len(matrix):,} vectors: "
            "give one name for each vector, and no header."
        )
    yield VectorFile(path, pa.table({keys.name: pa.array(names, pa.string())}), lambda: row_batches(matrix))


@contextmanager
def open_npz(path: Path, column: str | None) -> Iterator[VectorFile]:
    with zipfile.ZipFile(path) as archive, TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        arrays = {
            Path(name).stem: _mapped(Path(archive.extract(name, folder)), f"{name} in {path}")
            for name in archive.namelist()
        }
        matrix = arrays[vector_column(path, [name for name in arrays if is_matrix(arrays[name])], column)]
        keys = {
            name: (array.astype(str) if array.dtype.kind == "S" else array).tolist()
            for name, array in arrays.items()
            if array.shape == (len(matrix),) and array.dtype.kind in "USiu"
        }
        yield VectorFile(path, pa.table(keys), lambda: row_batches(matrix))


def _mapped(path: Path, title: str) -> Array:
    try:
        return open_memmap(path, "r")
    except ValueError as error:
        raise CbirError(
            f"{title} is no plain array ({str(error).rstrip('.')}): save it as float32 or str."
        ) from error
