"""Reaching the user's Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from cbirdb.errors import CbirError
from cbirdb.extras import needing

if TYPE_CHECKING:
    from distributed import Client


@contextmanager
def connected(address: str) -> Iterator["Client"]:
    """A client of the scheduler at this address, which has workers, all with this release of cbirdb."""
    with needing("cluster", "--scheduler"):
        from distributed import Client
    if not address.strip():  # Dask would start a cluster of its own, or take one from its configuration
        raise CbirError("the scheduler's address is empty: give one such as tcp://HOST:8786.")
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise CbirError(
            f"cannot reach a Dask scheduler at {address} ({error}): "
            "start one with `dask scheduler`, and give the address that it prints."
        ) from error
    with client:
        _check_workers(client, address)
        yield client


def _check_workers(client: "Client", address: str) -> None:
    from importlib.metadata import version

    # A function of the standard library, so that a worker without cbirdb can answer too.
    found = client.run(version, "cbirdb", on_error="return")
    if not found:
        raise CbirError(
            f"the scheduler at {address} has no workers: start some with `dask worker {address}`."
        )
    ours = version("cbirdb")
    for worker, theirs in sorted(found.items()):
        if theirs != ours:
            raise CbirError(other_release(worker, theirs if isinstance(theirs, str) else None, ours))


def other_release(worker: str, theirs: str | None, ours: str) -> str:
    return (
        f"the worker {worker} has {f'cbirdb {theirs}' if theirs else 'no cbirdb'}, and this machine has "
        f"{ours}: run `pip install 'cbirdb[cluster]=={ours}'` there, and start it again."
    )
