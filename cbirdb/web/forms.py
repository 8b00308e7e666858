"""Reading a multipart form of limited size, in memory alone."""

from collections.abc import AsyncGenerator
from typing import Any, NamedTuple

from fastapi import HTTPException, Request
from starlette.formparsers import MultiPartException, MultiPartParser

from cbirdb.browse.cards import file_name
from cbirdb.errors import CbirError

MAX_UPLOAD_BYTES = 64 * 2**20


class Upload(NamedTuple):
    name: str
    content: bytes


class Form(NamedTuple):
    options: str = "{}"
    image: Upload | None = None
    mask: Upload | None = None


class _InMemory(MultiPartParser):
    spool_max_size = MAX_UPLOAD_BYTES + 1  # a larger part would go to a temporary file


async def _limited(request: Request) -> AsyncGenerator[bytes, None]:
    stated, received = int(request.headers.get("content-length", 0)), 0
    if stated <= MAX_UPLOAD_BYTES:
        async for chunk in request.stream():
            if (received := received + len(chunk)) > MAX_UPLOAD_BYTES:
                break
            yield chunk
    if max(stated, received) > MAX_UPLOAD_BYTES:
        raise HTTPException(413, f"the upload is past the limit of {MAX_UPLOAD_BYTES >> 20} MB: reduce it.")


async def read_form(request: Request) -> Form:
    if not request.headers.get("content-type", "").startswith("multipart/form-data"):
        raise HTTPException(415, "the body must be a form: send it as multipart/form-data.")
    try:
        parts = await _InMemory(request.headers, _limited(request), max_files=2, max_fields=2).parse()
    except MultiPartException as error:
        raise CbirError(f"the form cannot be read: {error.message}") from error
    fields: dict[str, Any] = {}
    try:
        for name, part in parts.items():
            if name not in Form._fields or isinstance(part, str) != (name == "options"):
                raise CbirError(
                    f"the form cannot take '{name}' so: send options as text, image and mask as files."
                )
            fields[name] = (
                part if isinstance(part, str) else Upload(file_name(part.filename or ""), await part.read())
            )
    finally:
        await parts.close()
    return Form(**fields)


def form_schema(**fields: Any) -> dict[str, Any]:
    """For OpenAPI, which cannot see into `read_form`."""
    schema = {"type": "object", "properties": fields}
    return {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema}}}}
