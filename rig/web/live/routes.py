"""The HTTP side of `rig live`. It keeps no state of the rig's, so it can come and go."""

import asyncio
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import msgspec
from aiohttp import web
from msgspec import Struct

from rig.control import requests
from rig.control.client import send
from rig.control.headline import headline
from rig.control.status import Status
from rig.daemon.calibration.requests import CheckCameras
from rig.daemon.calibration.text import check_notes, check_rows
from rig.episode.reader import EpisodeReader
from rig.errors import RigError
from rig.web.live.camera_settings import CameraChange, change_camera
from rig.web.live.earlier import EarlierTakes, first_frame
from rig.web.live.feed import serve_feed
from rig.web.server import application, json_response, read_body, serve
from rig.web.videos import Videos

_STATUS_TIMEOUT_S = 1

OperatorCommand = (
    requests.Start
    | requests.Stop
    | requests.SetOutcome
    | requests.Discard
    | requests.Restore
    | requests.Intervention
    | requests.MarkPhase
    | requests.Login
    | requests.Logout
    | requests.ChooseTask
    | requests.Override
    | requests.CalibrationOverride
)


class OperatorView(Struct):
    word: str
    timer: str
    status: Status | None
    absence: str | None = None
    """Why there is no status."""


class CheckView(Struct):
    verdict: str
    rows: list[tuple[str, str, str]]
    """The verdict, the stream, and what was found."""
    notes: list[str]
    picture_id: str | None


class _Routes:
    def __init__(self, config: Path, videos: Videos) -> None:
        self._config, self._videos, self._earlier = config, videos, EarlierTakes()
        self._check_pictures: dict[str, str] = {}

    async def _status(self) -> Status:
        return await asyncio.to_thread(send, self._config, requests.GetStatus(), _STATUS_TIMEOUT_S)

    async def view(self, request: web.Request) -> web.Response:
        try:
            status, absence = await self._status(), None
        except (RigError, OSError) as error:
            status, absence = None, str(error)
        return json_response(OperatorView(*headline(status), status, absence))

    async def feed(self, request: web.Request) -> web.WebSocketResponse:
        return await serve_feed(request, self._config)

    async def command(self, request: web.Request) -> web.Response:
        command = msgspec.json.decode(await request.read(), type=OperatorCommand)
        return json_response(await asyncio.to_thread(send, self._config, command))

    async def camera(self, request: web.Request) -> web.Response:
        change = await read_body(request, CameraChange)
        return json_response(await asyncio.to_thread(change_camera, self._config, change))

    async def check(self, request: web.Request) -> web.Response:
        check = await asyncio.to_thread(send, self._config, CheckCameras())
        picture, check.picture = check.picture, None
        if picture and check.id:
            self._check_pictures[check.id] = picture
        rows, notes = list(check_rows(check)), list(check_notes(check))
        return json_response(CheckView(check.verdict, rows, notes, picture and check.id))

    async def check_picture(self, request: web.Request) -> web.FileResponse:
        if not (path := self._check_pictures.get(request.match_info["id"])):
            raise web.HTTPNotFound(text="Run the check again.")
        return web.FileResponse(path)

    async def episodes(self, request: web.Request) -> web.Response:
        status, search = await self._status(), request.query.get("search", "")
        return json_response(await asyncio.to_thread(self._earlier.choices, status, search))

    async def _episode(self, request: web.Request) -> EpisodeReader:
        status = await self._status()
        return await asyncio.to_thread(self._earlier.open, status, request.match_info["id"])

    async def first_frame(self, request: web.Request) -> web.Response:
        episode, stream = await self._episode(request), request.query.get("stream", "")
        jpeg = await asyncio.to_thread(first_frame, episode, stream)
        return web.Response(body=jpeg, content_type="image/jpeg")

    async def video(self, request: web.Request) -> web.StreamResponse:
        stream = request.query.get("stream", "")
        return await self._videos.response(request, await self._episode(request), stream)


async def serve_live(
    config: Path, host: str, port: int | None, ready: Callable[[str], None]
) -> None:
    with closing(Videos()) as videos:
        app, routes = application(Path(__file__).with_name("static")), _Routes(config, videos)
        app.add_routes(
            [
                web.get("/api/view", routes.view),
                web.get("/api/feed", routes.feed),
                web.post("/api/command", routes.command),
                web.post("/api/camera", routes.camera),
                web.post("/api/check", routes.check),
                web.get("/api/checks/{id}", routes.check_picture),
                web.get("/api/episodes", routes.episodes),
                web.get("/api/episodes/{id}/first-frame", routes.first_frame),
                web.get("/api/episodes/{id}/video", routes.video),
            ]
        )
        await serve(app, port, f"live {config}", ready, host)
