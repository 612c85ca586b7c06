"""Publish samples to a rig from any program, read its latest ones, and start and stop takes.

This file stands alone: it needs Python 3.8, pyzmq and msgpack. It also defines the wire format.

    arm = Tap("arm")
    arm.publish("state", q)

A message is two ZeroMQ frames. The first is the msgpack array `[WIRE_VERSION, type, *fields]`,
with the fields of `Sample`, `Heartbeat` or `Mark`; the second holds a sample's raw bytes.
"""

from __future__ import annotations

import array
import hashlib
import json
import os
import socket
import struct
import threading
import time
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgpack
import zmq

WIRE_VERSION = 1
SAMPLE, BEAT, MARK = range(3)
BEAT_PERIOD_S = 0.2
MAX_HEADER_BYTES, MAX_PAYLOAD_BYTES = 64 << 10, 64 << 20
SMALL_PAYLOAD_BYTES = 4096
# Images have a socket of their own, so that they cannot crowd out joint samples.
SMALL_LANE, LARGE_LANE = LANES = ("samples", "frames")
VIEW_SOCKET, CONTROL_SOCKET = "view", "control"
SMALL_QUEUE_MESSAGES = 16384
LARGE_QUEUE_BYTES = 64 << 20
_LARGE_QUEUE_MESSAGES = 256  # for later frames may be larger than the first
_CONNECT_MS = 100
_LINGER_MS = 500
_SAVE_TIMEOUT_S = 120
_NOW, _MORE_NOW = int(zmq.DONTWAIT), int(zmq.DONTWAIT | zmq.SNDMORE)  # enum arithmetic is slow


class Sample(NamedTuple):
    stream: str  # "<device>/<channel>"
    run: int  # the publisher's identity: its monotonic clock when it opened
    seq: int  # from 0 per stream and run, counting samples that could not be sent
    sent_mono_ns: int
    mono_ns: int | None  # the moment of capture on the monotonic clock, or else
    t_ns: int | None  # since the Unix epoch; with neither, it is `sent_mono_ns`
    device_ns: int | None
    device_seq: int | None
    format: str  # a `struct` code; "!" and a reason where the value could not be sent
    shape: list[int]


class Heartbeat(NamedTuple):
    stream: str
    run: int
    next_seq: int  # reveals samples lost after the last one that arrived
    info: dict[str, Any]
    closing: bool


class Mark(NamedTuple):
    label: str
    mono_ns: int


_MAYBE_INT = (int, type(None))
_FIELD_TYPES: dict[int, tuple[Any, tuple[Any, ...]]] = {
    SAMPLE: (Sample, (str, int, int, int, *[_MAYBE_INT] * 4, str, list)),
    BEAT: (Heartbeat, (str, int, int, dict, bool)),
    MARK: (Mark, (str, int)),
}


def parse(header: bytes) -> Sample | Heartbeat | Mark:
    """Raises ValueError for anything but a well-formed header."""
    if len(header) > MAX_HEADER_BYTES:
        raise ValueError(f"a header of over {MAX_HEADER_BYTES} bytes")
    try:
        version, kind, *fields = msgpack.unpackb(header)
        if version != WIRE_VERSION:
            raise ValueError(f"wire version {version!r:.20}, where this rig speaks {WIRE_VERSION}")
        cls, types = _FIELD_TYPES[kind]
        message: Sample | Heartbeat | Mark = cls(*fields)
    except (TypeError, KeyError) as error:
        raise ValueError("not a rig message") from error
    if not all(map(isinstance, fields, types)):
        raise ValueError("a header field has the wrong type")
    return message


def pack(kind: int, *fields: Any) -> bytes:
    packed: bytes = msgpack.packb((WIRE_VERSION, kind, *fields))
    return packed


def find_config(config: str | os.PathLike[str] | None = None) -> Path:
    """The given path, or $RIG_CONFIG, or the user's config, or the system's. It need not exist."""
    chosen = config or os.environ.get("RIG_CONFIG")
    if not chosen:
        user = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "rig/rig.toml").expanduser()
        system = Path("/etc/rig/rig.toml")
        chosen = system if system.exists() and not user.exists() else user
    return Path(chosen).expanduser().resolve()


