"""What a host's relay and the rig's gateway say to each other.

A message's first frame is the msgpack array `[tag, *fields]` of one of the types here. Each lane of
`rig.tap` has a connection of its own, and the rest share a third.
"""

import hashlib
import json
import math
from collections.abc import Collection, Iterator

import zmq
from msgspec import Struct

from rig.config import Config
from rig.streams import DOWN_AFTER_NS, device_of
from rig.tap import LARGE_QUEUE_BYTES, MAX_PAYLOAD_BYTES

TICK_NS = 100_000_000
STALE_NS = DOWN_AFTER_NS
SILENT_NS = 10**9
"""After this long without a word, the link is cut."""
MAX_MESSAGE_BYTES = MAX_PAYLOAD_BYTES + 1024  # encryption adds a little
_VERSION = 1
_QUEUED_S = 0.3  # under STALE_NS
_SMALL_QUEUE_MESSAGES = 4096
_PER_TURN = 64


class Envelope(Struct, array_like=True):
    relay: int
    """Identifies the relay's process."""


class Hello(Envelope, tag=0):
    """Is sent ten times a second."""

    agreement: str
    errors: dict[str, str | None]


class Ping(Envelope, tag=1):
    """Answers a `Hello`. It is all that the rig ever sends."""

    rig_mono_ns: int


class Pong(Envelope, tag=2):
    rig_mono_ns: int
    mono_ns: int
    wall_offset_ns: int


class Data(Envelope, tag=3):
    """Is followed by the two frames of a `rig.tap` message."""

    lane: int
    wall_offset_ns: int


def agreement(config: Config, devices: Collection[str]) -> str:
    """Returns a digest that is equal on two PCs whose configs mean the same by these devices."""
    tables = {name: config.sections.devices[name] for name in devices}
    text = json.dumps([_VERSION, tables], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def queue_lengths(config: Config, devices: Collection[str]) -> list[int]:
    """Returns each lane's length, in messages."""
    images = [
        spec
        for name, spec in config.streams.items()
        if spec.is_image and device_of(name) in devices
    ]
    frames = sum(4 + _QUEUED_S * (spec.rate_hz or 0) for spec in images)  # heartbeats count too
    frame_bytes = max((2 * math.prod(spec.shape) for spec in images), default=1)
    return [_SMALL_QUEUE_MESSAGES, max(4, min(round(frames), LARGE_QUEUE_BYTES // frame_bytes))]


def waiting(socket: zmq.Socket[bytes]) -> Iterator[list[zmq.Frame]]:
    """Yields some of the messages that have come, so that no socket starves another."""
    for _ in range(_PER_TURN):
        try:
            yield socket.recv_multipart(zmq.DONTWAIT, copy=False)
        except zmq.Again:
            return


def offer(socket: zmq.Socket[bytes], *frames: bytes | zmq.Frame) -> None:
    """Sends without waiting. The recorder counts what is dropped, by the sequence numbers."""
    try:
        socket.send_multipart(frames, zmq.DONTWAIT, copy=False)
    except zmq.Again:
        return
