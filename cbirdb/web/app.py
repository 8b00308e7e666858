"""The page, its API and its errors, as one application behind the guard."""

import re
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, Response
from fastapi.staticfiles import StaticFiles
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from cbirdb.browse.cards import UnknownImage
from cbirdb.browse.visits import Unavailable, Visits
from cbirdb.errors import CbirError
from cbirdb.web.access import Access, Guard, failure
from cbirdb.web.api import routes

STATIC = Path(__file__).with_name("static")
# From where a path starts to the last separator, since a folder's name may hold anything.
_FOLDERS = re.compile(r"(?<![\w/])(?:[A-Za-z]:)?[/\\].*[/\\]", re.DOTALL)


def build_app(visits: Visits, name: str, access: Access) -> ASGIApp:
    app = FastAPI(
        title="cbirdb",
        version=version("cbirdb"),
        openapi_url="/api/openapi.json",
        docs_url=None,  # both of these pages load scripts from the internet
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.include_router(routes(visits, name))
    app.mount("/static", StaticFiles(directory=STATIC))

    @app.get("/", include_in_schema=False)
    def page() -> Response:
        return FileResponse(STATIC / "index.html")

    for kind in (
        CbirError,
        HTTPException,
        ValidationError,
        RequestValidationError,
        ClientDisconnect,
        Exception,
    ):
        app.add_exception_handler(kind, _explained)
    return Guard(app, access)


async def _explained(_: Request, error: Exception) -> Response:
    if isinstance(error, CbirError):
        status = 503 if isinstance(error, Unavailable) else 404 if isinstance(error, UnknownImage) else 400
        return failure(status, _FOLDERS.sub("", str(error)))
    if isinstance(error, HTTPException):
        return failure(error.status_code, error.detail)
    if isinstance(error, ValidationError | RequestValidationError):
        first = error.errors()[0]
        return failure(
            400, f"{'.'.join(map(str, first['loc'])) or 'options'} cannot be used: {first['msg']}."
        )
    return failure(500, "the server failed: its terminal shows why.")
