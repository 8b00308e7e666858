"""The files of an ingest. They are held as columns, since a million Python objects would take a gigabyte."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from cbirdb.errors import CbirError
from cbirdb.read.walk import image_files_as_text
from cbirdb.store.files import File
from cbirdb.threads import batched

CHUNK = 8192  # files
# Bytes that are not UTF-8 are named as \xNN in `path`. Only then does `raw` hold the true name.
_SCHEMA = pa.schema(
    {"path": pa.large_string(), "size": pa.int64(), "modified_ns": pa.int64(), "raw": pa.binary()}
)


@dataclass(frozen=True)
class Listing:
    table: pa.Table

    def __len__(self) -> int:
        return len(self.table)

    def __iter__(self) -> Iterator[tuple[File, Path]]:
        """Each file as the tables name it, and where to read it."""
        for chunk in self.table.to_batches(CHUNK):
            for name, size, modified_ns, raw in zip(*chunk.to_pydict().values(), strict=True):
                yield File(name, size, modified_ns), Path(os.fsdecode(raw or name.encode()))

    def split(self, paths: Sequence[str]) -> tuple["Listing", "Listing"]:
        """Those of these paths, and the others."""
        if not paths:
            return Listing(_SCHEMA.empty_table()), self
        among = pc.is_in(self.table["path"], pa.array(paths, pa.large_string()))
        return Listing(self.table.filter(among)), Listing(self.table.filter(pc.invert(among)))


def list_files(paths: Sequence[Path], masks: Path | None) -> Listing:
    if not paths:
        return Listing(_SCHEMA.empty_table())
    found = image_files_as_text([path.expanduser().resolve() for path in paths], exclude=masks)
    chunks = [
        pa.record_batch(list(zip(*rows, strict=True)), schema=_SCHEMA)
        for rows in batched(map(_as_row, found), CHUNK)
    ]
    if not chunks:
        raise CbirError(f"there are no image files in {', '.join(map(str, paths))}.")
    table = pa.Table.from_batches(chunks)
    if len(paths) > 1:  # a file may be named twice, or lie in a named folder
        table = table.take(pc.index_in(pc.unique(table["path"]), table["path"]))
    return Listing(table)


def _as_row(path: str) -> tuple[str, int, int, bytes | None]:
    name, raw = path, None
    if not path.isascii():
        true_name = os.fsencode(path)
        name = true_name.decode(errors="backslashreplace")
        raw = None if name.encode() == true_name else true_name
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:  # reading it will give the cause
        return name, 0, 0, raw
    return name, status.st_size, status.st_mtime_ns, raw
