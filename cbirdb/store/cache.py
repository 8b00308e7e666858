"""Memory-mapped copies of what search reads, in a folder beside the database.

Everything here is derived from the tables and checked against them before use, so the folder can be deleted
at any time. Where it cannot be written, the copies live in memory. Bytes that a reader may have mapped are
never changed: a file is appended to, or replaced whole.
"""

import hashlib
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import numpy as np

from cbirdb.arrays import Array, Ids, frozen
from cbirdb.sqltext import identifier
from cbirdb.store import vectors
from cbirdb.store.database import Database
from cbirdb.store.matrices import BATCH
from cbirdb.store.vectors import StoredFeature

Bundle = dict[str, Array]
_ALIGNMENT = 64
# Held while a cache is filled. One for the process, since any two connections may share a folder.
LOADING = threading.RLock()


def short_hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _file(feature: StoredFeature, part: str) -> str:
    return f"{feature.name}-{feature.size}.{part}"


def _mapped(file: Path | IO[bytes], feature: StoredFeature, first: int, end: int) -> Array:
    """The vectors of the ids from `first` up to `end`."""
    return np.asarray(np.memmap(file, np.float32, "r", first * feature.size * 4, (end - first, feature.size)))


class Cache:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._root = db.path.with_name(f"{db.path.name}.cbir-cache") if db.path else None
        self.used: set[str] = set()

    def _path(self, name: str) -> Path:
        if self._root is None:
            raise OSError("a database in memory has no folder")
        self.used.add(name)
        return self._root / short_hash(self._db.schema) / name

    @contextmanager
    def _replacing(self, name: str) -> Iterator[IO[bytes]]:
        path = self._path(name)
        path.parent.parent.mkdir(mode=0o700, exist_ok=True)
        path.parent.mkdir(exist_ok=True)
        handle, draft = tempfile.mkstemp(dir=path.parent)
        try:
            with os.fdopen(handle, "wb") as file:
                yield file
                file.flush()
                os.fsync(handle)
            Path(draft).replace(path)
        finally:
            Path(draft).unlink(missing_ok=True)

    def load(self, name: str) -> Bundle | None:
        """The arrays saved under this name, mapped; None if they are absent or cut short."""
        try:
            with self._path(name).open("rb") as file:
                whole, bundle = np.asarray(np.memmap(file, np.uint8, "r")), {}
                file.seek(0)
                for key in np.lib.format.read_array(file):
                    file.seek(-file.tell() % _ALIGNMENT, os.SEEK_CUR)
                    np.lib.format.read_magic(file)
                    shape, _, dtype = np.lib.format.read_array_header_1_0(file)
                    bundle[str(key)] = np.ndarray(shape, dtype, whole, file.tell())
                    file.seek(bundle[key].nbytes, os.SEEK_CUR)
                return bundle
        except (OSError, ValueError, TypeError):
            return None

    def save(self, name: str, bundle: Mapping[str, Array]) -> Bundle:
        """Keep the arrays as .npy records, end to end. Returns them as `load` would."""
        with suppress(OSError):
            with self._replacing(name) as file:
                for array in (np.array(list(bundle)), *bundle.values()):
                    file.write(bytes(-file.tell() % _ALIGNMENT))
                    np.lib.format.write_array(file, np.ascontiguousarray(array), (1, 0), allow_pickle=False)
            if mapped := self.load(name):
                return mapped
        return {key: frozen(array) for key, array in bundle.items()}

    def current(
        self, name: str, version: int, sources: str, renew: Callable[[Bundle | None], Bundle]
    ) -> Bundle:
        """The arrays under this name at this version. `renew` makes them, given any earlier ones.

        Most writes leave most tables alone, so they are kept if `sources`, a query for a digest, says so.
        """
        held, seen = self.load(name), self.load(f"{name}.seen")
        digest = held["digest"][0] if held and "digest" in held else None
        if held and seen and seen["at"].tolist() == [version, digest]:
            return held
        now = self._db.value(f"SELECT hash(({sources}), next_id) >> 1 FROM cbir_state")
        if not held or now != digest:
            held = self.save(name, {**renew(held), "digest": np.array([now])})
        self.save(f"{name}.seen", {"at": np.array([version, now])})
        return held

    def matrix(self, feature: StoredFeature, version: int) -> tuple[Array, Ids]:
        """The feature's vectors and stamps, each with a row for every cbir_id."""
        try:
            stamps = self._current_stamps(feature, version)
            return _mapped(self._path(_file(feature, "vectors")), feature, 0, len(stamps)), stamps
        except OSError:
            stamps = frozen(vectors.read_stamps(self._db, feature.name))
            matrix = np.zeros((len(stamps), feature.size), np.float32)
            for ids, rows in vectors.vector_batches(self._db, feature.name, np.flatnonzero(stamps)):
                matrix[ids] = rows
            return frozen(matrix), stamps

    def vector_batches(self, name: str, ids: Ids) -> Iterator[tuple[Ids, Array]]:
        """As from the table. Many committed rows come from the cache, which is many times faster to read."""
        db = self._db
        if len(ids) > BATCH and not db.in_transaction():
            feature = vectors.stored_features(db)[name]
            with suppress(OSError), LOADING:
                self._current_stamps(feature, db.version())
                return self._mapped_batches(feature, ids, self._path(_file(feature, "vectors")).open("rb"))
        return vectors.vector_batches(db, name, ids)

    def _mapped_batches(
        self, feature: StoredFeature, ids: Ids, file: IO[bytes]
    ) -> Iterator[tuple[Ids, Array]]:
        """Each is mapped by itself, so that its pages stop counting as memory in use when it is dropped."""
        with file:
            for batch in np.split(ids, range(size := vectors.batch_rows(feature.size), len(ids), size)):
                rows = _mapped(file, feature, int(batch[0]), int(batch[-1]) + 1)
                yield batch, rows if len(rows) == len(batch) else frozen(rows[batch - batch[0]])

    def _current_stamps(self, feature: StoredFeature, version: int) -> Ids:
        """Bring the feature's files up to this version."""
        name, path = _file(feature, "stamps"), self._path(_file(feature, "vectors"))
        held = self.load(name)
        if held and not (path.exists() and path.stat().st_size >= len(held["stamps"]) * feature.size * 4):
            self._path(name).unlink()

        def renew(old: Bundle | None) -> Bundle:
            stamps = vectors.read_stamps(self._db, feature.name)
            self._bring_up(feature, stamps, old["stamps"] if old else None)
            return {"stamps": stamps}

        sources = f"SELECT sum(hash(cbir_id, stamp)) FROM {identifier(vectors.feature_table(feature.name))}"
        return self.current(name, version, sources, renew)["stamps"]

    def _bring_up(self, feature: StoredFeature, stamps: Ids, old: Ids | None) -> None:
        if old is not None and len(old) <= len(stamps) and ((old == 0) | (old == stamps[: len(old)])).all():
            with self._path(_file(feature, "vectors")).open("r+b") as file:
                self._write_rows(file, feature, stamps, np.pad(old, (0, len(stamps) - len(old))))
                file.flush()
                os.fsync(file.fileno())
        else:
            self._path(_file(feature, "stamps")).unlink(missing_ok=True)
            with self._replacing(_file(feature, "vectors")) as draft:
                self._write_rows(draft, feature, stamps, np.zeros_like(stamps))

    def _write_rows(self, file: IO[bytes], feature: StoredFeature, stamps: Ids, old: Ids) -> None:
        row_bytes = feature.size * 4
        if file.seek(0, os.SEEK_END) < len(stamps) * row_bytes:
            file.truncate(len(stamps) * row_bytes)
        for ids, rows in vectors.vector_batches(self._db, feature.name, np.flatnonzero(stamps != old)):
            starts = np.flatnonzero(np.diff(ids, prepend=-2) > 1)
            for start, run in zip(starts, np.split(rows, starts[1:]), strict=True):
                file.seek(int(ids[start]) * row_bytes)
                file.write(run.data)

    def keep_only(self, names: Collection[str]) -> None:
        with suppress(OSError):
            for path in self._path("").iterdir():
                if path.name not in names:
                    path.unlink()

    def erase(self) -> None:
        if self._root is not None and self._root.is_dir():
            shutil.rmtree(self._root)
