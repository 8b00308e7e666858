"""Who may reach the server, and what a browser may do with its answers."""

import ipaddress
import re
import secrets
from dataclasses import dataclass, field
from urllib.parse import urlencode

from fastapi import Request
from fastapi.responses import JSONResponse, RedirectResponse, Response
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cbirdb.errors import CbirError

SAFE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; object-src 'none'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "Cache-Control": "no-store",  # an erased image must not outlive its row on some other disk
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True)
class Access:
    host: str
    token: str | None = field(repr=False)

    @classmethod
    def at(cls, host: str = "127.0.0.1", token: str | None = None) -> "Access":
        """Any address but loopback gets a token."""
        if token is not None and not re.fullmatch(r"[A-Za-z0-9._~-]{16,}", token):
            raise CbirError(
                "the token is too weak, or unfit for a link: use 16 or more letters, digits, - or _."
            )
        return cls(host, token or (None if is_loopback(host) else secrets.token_urlsafe(24)))

    def admits(self, token: str) -> bool:
        return self.token is None or secrets.compare_digest(token.encode(), self.token.encode())


def failure(status: int, sentence: str) -> JSONResponse:
    return JSONResponse({"error": sentence}, status)


class Guard:
    """Stands before every route, the page's files included."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})

        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(SAFE_HEADERS)
            await send(message)

        request = Request(scope)
        await (self._foreign(request) or self._unknown(request) or self._app)(scope, receive, send_safely)

    def _foreign(self, request: Request) -> Response | None:
        headers, host = request.headers, request.headers.get("host", "")
        # Another site can point its own name at loopback. Elsewhere the token stops that, under any name.
        if is_loopback(self._access.host) and not is_loopback(re.sub(r":\d+$", "", host).strip("[]")):
            return failure(403, "this server answers to localhost only: open the link that it printed.")
        follows_link = (
            request.method == "GET"
            and request.scope["path"] == "/"
            and headers.get("sec-fetch-dest") == "document"
        )
        if headers.get("origin") not in (None, f"http://{host}", f"https://{host}") or not (
            follows_link or headers.get("sec-fetch-site") in (None, "none", "same-origin")
        ):
            return failure(403, "this server answers its own page only, and not another site's.")
        return None

    def _unknown(self, request: Request) -> Response | None:
        if self._access.token is None:
            return None
        # Cookies ignore ports, so two servers on one machine would overwrite each other's.
        port = re.search(r":(\d+)$", request.headers.get("host", ""))
        cookie, query = f"cbirdb_{port[1] if port else ''}", request.query_params
        if request.scope["path"] == "/" and self._access.admits(query.get("token", "")):
            rest = urlencode([pair for pair in query.multi_items() if pair[0] != "token"])
            onward = RedirectResponse(f"/?{rest}" if rest else "/", 303)
            onward.set_cookie(cookie, self._access.token, httponly=True, samesite="strict")
            return onward
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self._access.admits(bearer) or self._access.admits(request.cookies.get(cookie, "")):
            return None
        refusal = failure(401, "this server needs its token: open the link that it printed.")
        refusal.headers["WWW-Authenticate"] = "Bearer"
        return refusal