def socket_folder(config: str | os.PathLike[str] | None = None) -> Path:
    # Not $TMPDIR or $XDG_RUNTIME_DIR: a service and a login must arrive at the same name.
    digest = hashlib.sha256(os.fsencode(find_config(config))).hexdigest()
    return Path("/tmp", "rig-" + digest[:20])


def _connect(context: zmq.Context[Any], kind: int, path: Path, linger_ms: int) -> zmq.Socket[bytes]:
    made: zmq.Socket[bytes] = context.socket(kind)
    made.immediate = 1  # queue nothing for a rig that is absent
    made.linger = linger_ms
    made.sndhwm = SMALL_QUEUE_MESSAGES
    made.sndbuf = 1 << 20  # a frame in one write, rather than five
    made.connect(f"ipc://{path}")
    # Connecting is asynchronous; without this wait the first sample is lost.
    if os.access(path, os.W_OK):
        made.poll(_CONNECT_MS, zmq.POLLOUT)
    return made


def _as_bytes(value: Any) -> tuple[str, tuple[int, ...], Any]:
    try:
        view = memoryview(value)
    except TypeError:
        numbers = value.tolist() if hasattr(value, "tolist") else value
        if isinstance(numbers, (int, float)):
            numbers = (numbers,)
        view = memoryview(array.array("d", numbers))
    if view.nbytes > MAX_PAYLOAD_BYTES:
        raise ValueError(f"{view.nbytes} bytes is over the limit of {MAX_PAYLOAD_BYTES}")
    return view.format, view.shape or (), view if view.c_contiguous else value.tobytes()


def _as_int64(number: Any) -> int | None:
    if number is None:
        return None
    if not -(1 << 63) < number < 1 << 63:
        raise ValueError(f"{number} does not fit 64 bits")
    return int(number)


class _Outlet:
    """One stream of one publisher."""

    def __init__(self, stream: str, lane: zmq.Socket[bytes]) -> None:
        self.stream, self.socket, self.next_seq = stream, lane, 0
        self.info: dict[str, Any] = {}


