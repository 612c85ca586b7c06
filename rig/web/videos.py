"""Image streams as MP4 files that a browser plays, each frame at its own time."""

import asyncio
import tempfile
import threading
import uuid
from collections import Counter
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from itertools import takewhile
from pathlib import Path

import cv2
import numpy as np
from aiohttp import web

from rig.episode.h264 import GROUP_FRAMES, Encoder, Image, to_i420
from rig.episode.reader import EpisodeReader
from rig.episode.stream import Stream
from rig.errors import RigError
from rig.exchange.export.video import mux_mp4, packets
from rig.storage.location import read_range
from rig.web.depth import depth_range, paint_depth
from rig.web.frame_times import TICKS_PER_S, frame_ticks

KEPT_BYTES = 10**9
KEPT_VIDEOS = 16
"""The newest stay whatever their size: they may be playing."""

_PIECE_FRAMES = 6 * GROUP_FRAMES
_ENCODERS = 4
_RESPONSE_BYTES = 1 << 20


def stream_depth_range(stream: Stream) -> tuple[float, float]:
    """Returns where most readings of the first, middle and last frames lie, in their own unit."""
    return depth_range(stream[[0, len(stream) // 2, -1]][:, ::4, ::4])


def _painter(stream: Stream) -> Callable[[Image], Image]:
    """Returns a converter of the stream's frames to I420."""
    if stream.spec.kind != "depth":
        return to_i420
    near, far = stream_depth_range(stream)
    return lambda depth: to_i420(paint_depth(depth, near, far), cv2.COLOR_BGR2YUV_I420)


def _preview(stream: Stream, rate_hz: float) -> Generator[tuple[bytes, bool]]:
    """Groups are closed, so pieces of whole groups are encoded side by side."""
    paint, frames = _painter(stream), range(len(stream))

    def piece(first: int) -> list[tuple[bytes, bool]]:
        encoder = Encoder(stream.spec.width, stream.spec.height, rate_hz)
        return [
            (encoder.encode(paint(stream[index])), index % GROUP_FRAMES == 0)
            for index in frames[first : first + _PIECE_FRAMES]
        ]

    pool = ThreadPoolExecutor(_ENCODERS)
    try:
        for coded in pool.map(piece, frames[::_PIECE_FRAMES]):
            yield from coded
    finally:
        pool.shutdown(cancel_futures=True)


def _write(path: Path, episode: EpisodeReader, name: str, unwanted: threading.Event) -> None:
    """Stored H.264 is copied. Lossless colour and depth are encoded, for the eye only."""
    stream = episode.streams.get(name)
    if stream is None or not (stream.spec.is_image and len(stream)):
        raise RigError(f"{episode.id} has no pictures in {name}")
    spec, rate_hz, ticks = stream.spec, stream.spec.rate_hz or 30, frame_ticks(episode, stream)
    if stream.attrs["encoding"] == "h264":
        coded = packets(stream, np.arange(len(stream)), spec, rate_hz, Counter())
    else:
        coded = _preview(stream, rate_hz)
    rate = Fraction(rate_hz).limit_denominator(1001)
    wanted = takewhile(lambda _: not unwanted.is_set(), coded)
    try:  # too few packets are an error too
        mux_mp4(path, wanted, spec, Fraction(1, TICKS_PER_S), (ticks - ticks[0]).tolist(), rate)
    except Exception:
        path.unlink(missing_ok=True)
        raise
    finally:
        coded.close()


async def _range_response(request: web.Request, path: Path) -> web.Response:
    """Sends only the beginning of the range that was asked for; the browser asks for the rest.

    It would hold a long answer open until it needs more. It has only six connections, so with
    six cameras none would be left for saving a label.
    """
    size_bytes = path.stat().st_size
    try:
        wanted = range(size_bytes)[request.http_range][:_RESPONSE_BYTES]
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


class Videos:
    """Makes each video once, in a temporary folder, and drops those not asked for lately."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="rig-videos-")
        self._made: dict[tuple[str, str], asyncio.Task[Path]] = {}
        self._waiting: Counter[asyncio.Task[Path]] = Counter()
        self._pool = ThreadPoolExecutor(8)  # its own, so that no label waits for an encoder

    async def response(
        self, request: web.Request, episode: EpisodeReader, name: str
    ) -> web.StreamResponse:
        path = await self.path(episode, name)
        if "Range" in request.headers:
            return await _range_response(request, path)
        return web.FileResponse(path)

    async def path(self, episode: EpisodeReader, name: str) -> Path:
        """Work on a video ends when the last caller who waits for it is cancelled."""
        key = episode.id, name
        task = self._made.pop(key, None) or asyncio.create_task(self._make(episode, name))
        self._made[key] = task
        self._waiting += Counter([task])
        try:
            return await asyncio.shield(task)
        finally:
            self._waiting -= Counter([task])
            if task not in self._waiting and (task.cancel() or task.exception()):
                del self._made[key]

    async def _make(self, episode: EpisodeReader, name: str) -> Path:
        path, unwanted = Path(self._folder.name, f"{uuid.uuid4().hex}.mp4"), threading.Event()
        try:
            await asyncio.wrap_future(self._pool.submit(_write, path, episode, name, unwanted))
        finally:
            unwanted.set()
        self._prune()
        return path

    def _prune(self) -> None:
        kept_bytes = 0
        for age, (key, task) in enumerate(reversed(list(self._made.items()))):
            if task not in self._waiting:
                kept_bytes += task.result().stat().st_size
                if kept_bytes > KEPT_BYTES and age >= KEPT_VIDEOS:
                    self._made.pop(key).result().unlink()

    def close(self) -> None:
        self._pool.shutdown()
        self._folder.cleanup()
