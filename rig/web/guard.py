"""Keeps out other users of this machine, and other pages in the user's browser."""

import hmac
import re

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

LOOPBACK = "127.0.0.1"
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' blob:; media-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def guard(token: str, address: str) -> Middleware:
    """`address` is the one that the server listens on."""
    names = [address, "localhost"] if address == LOOPBACK else [address]
    known = re.compile(rf"({'|'.join(map(re.escape, names))})(:\d+)?")  # a tunnel's port differs

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "")
        if not known.fullmatch(host):
            raise web.HTTPForbidden(text=f"Open this page as {' or '.join(names)}.")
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
