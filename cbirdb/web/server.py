"""Running the application on a socket."""

import os
import socket
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import uvicorn

from cbirdb.browse.folder_visits import FolderVisits
from cbirdb.browse.visits import Visits
from cbirdb.errors import CbirError
from cbirdb.parquet.opening import open_folder
from cbirdb.store.opening import open_database
from cbirdb.web.access import Access
from cbirdb.web.app import build_app
from cbirdb.web.forms import Form
from cbirdb.web.searching import Options, answer


def serve(database: Path, access: Access, port: int, ready: Callable[[str], None]) -> None:
    """Until Ctrl-C. `ready` is given the link to the page."""
    is_folder = database.is_dir()
    # For their plain messages.
    (open_folder(database) if is_folder else open_database(database, read_only=True, create=False)).close()
    reading = FolderVisits if is_folder else Visits
    with _listening(access.host, port) as listener, closing(reading(database)) as visits:
        _warm_up(visits)
        app = build_app(visits, database.stem, access)
        # No access log: addresses hold the token, and patients' details.
        config = uvicorn.Config(
            app, ws="none", log_level="warning", access_log=False, server_header=False, proxy_headers=False
        )
        ready(link(access, listener.getsockname()[1]))
        uvicorn.Server(config).run([listener])


def link(access: Access, port: int) -> str:
    host = socket.gethostname() if access.host in ("", "0.0.0.0", "::") else access.host
    query = f"?token={access.token}" if access.token else ""
    return f"http://{f'[{host}]' if ':' in host else host}:{port}/{query}"


def _listening(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "No such address"
        raise CbirError(
            f"cannot listen on {host}:{port}: {cause}. Choose another --port or --host."
        ) from error
    # asyncio sets this only on sockets that it made. Without it, each answer waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _warm_up(visits: Visits) -> None:
    """Load the kernels and the index now, so that the first visitor does not wait for them."""
    with visits.visit() as visit, suppress(CbirError):
        for image in visit.catalog.cards.ids[:1].tolist():
            answer(visit, Options(cbir_id=image), Form())
