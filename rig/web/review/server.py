"""The HTTP side of `rig review`. All that touches the disk runs in threads."""

import asyncio
import secrets
import signal
import socket
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, Field, ValidationError

from rig.catalog.episode import Episode
from rig.catalog.rubric import RUBRIC
from rig.errors import RigError
from rig.storage.location import read_range
from rig.web.guard import add_headers, guard
from rig.web.review import actions, tracks
from rig.web.review.desk import Desk
from rig.web.review.videos import Videos

STATIC = Path(__file__).with_name("static")
_PIECE_BYTES = 1 << 20


class _Listing(BaseModel):
    limit: int = Field(default=100, ge=0)
    search: str = Field(default="", max_length=500)
    watching: str = ""
    scan: bool = False


@web.middleware
async def _explain(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except ValidationError as error:
        first = error.errors()[0]
        what = " ".join(map(str, first["loc"])) or "refused"
        raise web.HTTPBadRequest(
            text=f"{what}: {first['msg'].removeprefix('Value error, ')}"
        ) from None
    except RigError as error:
        raise web.HTTPBadRequest(text=str(error)) from None
    except OSError as error:
        remedy = "check that the folder is there and writable, and that its disk has room"
        raise web.HTTPInternalServerError(text=f"{error}; {remedy}") from None


async def _answer(work: Callable[..., Any], *arguments: Any) -> web.Response:
    return web.json_response(await asyncio.to_thread(work, *arguments))


def _reviewer(request: web.Request) -> str:
    return actions.REVIEWER.validate_python(request.query.get("reviewer", ""))


async def _piece(request: web.Request, path: Path) -> web.Response:
    """The beginning of the range that was asked for; the browser asks again for the rest.

    It would hold a long answer open until it needs more. It has only six connections, so with
    six cameras none would be left for saving a label.
    """
    size_bytes = path.stat().st_size
    try:
        wanted = range(size_bytes)[request.http_range][:_PIECE_BYTES]
    except ValueError:
        wanted = range(0)
    if not wanted:
        raise web.HTTPRequestRangeNotSatisfiable(headers={"Content-Range": f"bytes */{size_bytes}"})
    return web.Response(
        status=206,
        body=await asyncio.to_thread(read_range, path, wanted.start, wanted.stop),
        content_type="video/mp4",
        headers={
            "Content-Range": f"bytes {wanted[0]}-{wanted[-1]}/{size_bytes}",
            "Accept-Ranges": "bytes",
        },
    )


class _Routes:
    def __init__(self, desk: Desk, films: Videos) -> None:
        self._desk, self._films = desk, films
        self._files = {path.name: path for path in STATIC.iterdir()}

    async def page(self, request: web.Request) -> web.StreamResponse:
        if not (path := self._files.get(request.match_info.get("name", "index.html"))):
            raise web.HTTPNotFound
        return web.FileResponse(path)

    async def hello(self, request: web.Request) -> web.Response:
        rubric = {key: reason._asdict() for key, reason in RUBRIC.items()}
        folder = str(self._desk.folder)
        return web.json_response(
            {"reviewer": _reviewer(request), "folder": folder, "rubric": rubric}
        )

    async def queue(self, request: web.Request) -> web.Response:
        asked, reviewer = _Listing.model_validate(dict(request.query)), _reviewer(request)
        if asked.scan:
            await asyncio.to_thread(self._desk.scan)
        return await _answer(self._desk.waiting, reviewer, asked.limit, asked.watching)

    async def search(self, request: web.Request) -> web.Response:
        asked = _Listing.model_validate(dict(request.query))
        return await _answer(self._desk.search, _reviewer(request), asked.limit, asked.search)

    async def sheet(self, request: web.Request) -> web.Response:
        return await _answer(self._desk.open, request.match_info["id"], _reviewer(request))

    async def _episode(self, request: web.Request) -> Episode:
        return await asyncio.to_thread(self._desk.episode, request.match_info["id"])

    async def cameras(self, request: web.Request) -> web.Response:
        return await _answer(tracks.cameras, await self._episode(request))

    async def plots(self, request: web.Request) -> web.Response:
        return await _answer(tracks.plots, await self._episode(request))

    async def video(self, request: web.Request) -> web.StreamResponse:
        episode, stream = await self._episode(request), request.query.get("stream", "")
        path = await self._films.path(episode, stream)
        return await _piece(request, path) if "Range" in request.headers else web.FileResponse(path)

    async def change(self, request: web.Request) -> web.Response:
        change = actions.Change.model_validate_json(await request.read())
        return await _answer(
            self._desk.change, request.match_info["id"], _reviewer(request), change
        )

    async def together(self, request: web.Request) -> web.Response:
        decision = actions.GroupDecision.model_validate_json(await request.read())
        return await _answer(self._desk.decide_together, _reviewer(request), decision)

    async def undo(self, request: web.Request) -> web.Response:
        undo = actions.Undo.model_validate_json(await request.read())
        return await _answer(self._desk.undo, _reviewer(request), undo)


def _application(desk: Desk, films: Videos, token: str) -> web.Application:
    # Room for the ids of a group of 100,000 episodes.
    app = web.Application(middlewares=[guard(token), _explain], client_max_size=8 << 20)
    app.on_response_prepare.append(add_headers)
    routes = _Routes(desk, films)
    app.add_routes(
        [
            web.get("/", routes.page),
            web.get("/static/{name}", routes.page),
            web.get("/api/hello", routes.hello),
            web.get("/api/queue", routes.queue),
            web.get("/api/episodes", routes.search),
            web.get("/api/episodes/{id}", routes.sheet),
            web.get("/api/episodes/{id}/cameras", routes.cameras),
            web.get("/api/episodes/{id}/plots", routes.plots),
            web.get("/api/episodes/{id}/video", routes.video),
            web.post("/api/episodes/{id}", routes.change),
            web.post("/api/together", routes.together),
            web.post("/api/undo", routes.undo),
        ]
    )
    return app


async def serve(desk: Desk, port: int, ready: Callable[[str], None]) -> None:
    """Until a signal ends it. `ready` gets the page's address."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise RigError(
            f"cannot listen on port {port}: {error.strerror}; choose another --port"
        ) from None
    token, ended = secrets.token_urlsafe(24), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, ended.set)
    with (
        tempfile.TemporaryDirectory(prefix="rig-review-") as folder,
        closing(Videos(Path(folder))) as films,
    ):
        app = _application(desk, films, token)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1, handler_cancellation=True)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        ready(f"http://127.0.0.1:{listener.getsockname()[1]}/?token={token}")
        await ended.wait()
        await runner.cleanup()
