"""The local server of a page: its files, its errors, and JSON in declared types."""

import asyncio
import errno
import os
import secrets
import signal
import socket
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from rig.errors import RigError
from rig.web.guard import LOOPBACK, add_headers, guard

_SHARED_FILES = Path(__file__).with_name("static")
_USUAL_PORTS = range(20_000, 32_000)  # below those that the kernel hands out
_MAX_BODY_BYTES = 8 << 20  # room for the ids of 100,000 episodes


def json_response(value: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), content_type="application/json")


async def read_body[Body](request: web.Request, declared: type[Body]) -> Body:
    return msgspec.json.decode(await request.read(), type=declared)


def read_query[Query](request: web.Request, declared: type[Query]) -> Query:
    return msgspec.convert(dict(request.query), declared, strict=False)


@web.middleware
async def _explain(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Answers 400 to what is refused, and 500 to what may work later. Pages show the text."""
    try:
        return await handler(request)
    except (RigError, msgspec.DecodeError, UnicodeError) as error:
        raise web.HTTPBadRequest(text=str(error)) from None
    except OSError as error:
        remedy = "check that the folder is there and writable, and that its disk has room"
        raise web.HTTPInternalServerError(text=f"{error.strerror or error}; {remedy}") from None


def application(page_files: Path) -> web.Application:
    """Serves the folder's index.html as /, its files under /static/, and the shared parts."""
    files = {f"/static/{path.name}": path for path in page_files.iterdir()}
    files |= {f"/static/shared/{path.name}": path for path in _SHARED_FILES.iterdir()}
    files["/"] = files.pop("/static/index.html")

    async def file(request: web.Request) -> web.FileResponse:
        return web.FileResponse(files[request.path])

    app = web.Application(middlewares=[_explain], client_max_size=_MAX_BODY_BYTES)
    app.add_routes(web.get(path, file) for path in files)
    return app


def _listen(host: str, port: int | None, subject: str) -> socket.socket:
    if port is None:
        # A browser keeps a page's storage by its port, so a restart tries for the same one.
        place = zlib.crc32(os.fsencode(f"{os.getuid()} {subject}")) % len(_USUAL_PORTS)
        with suppress(OSError):
            return socket.create_server((host, _USUAL_PORTS[place]))
    try:
        return socket.create_server((host, port or 0))
    except OSError as error:
        raise RigError(
            f"this PC does not have the address {host}; `hostname -I` lists its own"
            if error.errno == errno.EADDRNOTAVAIL
            else f"cannot listen on port {port}: {error.strerror}; choose another --port"
        ) from None


async def serve(
    app: web.Application,
    port: int | None,
    subject: str,
    ready: Callable[[str], None],
    host: str = LOOPBACK,
) -> None:
    """Serves behind the guard, until a signal. `ready` gets the page's address.

    Without a `port`, the same `subject` gets the same one again if that is free.
    """
    listener, token = _listen(host, port, subject), secrets.token_urlsafe(24)
    ended = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, ended.set)
    app.middlewares.insert(0, guard(token, host))
    app.on_response_prepare.append(add_headers)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1, handler_cancellation=True)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        ready(f"http://{host}:{listener.getsockname()[1]}/?token={token}")
        await ended.wait()
    finally:
        await runner.cleanup()
