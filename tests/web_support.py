"""Driving the server's application without a socket."""

import json
from contextlib import closing, contextmanager
from pathlib import Path

from fastapi.testclient import TestClient

from cbirdb.browse.visits import IDLE_SECONDS, Visits
from cbirdb.web.access import Access
from cbirdb.web.app import build_app

HERE = "http://127.0.0.1:8765"


@contextmanager
def client_of(database, access=None, url=HERE, idle_seconds=IDLE_SECONDS):
    with closing(Visits(Path(database), idle_seconds)) as visits:
        app = build_app(visits, "clinic", access or Access.at())
        with TestClient(app, url, follow_redirects=False) as client:
            yield client


def search(client, path="/api/search", image=None, mask=None, **options):
    """`image` and `mask` are paths."""
    files = {
        name: (file.name, file.read_bytes()) for name, file in [("image", image), ("mask", mask)] if file
    }
    return client.post(path, files={"options": (None, json.dumps(options)), **files})


def ids_of(rows):
    return [row["cbir_id"] for row in rows]
