"""The HTTP side of `rig review`. All that touches the disk runs in threads."""

import asyncio
import getpass
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from aiohttp import web
from msgspec import Meta, Struct

from rig.catalog.episode import Episode
from rig.catalog.rubric import RUBRIC
from rig.catalog.selection import Selection
from rig.web.review import playback, plots
from rig.web.review.actions import Action, reviewer_name
from rig.web.review.filters import Filters
from rig.web.review.folder import ReviewFolder
from rig.web.review.saving import Saver
from rig.web.server import application, json_response, read_body, read_query, serve
from rig.web.videos import Videos


class Setup(Struct):
    folder: str
    selection: str
    """The options that narrow it, as they were given."""
    rubric: dict[str, str]
    login: str
    """Of the server's user, to offer as a name."""


class _ListQuery(Filters):
    limit: Annotated[int, Meta(ge=0)] = 100
    scan: bool = False


class _GroupQuery(Filters):
    kind: Literal["review", "outcome", "grade", "instruction"] = "review"
    queued_only: bool = False


class _StepsQuery(Struct):
    first: Annotated[int, Meta(ge=0)]
    count: Annotated[int, Meta(ge=1, le=1000)]


async def _answer[**Arguments](
    work: Callable[Arguments, object], *arguments: Arguments.args, **named: Arguments.kwargs
) -> web.Response:
    return json_response(await asyncio.to_thread(work, *arguments, **named))


def _as_options(selection: Selection) -> Iterator[str]:
    for name, given in asdict(selection).items():
        for value in given if isinstance(given, tuple) else [given]:
            if isinstance(value, str | tuple):  # the others say what is usable, and narrow nothing
                yield f"--{name} {value if isinstance(value, str) else '='.join(value)}"


def _reviewer(request: web.Request) -> str:
    return reviewer_name(request.query.get("reviewer", ""))


class _Routes:
    def __init__(self, folder: ReviewFolder, videos: Videos) -> None:
        self._folder, self._videos, self._saver = folder, videos, Saver(folder)

    async def setup(self, request: web.Request) -> web.Response:
        options = " ".join(_as_options(self._folder.selection))
        rubric = {key: reason.title for key, reason in RUBRIC.items()}
        folder = str(self._folder.path.resolve())
        return json_response(Setup(folder, options, rubric, getpass.getuser()))

    async def reviewer(self, request: web.Request) -> web.Response:
        return json_response(_reviewer(request))

    async def queue(self, request: web.Request) -> web.Response:
        query = read_query(request, _ListQuery)
        if query.scan:
            await asyncio.to_thread(self._folder.scan)
        return await _answer(self._folder.queue, _reviewer(request), query, query.limit)

    async def episodes(self, request: web.Request) -> web.Response:
        query = read_query(request, _ListQuery)
        return await _answer(self._folder.newest_first, _reviewer(request), query, query.limit)

    async def group(self, request: web.Request) -> web.Response:
        query, reviewer = read_query(request, _GroupQuery), _reviewer(request)
        return await _answer(self._folder.group, reviewer, query, query.kind, query.queued_only)

    async def view(self, request: web.Request) -> web.Response:
        return await _answer(self._folder.view, request.match_info["id"], _reviewer(request))

    async def save(self, request: web.Request) -> web.Response:
        return await _answer(self._saver.save, _reviewer(request), await read_body(request, Action))

    async def _episode(self, request: web.Request) -> Episode:
        return await asyncio.to_thread(Episode, self._folder.row(request.match_info["id"]).path)

    async def playback(self, request: web.Request) -> web.Response:
        return await _answer(playback.playback, await self._episode(request))

    async def plots(self, request: web.Request) -> web.Response:
        return await _answer(plots.plots, await self._episode(request))

    async def values(self, request: web.Request) -> web.Response:
        query = read_query(request, _StepsQuery)
        return await _answer(plots.values, await self._episode(request), query.first, query.count)

    async def video(self, request: web.Request) -> web.StreamResponse:
        stream = request.query.get("stream", "")
        return await self._videos.response(request, await self._episode(request), stream)


async def serve_review(
    folder: ReviewFolder, port: int | None, ready: Callable[[str], None]
) -> None:
    with closing(Videos()) as videos:
        app, routes = application(Path(__file__).with_name("static")), _Routes(folder, videos)
        app.add_routes(
            [
                web.get("/api/setup", routes.setup),
                web.get("/api/reviewer", routes.reviewer),
                web.get("/api/queue", routes.queue),
                web.get("/api/group", routes.group),
                web.get("/api/episodes", routes.episodes),
                web.get("/api/episodes/{id}", routes.view),
                web.get("/api/episodes/{id}/playback", routes.playback),
                web.get("/api/episodes/{id}/plots", routes.plots),
                web.get("/api/episodes/{id}/values", routes.values),
                web.get("/api/episodes/{id}/video", routes.video),
                web.post("/api/actions", routes.save),
            ]
        )
        await serve(app, port, f"review {folder.path.resolve()}", ready)
