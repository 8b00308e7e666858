"""Vectors in a list column of a Parquet file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cbirdb.arrays import Array
from cbirdb.imported.vector_file import BATCH, VectorFile, bad_vector, vector_column


@contextmanager
def open_parquet(path: Path, column: str | None) -> Iterator[VectorFile]:
    # Without a buffer size, a whole row group is read at once.
    with pq.ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
        types = {field.name: field.type for field in file.schema_arrow}
        column = vector_column(path, [name for name, kind in types.items() if _holds_vectors(kind)], column)
        keys = [name for name, kind in types.items() if _could_name(kind)]
        yield VectorFile(path, file.read(keys), lambda: _batches(path, file, column))


def _holds_vectors(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType) and bool(
        pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type)
    )


def _could_name(kind: pa.DataType) -> bool:
    tests = pa.types.is_string, pa.types.is_large_string, pa.types.is_dictionary, pa.types.is_integer
    return any(test(kind) for test in tests)


def _batches(path: Path, file: pq.ParquetFile, column: str) -> Iterator[Array]:
    start = size = 0
    for batch in file.iter_batches(BATCH, columns=[column]):
        sizes = pc.list_value_length(batch[0]).fill_null(0).to_numpy()
        size = size or sizes[0]
        if (odd := (sizes != size) | (sizes == 0)).any():
            row = int(odd.argmax())
            fault = f"has {sizes[row]:,} numbers, and the first has {size:,}" if sizes[row] else "is empty"
            raise bad_vector(path, start + row, fault)
        yield batch[0].flatten().to_numpy(zero_copy_only=False).reshape(len(batch), size)
        start += len(batch)
