"""Choosing where the images are described."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from cbirdb.cluster.client import connected
from cbirdb.ingest.spreading import Spread, on_cores


@contextmanager
def spreading(scheduler: str | None) -> Iterator[Spread]:
    """Where the images are described: on this machine, or on the workers of a Dask scheduler."""
    if scheduler is None:
        yield on_cores
        return
    with connected(scheduler) as client:
        from cbirdb.cluster.ingest import on_workers  # it needs Dask

        yield partial(on_workers, client)