class _Publisher:
    """The sockets and the heartbeat, apart from `Tap` so that dropping a `Tap` closes them."""

    def __init__(self, device: str, folder: Path) -> None:
        self.device, self.pid, self.run = device, os.getpid(), time.monotonic_ns()
        self.lock, self.closed = threading.RLock(), threading.Event()
        self.context = zmq.Context()
        self.small, self.large = (
            _connect(self.context, zmq.PUSH, folder / lane, _LINGER_MS) for lane in LANES
        )
        self.sized = False
        self.outlets: dict[str, _Outlet] = {}
        threading.Thread(target=self._beat_until_closed, name="rig-tap", daemon=True).start()

    def outlet(self, channel: str) -> _Outlet:
        if channel not in self.outlets:
            self.outlets[channel] = _Outlet(f"{self.device}/{channel}", self.small)
        return self.outlets[channel]

    def make_room(self, outlet: _Outlet, size_bytes: int) -> None:
        outlet.socket = self.large  # for good: one socket per stream keeps its order
        # Only once: lowered on a socket that is in use, the limit can stall it for good.
        if not self.sized:
            self.sized = True
            self.large.sndhwm = max(2, min(_LARGE_QUEUE_MESSAGES, LARGE_QUEUE_BYTES // size_bytes))

    @staticmethod
    def send(lane: zmq.Socket[bytes], header: bytes, payload: Any = b"") -> bool:
        try:
            lane.send(header, _MORE_NOW)
            lane.send(payload, _NOW)
        except zmq.ZMQError:
            return False
        return True

    def beat(self, closing: bool = False) -> None:
        with self.lock:
            for outlet in list(self.outlets.values()):
                fields = outlet.stream, self.run, outlet.next_seq, outlet.info, closing
                self.send(outlet.socket, pack(BEAT, *fields))

    def _beat_until_closed(self) -> None:
        while not self.closed.wait(BEAT_PERIOD_S):
            self.beat()

    def close(self) -> None:
        if self.pid != os.getpid():  # a forked child must leave its parent's sockets alone
            return
        with self.lock:
            self.closed.set()
            self.beat(closing=True)
            self.outlets.clear()
            self.context.destroy()


class Tap:
    """Publishes one device's streams, whether or not the rig is running. Safe across threads."""

    def __init__(self, device: str, config: str | os.PathLike[str] | None = None) -> None:
        self._device, self._folder = device, socket_folder(config)
        self._open()

    def _open(self) -> None:
        self._publisher = _Publisher(self._device, self._folder)
        self._finalizer = weakref.finalize(self, self._publisher.close)

    def _own_publisher(self) -> _Publisher:
        if self._publisher.pid != os.getpid():  # ZeroMQ sockets do not survive a fork
            self._open()
        return self._publisher

    def publish(
        self,
        channel: str,
        value: Any,
        t_ns: int | None = None,
        *,
        mono_ns: int | None = None,
        device_ns: int | None = None,
        device_seq: int | None = None,
        sent_mono_ns: int | None = None,
    ) -> bool:
        """Copies `value` (an array, numbers, or JPEG bytes) and queues it. Never blocks or raises.

        Its time is now, unless given its moment of capture as `t_ns` (`time.time_ns()`) or
        `mono_ns` (`time.monotonic_ns()`). `device_ns` and `device_seq` are the device's own clock
        and frame counter. `sent_mono_ns` is when a relay on this PC got it, if it has queued since.
        Returns whether it was queued; the rig counts those that were not.
        """
        now_ns = time.monotonic_ns()
        try:
            times = tuple(map(_as_int64, (mono_ns, t_ns, device_ns, device_seq)))
            code, shape, payload = _as_bytes(value)
            if sent_mono_ns is not None:
                now_ns = min(now_ns, max(0, int(sent_mono_ns)))
        except Exception as error:  # the rig reports it; the caller may be driving a robot
            times, shape, payload = (None,) * 4, (), b""
            code = f"!{type(value).__name__}: {error!a}"[:200]
        publisher = self._own_publisher()
        with publisher.lock:
            outlet = publisher.outlet(str(channel))
            size_bytes = getattr(payload, "nbytes", None) or len(payload)
            if size_bytes > SMALL_PAYLOAD_BYTES and not publisher.closed.is_set():
                publisher.make_room(outlet, size_bytes)
            origin = outlet.stream, publisher.run, outlet.next_seq, now_ns
            outlet.next_seq += 1
            return publisher.send(
                outlet.socket, pack(SAMPLE, *origin, *times, code, shape), payload
            )

    def describe(self, channel: str, **info: Any) -> None:
        """Adds facts (a serial number, intrinsics) to the stream in each episode. JSON values."""
        publisher = self._own_publisher()
        with publisher.lock:
            outlet = publisher.outlet(channel)
            info = {**outlet.info, **info}
            # Fail here rather than in the heartbeat.
            parse(pack(BEAT, outlet.stream, publisher.run, 1 << 62, info, False))
            outlet.info = info
            publisher.beat()

    def mark(self, label: str) -> bool:
        """Marks this moment of the running take, for example as "intervention"."""
        publisher = self._own_publisher()
        with publisher.lock:
            return publisher.send(publisher.small, pack(MARK, str(label), time.monotonic_ns()))

    def close(self) -> None:
        """Waits at most half a second for queued samples. Also runs at exit."""
        self._finalizer()

    def __enter__(self) -> Tap:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Received(NamedTuple):
    """A sample as the rig holds it: colour as RGB, depth as uint16, the rest as float64."""

    t_ns: int
    seq: int
    data: memoryview  # with its shape and type, so `numpy.asarray(data)` copies nothing


class Subscriber:
    """Reads a running rig's streams. It asks, so nothing queues up behind a slow reader.

    Each call waits at most `timeout_s` for the rig. Use one subscriber per thread.
    """

    def __init__(
        self, config: str | os.PathLike[str] | None = None, timeout_s: float = 0.5
    ) -> None:
        context = zmq.Context()
        self._socket = _connect(context, zmq.REQ, socket_folder(config) / VIEW_SOCKET, 0)
        self._socket.req_relaxed = self._socket.req_correlate = 1  # a late answer is discarded
        self._socket.sndtimeo = self._socket.rcvtimeo = round(timeout_s * 1000)
        self._cursors: dict[str, int] = {}
        self.close = weakref.finalize(self, context.destroy)

    def latest(self, stream: str) -> Received | None:
        """The newest sample, or None while the rig or the stream is down."""
        samples = self._ask(stream, None)
        return samples[-1] if samples else None

    def read(self, stream: str) -> list[Received]:
        """The samples since the last call, as far back as the half second that the rig keeps."""
        return self._ask(stream, self._cursors.get(stream, 0))

    def _ask(self, stream: str, after: int | None) -> list[Received]:
        try:
            self._socket.send(msgpack.packb((stream, after)))
            header, *payloads = self._socket.recv_multipart()
        except zmq.Again:
            return []
        reply = msgpack.unpackb(header)
        if "error" in reply:
            raise KeyError(reply["error"])
        if after is not None:
            self._cursors[stream] = reply["cursor"]
        return [
            Received(t_ns, seq, memoryview(payload).cast(reply["format"], reply["shape"]))
            for (t_ns, seq), payload in zip(reply["stamps"], payloads)
        ]

    def __enter__(self) -> Subscriber:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class ControlError(RuntimeError):
    """The rig has refused a command, for the reason in the text."""


class NoRigError(ControlError):
    """No daemon answers for this config."""


class Control:
    """Runs takes, as the commands of the same names do, and returns what their `--json` prints.

    Each call waits for the rig, so keep it out of a control loop. Safe across threads and forks.
    """

    def __init__(self, config: str | os.PathLike[str] | None = None) -> None:
        self._config = find_config(config)

    def start(
        self,
        task: str | None = None,
        source: str | None = None,
        tags: Mapping[str, object] | None = None,
    ) -> Any:
        texts = {key: str(value) for key, value in (tags or {}).items()}
        return self.ask("start", 30, task=task, source=source, tags=texts)

    def intervention(self, active: bool) -> None:
        """A person takes over from the policy, or hands back to it."""
        self.ask("intervention", active=bool(active))

    def next_policy(self) -> Any:
        """Names the policy for the next take of `rig compare`; None once that is over."""
        return self.ask("next_policy", _SAVE_TIMEOUT_S)

    def stop(self, outcome: str | None = "success") -> Any:
        """Returns once the take is saved and judged. None leaves its outcome to be given later."""
        return self.ask("stop", _SAVE_TIMEOUT_S, outcome=outcome)

    def discard(self, id: str | None = None) -> Any:
        """Discards a take: by default the running one, or else the last."""
        return self.ask("discard", _SAVE_TIMEOUT_S, id=id)

    def status(self) -> Any:
        return self.ask("status")

    def ask(self, command: str, timeout_s: float = 10, **arguments: Any) -> Any:
        """Sends any command: one line of JSON each way, on a Unix socket."""
        path = socket_folder(self._config) / CONTROL_SOCKET
        with socket.socket(socket.AF_UNIX) as connection:
            # With Python's own timeout, a full queue of connections would fail at once.
            patience = struct.pack("ll", int(timeout_s) + 1, 0)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, patience)
            try:
                connection.connect(str(path))
                connection.settimeout(timeout_s)
                connection.sendall(json.dumps({"command": command, **arguments}).encode() + b"\n")
                with connection.makefile("rb") as replies:
                    line = replies.readline()
            except (FileNotFoundError, ConnectionRefusedError):
                raise NoRigError(
                    f"no rig is running for {self._config}; start it with `rig daemon`, "
                    "or name another config with --config"
                ) from None
            except PermissionError:
                raise ControlError(
                    f"only the rig's user and the group {path.parent.group()!r} may use this rig; "
                    "join that group and log in again"
                ) from None
            except (socket.timeout, BlockingIOError):
                raise ControlError(
                    f"the daemon did not answer in {timeout_s:g} s; see its log"
                ) from None
            except ConnectionError:
                line = b""
        if not line.endswith(b"\n"):
            raise NoRigError("the daemon ended before it answered; see its log and restart it")
        reply = json.loads(line)
        if "error" in reply:
            raise ControlError(reply["error"])
        return reply["result"]
