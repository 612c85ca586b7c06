"""The newest pictures and joints of one open page, each sent only when the page asks.

An answer is one binary message: the length of an `Update` in four bytes, the `Update` as JSON,
and then the JPEG of each of its pictures.
"""

import asyncio
import contextlib
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import msgspec
from aiohttp import WSMsgType, web
from msgspec import Struct
from numpy.typing import NDArray

from rig.episode.stream_metadata import StoredSpec
from rig.recorder.newest import NewestRequest, SampleHeader
from rig.web.live.pictures import ColorRenderer, DepthRenderer, Measures
from rig.web.live.recorder_client import RecorderClient

_POLL_NS = 16_000_000  # about a screen's refresh
_NUMBERS_EVERY_NS = 100_000_000
_PATIENCE_NS = 250_000_000
_SPECS_EVERY_NS = 500_000_000
_NICENESS = 5  # of the thread: a busy processor slows the pictures, not the recorder or a key
_MAX_ASK_BYTES = 64 << 10
_MAX_WAITING_ASKS = 4


class Ask(Struct):
    page_ms: float
    """The page's own clock."""
    streams: list[str]
    highlights: bool = False


class Picture(Struct):
    stream: str
    size_bytes: int
    captured_ms: float
    """On the page's clock, and never later than in truth."""
    measures: Measures


class Numbers(Struct):
    stream: str
    captured_ms: float
    values: list[float]


class Update(Struct):
    pictures: list[Picture] = []
    numbers: list[Numbers] = []
    specs: dict[str, StoredSpec] | None = None
    """All the rig's streams, whenever they have changed."""


class Feed:
    """Belongs to one thread."""

    def __init__(self, config: Path) -> None:
        self._recorder = RecorderClient(config)
        self._specs: dict[str, StoredSpec] = {}
        self._renderers: dict[str, ColorRenderer | DepthRenderer] = {}
        self._arrivals_ns: dict[str, int] = {}
        self._polled_ns = self._numbers_ns = self._specs_ns = 0

    def _request(self, streams: list[str]) -> NewestRequest:
        time.sleep(max(0, self._polled_ns + _POLL_NS - time.monotonic_ns()) / 1e9)
        now_ns = self._polled_ns = time.monotonic_ns()
        if with_numbers := now_ns - self._numbers_ns >= _NUMBERS_EVERY_NS:
            self._numbers_ns = now_ns
        known = self._specs if with_numbers else self._renderers
        if with_specs := now_ns - self._specs_ns >= _SPECS_EVERY_NS:
            self._specs_ns = now_ns
        after = {name: self._arrivals_ns.get(name, 0) for name in streams if name in known}
        return NewestRequest(after, with_specs)

    def _adopt(self, specs: dict[str, StoredSpec]) -> None:
        self._specs, self._arrivals_ns = specs, {}
        self._renderers = {
            name: (DepthRenderer if spec.kind == "depth" else ColorRenderer)(spec.to_spec())
            for name, spec in specs.items()
            if spec.kind in ("color", "depth")
        }

    def _fits(self, header: SampleHeader) -> bool:
        """A changed config may be in force before its specs have been asked for."""
        spec = self._specs[header.stream]
        sized = spec.format == "mjpeg" or header.shape[:2] == spec.to_spec().shape[:2]
        return sized and (header.kind, header.format) == (spec.kind, spec.format)

    def answer(self, ask: Ask, asked_ns: int) -> bytes:
        """Blocks until there is something new, or for a quarter of a second."""
        deadline_ns = time.monotonic_ns() + _PATIENCE_NS
        while True:
            samples, specs = self._recorder.newest(self._request(ask.streams))
            if specs and specs != self._specs:
                self._adopt(specs)
                return _message(Update(specs=specs), [])
            if samples or time.monotonic_ns() > deadline_ns:
                return self._rendered(samples, ask, asked_ns)

    def _rendered(
        self, samples: list[tuple[SampleHeader, NDArray[Any]]], ask: Ask, asked_ns: int
    ) -> bytes:
        update, jpegs = Update(), []
        for header, value in samples:
            name = header.stream
            self._arrivals_ns[name] = header.arrival_mono_ns
            if not self._fits(header):
                continue
            # The ask's way here is counted as age, so the two clocks need no other comparison.
            captured_ns = min(header.mono_ns, header.arrival_mono_ns)
            captured_ms = ask.page_ms + (captured_ns - asked_ns) / 1e6
            if not (renderer := self._renderers.get(name)):
                update.numbers.append(Numbers(name, captured_ms, value.tolist()))
                continue
            with contextlib.suppress(ValueError):
                jpegs.append(renderer.render(value, time.monotonic_ns(), ask.highlights))
                picture = Picture(name, len(jpegs[-1]), captured_ms, renderer.measures)
                update.pictures.append(picture)
        return _message(update, jpegs)

    def close(self) -> None:
        self._recorder.close()


def _message(update: Update, jpegs: list[bytes]) -> bytes:
    header = msgspec.json.encode(update)
    return b"".join([len(header).to_bytes(4), header, *jpegs])


async def serve_feed(request: web.Request, config: Path) -> web.WebSocketResponse:
    """Answers a page's asks in order. A page that asks for nothing costs nothing."""
    socket = web.WebSocketResponse(compress=False, max_msg_size=_MAX_ASK_BYTES)
    await socket.prepare(request)
    thread, feed = ThreadPoolExecutor(1, initializer=os.nice, initargs=(_NICENESS,)), Feed(config)
    asks: asyncio.Queue[tuple[Ask, int]] = asyncio.Queue(_MAX_WAITING_ASKS)

    async def answer() -> None:
        while True:
            message = await asyncio.wrap_future(thread.submit(feed.answer, *await asks.get()))
            await socket.send_bytes(message)

    try:
        async with asyncio.TaskGroup() as group:
            answering = group.create_task(answer())
            async for message in socket:
                if message.type is WSMsgType.TEXT:
                    ask = msgspec.json.decode(message.data, type=Ask)
                    await asks.put((ask, time.monotonic_ns()))
            answering.cancel()
    except* ConnectionError, msgspec.DecodeError:
        await socket.close()
    finally:
        thread.submit(feed.close)
        thread.shutdown(wait=False)
    return socket
