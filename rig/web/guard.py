"""Keeps out other users of this machine, and other pages in the user's browser."""

import hmac
import re

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")  # a tunnel may change the port
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' blob:; media-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def guard(token: str) -> Middleware:
    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "")
        if not _LOOPBACK.fullmatch(host):
            raise web.HTTPForbidden(text="Open this page as 127.0.0.1 or localhost.")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            raise web.HTTPForbidden(text="Requests from other pages are refused.")
        # A cookie would go to every port of this host. Scripts and styles hold no data.
        given = request.query.get("token", "").encode(errors="replace")
        is_static = request.path.startswith("/static/")
        if not is_static and not hmac.compare_digest(given, token.encode()):
            raise web.HTTPForbidden(
                text="Open the whole address that `rig` printed when it last started."
            )
        return await handler(request)

    return check


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
