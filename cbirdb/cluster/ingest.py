"""Describing images on a Dask cluster. The workers read the files, and only this machine writes."""

import secrets
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from itertools import chain, islice
from typing import Any

from distributed import Client, Future, KilledWorker, get_worker
from distributed.client import ClosedClientError

from cbirdb.cluster.client import other_release
from cbirdb.errors import CbirError
from cbirdb.ingest.spreading import Item, Result, Work
from cbirdb.threads import batched

TASK_IMAGES = 64  # enough to outweigh the few milliseconds that a task costs
TASKS_AHEAD = 4  # for each thread of the cluster


def on_workers(
    client: Client, work: Work[Item, Result], shares: Iterable[list[Item]], _ahead: int
) -> Generator[Result, None, None]:
    """Dask gives a lost worker's tasks to the others."""
    tasks = enumerate(batched(map(work.for_sending, chain.from_iterable(shares)), TASK_IMAGES))
    name = f"describe-{secrets.token_hex(16)}"
    running: deque[tuple[list[Item], Future[Any]]] = deque()
    with _cluster_errors():
        # Dask takes lists and dataclasses apart, and leaves a partial whole.
        shared = _share(client, partial(_describe, version("cbirdb"), work))
        try:
            while True:
                room = TASKS_AHEAD * max(sum(client.nthreads().values()), 1) - len(running)
                for number, items in islice(tasks, max(room, 0)):
                    running.append((items, client.submit(partial(_call, items), shared, key=(name, number))))
                if not running:
                    return
                items, task = running.popleft()
                worker, results = task.result()
                _check_failures(work, worker, items, results)
                yield from results
        finally:
            for task in shared, *(task for _, task in running):
                task.release()


def _share(client: Client, function: Callable[..., object]) -> Future[Any]:
    """As a task's result, which reaches each worker once. Scattered data would be lost with its workers."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # the hashes of the stored files
        return client.submit(partial(partial, function), key=f"work-{secrets.token_hex(16)}")


def _call(items: list[Item], function: Callable[[list[Item]], Result]) -> Result:
    return function(items)


def _describe(release: str, work: Work[Item, Result], items: list[Item]) -> tuple[str, list[Result]]:
    worker = get_worker().address
    if version("cbirdb") != release:  # it joined after the workers were checked
        raise CbirError(other_release(worker, version("cbirdb"), release))
    try:
        return worker, list(work.completed(work.begin(items)))
    except CbirError as error:
        raise CbirError(f"on the worker {worker}, {error}") from error


def _check_failures(work: Work[Item, Result], worker: str, items: list[Item], results: list[Result]) -> None:
    """A failure is the file's fault only if it happens here too."""
    for item, result in zip(items, results, strict=True):
        if (failure := work.failure_of(result)) and not work.failure_of(work.begin([item])[0]):
            raise CbirError(
                f"the worker {worker} fails on {failure[0]}, which this machine can read ({failure[1]}): "
                "give every worker the same files under the same paths, and the same extras of cbirdb."
            )


@contextmanager
def _cluster_errors() -> Iterator[None]:
    try:
        yield
    except KilledWorker as error:
        raise CbirError(
            f"several workers died on the same images, the last {error.last_worker.address}: "
            "see their logs, give them more memory, and ingest again to go on."
        ) from error
    except (CancelledError, ClosedClientError, OSError) as error:
        raise CbirError(f"the cluster is lost ({error}): start it, and ingest again to go on.") from error
