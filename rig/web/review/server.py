"""The HTTP side of `rig review`. All that touches the disk runs in threads."""

import asyncio
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, Field, ValidationError

from rig.catalog.episode import Episode
from rig.catalog.rubric import RUBRIC
from rig.web import server
from rig.web.review import actions, tracks
from rig.web.review.desk import Desk
from rig.web.videos import Videos

STATIC = Path(__file__).with_name("static")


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


async def _answer(work: Callable[..., Any], *arguments: Any) -> web.Response:
    return web.json_response(await asyncio.to_thread(work, *arguments))


def _reviewer(request: web.Request) -> str:
    return actions.REVIEWER.validate_python(request.query.get("reviewer", ""))


class _Routes:
    def __init__(self, desk: Desk, films: Videos) -> None:
        self._desk, self._films = desk, films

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
        return await self._films.response(request, episode, stream)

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


def _application(desk: Desk, films: Videos) -> web.Application:
    app = server.application(STATIC)
    app.middlewares.append(_explain)
    routes = _Routes(desk, films)
    app.add_routes(
        [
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


async def serve(desk: Desk, port: int | None, ready: Callable[[str], None]) -> None:
    with closing(Videos()) as videos:
        await server.serve(_application(desk, videos), port, str(desk.folder), ready)
