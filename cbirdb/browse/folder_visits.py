"""Reading an export in visits. No writer waits for it, so it stays open until a new export replaces it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cbirdb.browse.catalog import Catalog
from cbirdb.browse.visits import Unavailable, Visit, Visits
from cbirdb.collection import Collection
from cbirdb.errors import CbirError
from cbirdb.parquet.manifest import MANIFEST
from cbirdb.parquet.opening import open_folder


class FolderVisits(Visits):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder / MANIFEST)

    @contextmanager
    def visit(self) -> Iterator[Visit]:
        with self._lock:
            if self._visit is None or self._stamp() != self._stamp_seen:
                stamp = self._stamp()
                try:
                    con = open_folder(self._path.parent)
                except CbirError as error:
                    raise Unavailable(
                        "the export has gone, or cannot be read: check it on the server."
                    ) from error
                self._visit, self._stamp_seen = Visit(Collection(con), Catalog(con)), stamp
            visit = self._visit
        yield visit
