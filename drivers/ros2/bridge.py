"""A client of foxglove_bridge's WebSocket protocol. It subscribes, and sends nothing else."""

import asyncio
import struct
import time
from collections.abc import Iterable, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from typing import NamedTuple

import aiohttp
import msgspec

from rig.driver import DeviceError
from rig.episode.layout import WILD_STAMP_NS
from rig.ros.messages import MessageType, compile_type
from rig.ros.topics import absolute
from rig.tap import MAX_PAYLOAD_BYTES

# The bridge has spoken the first since it was built on the Foxglove SDK; the messages are the same.
_PROTOCOLS = "foxglove.sdk.v1", "foxglove.websocket.v1"
_DATA = struct.Struct("<BIQ")  # the opcode 1, the subscription, and when the bridge received it
_CONNECT_S = 3.0
_PING_EVERY_S = 10.0
_NO_BRIDGE = "another kind of server answers"


class _Channel(msgspec.Struct, rename="camel"):
    id: int
    topic: str
    encoding: str
    schema_name: str
    schema: str = ""
    schema_encoding: str | None = None


class _Notice(msgspec.Struct, rename="camel"):
    """The fields that we read of `serverInfo`, `advertise` and `unadvertise`."""

    op: str
    capabilities: list[str] = []
    channels: list[_Channel] = []
    channel_ids: list[int] = []


class Topic(NamedTuple):
    name: str
    type: MessageType


class Delivery(NamedTuple):
    topic: Topic
    content: memoryview
    received_ns: int
    """On this PC's wall clock: when the bridge received it, if it shares that, or else we did."""
    received_mono_ns: int | None
    """The same moment, if the bridge is on this PC. Another PC's clock may be at fault."""


class Bridge:
    def __init__(self, loop: asyncio.AbstractEventLoop, socket: aiohttp.ClientWebSocketResponse):
        self._loop, self._socket = loop, socket
        hosts = {socket.get_extra_info(end, [end])[0] for end in ("sockname", "peername")}
        self._is_local = len(hosts) == 1
        self.capabilities: list[str] = []
        self.clock_offset_ns: int | None = None
        """The bridge's clock less ours, and less the quickest way from there."""
        self._channels: dict[int, Topic] = {}
        self._wanted: set[str] = set()
        self._subscribed: list[int] = []
        """The channel of each subscription, whose id is its index."""

    @property
    def topics(self) -> dict[str, Topic]:
        return {topic.name: topic for topic in self._channels.values()}

    @property
    def is_simulated(self) -> bool:
        """Whether ROS runs on simulated time. The bridge sends the time if it does so itself."""
        return "time" in self.capabilities or "/clock" in self.topics

    def subscribe(self, topics: Iterable[str]) -> None:
        """Subscribes now, or whenever one of the topics appears."""
        self._wanted.update(topics)
        subscriptions = []
        for channel, topic in self._channels.items():
            if topic.name in self._wanted and channel not in self._subscribed:
                compile_type(topic.type)  # which is slow, and would start the stream with a backlog
                subscriptions.append({"id": len(self._subscribed), "channelId": channel})
                self._subscribed.append(channel)
        if subscriptions:
            request = {"op": "subscribe", "subscriptions": subscriptions}
            self._loop.run_until_complete(self._socket.send_json(request))

    def receive(self, timeout_s: float) -> Delivery | None:
        try:
            frame = self._loop.run_until_complete(self._socket.receive(timeout_s))
        except TimeoutError:
            return None
        if frame.type == aiohttp.WSMsgType.BINARY:
            return self._delivery(memoryview(frame.data))
        if frame.type != aiohttp.WSMsgType.TEXT:
            raise ConnectionError(str(self._socket.exception() or "") or "it closed the connection")
        self._note(msgspec.json.decode(frame.data, type=_Notice))
        return None

    def _note(self, notice: _Notice) -> None:
        if notice.op == "serverInfo":
            self.capabilities = notice.capabilities
        for channel in notice.channels:
            definition = channel.schema, channel.schema_encoding or ""
            message_type = MessageType(channel.schema_name, channel.encoding, *definition)
            self._channels[channel.id] = Topic(absolute(channel.topic), message_type)
        for gone in notice.channel_ids:
            self._channels.pop(gone, None)
            self._subscribed = [-1 if channel == gone else channel for channel in self._subscribed]
        self.subscribe(())

    def _delivery(self, frame: memoryview) -> Delivery | None:
        if len(frame) < _DATA.size or frame[0] != 1:
            return None
        _, subscription, received_ns = _DATA.unpack_from(frame)
        if subscription >= len(self._subscribed) or self._subscribed[subscription] < 0:
            return None
        now_ns = time.time_ns()
        if self.clock_offset_ns is None or received_ns - now_ns > self.clock_offset_ns:
            self.clock_offset_ns = received_ns - now_ns
        shares_clock = abs(self.clock_offset_ns) < WILD_STAMP_NS
        topic = self._channels[self._subscribed[subscription]]
        received_ns = received_ns if shares_clock else now_ns
        mono_ns = time.monotonic_ns() - max(0, now_ns - received_ns) if self._is_local else None
        return Delivery(topic, frame[_DATA.size :], received_ns, mono_ns)


@contextmanager
def connect(url: str) -> Iterator[Bridge]:
    """Raises DeviceError if the bridge is absent, or when it goes."""
    opened = AsyncExitStack()
    with asyncio.Runner() as runner:
        try:
            yield Bridge(runner.get_loop(), runner.run(_open(url, opened)))
        except (OSError, aiohttp.ClientError, msgspec.MsgspecError) as error:
            what = f"no foxglove_bridge at {url} ({_cause(error)})"
            raise DeviceError(what, "start it as docs/ros2.md shows") from error
        finally:
            runner.run(opened.aclose())


async def _open(url: str, opened: AsyncExitStack) -> aiohttp.ClientWebSocketResponse:
    session = await opened.enter_async_context(aiohttp.ClientSession())
    async with asyncio.timeout(_CONNECT_S):
        socket = await session.ws_connect(
            url, protocols=_PROTOCOLS, max_msg_size=MAX_PAYLOAD_BYTES, heartbeat=_PING_EVERY_S
        )
    opened.push_async_callback(_close, socket)
    if not socket.protocol:
        raise ConnectionError(_NO_BRIDGE)
    return socket


async def _close(socket: aiohttp.ClientWebSocketResponse) -> None:
    with suppress(TimeoutError):  # the answer may lie behind a long backlog
        await asyncio.wait_for(socket.close(), 0.2)


def _cause(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientResponseError | msgspec.MsgspecError):
        return _NO_BRIDGE
    if isinstance(getattr(error, "os_error", None), ConnectionRefusedError):
        return "nothing listens there"
    return str(error) or "no answer"
