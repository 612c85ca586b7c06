"""What a host's relay and the rig's gateway say to each other.

A message's first frame is the msgpack array `[kind, relay, *fields]`, where `relay` identifies the
relay's process. Each lane of `rig.tap` has a connection of its own, and the rest share a third.

    HELLO  agreement, errors              ten times a second
    PING   rig_mono_ns                    the answer: all that the rig ever sends
    PONG   rig_mono_ns, mono_ns, wall_offset_ns
    DATA   lane, wall_offset_ns           followed by the two frames of a `rig.tap` message
"""

import hashlib
import json
import math
from collections.abc import Collection, Iterator

import zmq

from rig.config import Config
from rig.streams import DOWN_AFTER_NS, device_of
from rig.tap import LARGE_QUEUE_BYTES, MAX_PAYLOAD_BYTES

HELLO, PING, PONG, DATA = range(4)
TICK_NS = 100_000_000
STALE_NS = DOWN_AFTER_NS
SILENT_NS = 10**9
"""After this long without a word, the link is cut."""
MAX_MESSAGE_BYTES = MAX_PAYLOAD_BYTES + 1024  # encryption adds a little
_VERSION = 1
_QUEUED_S = 0.3  # under STALE_NS
_SMALL_QUEUE_MESSAGES = 4096
_PER_TURN = 64


def agreement(config: Config, devices: Collection[str]) -> str:
    """Equal on two PCs if their configs mean the same by these devices."""
    tables = {name: config.sections.devices[name] for name in devices}
    text = json.dumps([_VERSION, tables], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def queue_lengths(config: Config, devices: Collection[str]) -> list[int]:
    """In messages, for each lane."""
    images = [s for n, s in config.streams.items() if s.is_image and device_of(n) in devices]
    frames = sum(4 + _QUEUED_S * (spec.rate_hz or 0) for spec in images)  # heartbeats count too
    frame_bytes = max((2 * math.prod(spec.shape) for spec in images), default=1)
    return [_SMALL_QUEUE_MESSAGES, max(4, min(round(frames), LARGE_QUEUE_BYTES // frame_bytes))]


def waiting(socket: zmq.Socket[bytes]) -> Iterator[list[zmq.Frame]]:
    """Some of the messages that have come, so that no socket starves another."""
    for _ in range(_PER_TURN):
        try:
            yield socket.recv_multipart(zmq.DONTWAIT, copy=False)
        except zmq.Again:
            return


def offer(socket: zmq.Socket[bytes], *frames: bytes | zmq.Frame) -> None:
    """Never waits. The recorder counts what is dropped, by the gap in the sequence numbers."""
    try:
        socket.send_multipart(frames, zmq.DONTWAIT, copy=False)
    except zmq.Again:
        return
