"""A file of the user's own vectors, whatever its format."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from cbirdb.arrays import Array
from cbirdb.errors import CbirError

BATCH = 1024  # rows; a vector can have thousands of numbers


@dataclass(frozen=True)
class Tiles:
    slide: str
    corners: Array  # x and y for each vector, in level-0 pixels like the side
    side: int
    side_is_guessed: bool


@dataclass(frozen=True)
class VectorFile:
    path: Path
    subjects: pa.Table | Tiles  # the table has each column that might name the images
    batches: Callable[[], Iterator[Array]]

    def checked_batches(self) -> Iterator[tuple[slice, Array]]:
        """The rows' places, and their vectors as they are stored."""
        start = 0
        for batch in self.batches():
            with np.errstate(over="ignore"):
                vectors = np.ascontiguousarray(batch, np.float32)
                squares = np.square(vectors).sum(axis=1)
            for fault, rows in (
                ("holds NaN or infinity", ~np.isfinite(batch).all(axis=1)),
                ("is too large for float32", np.isinf(squares)),
                ("is zero, and so has no cosine distance", squares == 0),
            ):
                if rows.any():
                    raise bad_vector(self.path, start + int(rows.argmax()), fault)
            yield slice(start, start + len(vectors)), vectors
            start += len(vectors)


def bad_vector(path: Path, row: int, fault: str) -> CbirError:
    return CbirError(f"vector {row + 1:,} of {path} {fault}: correct it or take it out.")


def is_matrix(array: Any) -> bool:
    return bool(array.ndim == 2 and array.dtype.kind in "fiu")


def row_batches(matrix: Any) -> Iterator[Array]:
    return (matrix[start : start + BATCH] for start in range(0, len(matrix), BATCH))


def vector_column(path: Path, found: Sequence[str], wanted: str | None) -> str:
    """Of those that hold vectors, the only one or the one asked for."""
    if not found:
        raise CbirError(f"{path} holds no vectors: it needs a row or a list of numbers for each image.")
    if wanted in found or (wanted is None and len(found) == 1):
        return wanted or found[0]
    raise CbirError(f"{path} has vectors in {', '.join(found)}: name one of these with --column.")
