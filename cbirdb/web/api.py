"""The JSON API. Each route is one visit to the collection; docs/api.md describes the answers."""

import base64
import threading
from contextlib import nullcontext
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Path, Query
from fastapi.responses import JSONResponse, Response

from cbirdb.browse.visits import Visits
from cbirdb.errors import CbirError
from cbirdb.threads import CORES
from cbirdb.web.forms import MAX_UPLOAD_BYTES, Form, form_schema, read_form
from cbirdb.web.searching import HIGHEST_ID, MOST_RESULTS, Options, answer, as_csv

Id = Annotated[int, Path(ge=0, lt=HIGHEST_ID)]
Posted = Annotated[Form, Depends(read_form)]

_FILE = {"type": "string", "format": "binary"}
_OPTIONS = {
    "type": "string",
    "contentMediaType": "application/json",
    "contentSchema": {"$id": "urn:cbirdb:options", **Options.model_json_schema()},
}
_SEARCH = form_schema(options=_OPTIONS, image=_FILE, mask=_FILE)


class Jpeg(Response):
    media_type = "image/jpeg"


class Png(Response):
    media_type = "image/png"


class Csv(Response):
    media_type = "text/csv"


def _data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def routes(visits: Visits, name: str) -> APIRouter:
    api = APIRouter(prefix="/api")
    decoding = threading.Semaphore(CORES)  # a small file can unpack to a gigabyte

    def searched(form: Form) -> tuple[dict[str, Any], list[str]]:
        options = Options.model_validate_json(form.options)
        with decoding if form.image or form.mask or options.box else nullcontext(), visits.visit() as visit:
            return answer(visit, options, form), list(visit.catalog.kinds)

    @api.get("/collection")
    def collection() -> JSONResponse:
        """The metrics, the labels, and the columns to filter by."""
        with visits.visit() as (_, catalog):
            return JSONResponse({"name": name, **catalog.summary, "max_upload_bytes": MAX_UPLOAD_BYTES})

    @api.get("/images")
    def images(
        label: str = "",
        page: Annotated[int, Query(ge=1, lt=HIGHEST_ID)] = 1,
        per_page: Annotated[int, Query(ge=1, le=MOST_RESULTS)] = 60,
    ) -> JSONResponse:
        """A page of the images with a label, or of all."""
        with visits.visit() as (_, catalog):
            total, cards = catalog.page(label or None, page, per_page)
        return JSONResponse({"total": total, "page": page, "pages": -(-total // per_page), "images": cards})

    @api.get("/images/{cbir_id}")
    def record(cbir_id: Id) -> JSONResponse:
        """An image's metadata, size and place on its slide."""
        with decoding, visits.visit() as (_, catalog):
            return JSONResponse(catalog.record(cbir_id))

    @api.get("/images/{cbir_id}/thumbnail", response_class=Jpeg)
    def thumbnail(cbir_id: Id) -> Response:
        """The stored thumbnail."""
        with visits.visit() as (_, catalog):
            return Jpeg(catalog.thumbnail(cbir_id))

    @api.get("/images/{cbir_id}/picture", response_class=Jpeg)
    def picture(cbir_id: Id) -> Response:
        """A large picture from the image's file or, if that has gone, the thumbnail."""
        with decoding, visits.visit() as (_, catalog):
            return Jpeg(catalog.picture(cbir_id))

    @api.get("/images/{cbir_id}/outline", response_class=Png)
    def outline(cbir_id: Id) -> Response:
        """A mask in which the lesion is white."""
        with visits.visit() as (_, catalog):
            if mask := catalog.mask(cbir_id):
                return Png(mask.png)
        raise HTTPException(404, f"there is no outline for cbir_id {cbir_id}.")

    @api.get("/images/{cbir_id}/slide", response_class=Jpeg)
    def slide(cbir_id: Id) -> Response:
        """An overview of the slide that a tile is from."""
        with visits.visit() as (_, catalog):
            if overview := catalog.slide(cbir_id):
                return Jpeg(overview)
        raise HTTPException(404, f"there is no slide for cbir_id {cbir_id}.")

    @api.post("/preview", openapi_extra=form_schema(image=_FILE))
    def preview(form: Posted) -> JSONResponse:
        """An uploaded file as a browser can show it, with its automatic outline."""
        if form.image is None:
            raise CbirError("there is nothing to preview: send the file as 'image'.")
        with decoding, visits.visit() as (_, catalog):
            jpeg, (width, height), mask, doubtful = catalog.preview(form.image.content)
        shown = {"picture": _data_url("jpeg", jpeg), "outline": _data_url("png", mask) if mask else None}
        return JSONResponse({**shown, "width": width, "height": height, "doubtful": doubtful})

    @api.post("/search", openapi_extra=_SEARCH)
    def search(form: Posted) -> JSONResponse:
        """The images most like a stored or uploaded one."""
        return JSONResponse(searched(form)[0])

    @api.post("/search.csv", openapi_extra=_SEARCH, response_class=Csv)
    def search_csv(form: Posted) -> Response:
        """The same search, as a spreadsheet."""
        download = {"Content-Disposition": 'attachment; filename="similar-images.csv"'}
        return Csv(as_csv(*searched(form)).encode("utf-8-sig"), headers=download)  # or Excel misreads accents

    return api
