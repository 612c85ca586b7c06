"""Universal Robots arms through RTDE, as a client that asks for outputs and claims no input."""

import math
import socket
import struct
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from pydantic import Field, field_validator

from rig.clock.fit import ClockFit
from rig.driver import DeviceError, Diagnosis, Readings
from rig.drivers.link import Link, LinkDriver, readings
from rig.streams import StreamSpec

JOINTS = ["shoulder_pan", "shoulder_lift", "elbow", "wrist_1", "wrist_2", "wrist_3"]
_OUTPUTS = b"timestamp,actual_q,target_q,actual_TCP_pose,actual_TCP_force"
_TYPES = b"DOUBLE" + b",VECTOR6D" * 4
_DATA = struct.Struct(">x25d")  # after the recipe's id
_ASKED_FOR = b"VvOSU"
_TIMEOUT_S = 0.5
_SILENCE_NS = 1_000_000_000


def packet(kind: bytes, payload: bytes = b"") -> bytes:
    return struct.pack(">Hc", len(payload) + 3, kind) + payload


def split_packets(data: bytes) -> tuple[list[tuple[bytes, bytes]], bytes]:
    """Returns the kind and payload of each whole packet, and the bytes left over."""
    found, start = [], 0
    while len(data) - start >= 3:
        size, kind = struct.unpack_from(">Hc", data, start)
        if size < 3:
            raise DeviceError("the answer is not RTDE; check `host` and `port`")
        if start + size > len(data):
            break
        found.append((kind, data[start + 3 : start + size]))
        start += size
    return found, data[start:]


def quaternion(rotation_vector: Sequence[float], near: Sequence[float]) -> list[float]:
    """Returns x, y, z, w with the sign nearer to `near`, as UR's vector flips at half a turn."""
    angle = math.hypot(*rotation_vector)
    scale = math.sin(angle / 2) / angle if angle else 0.5
    result = [*(part * scale for part in rotation_vector), math.cos(angle / 2)]
    flipped = sum(a * b for a, b in zip(result, near, strict=True)) < 0
    return [-part for part in result] if flipped else result


class _Socket:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection

    def write(self, data: bytes) -> None:
        self._connection.sendall(data)

    def idle(self, duration_s: float) -> None:
        time.sleep(duration_s)

    def read(self, timeout_s: float) -> bytes:
        self._connection.settimeout(timeout_s)
        try:
            data = self._connection.recv(1 << 16)
        except TimeoutError:
            return b""
        if not data:
            raise ConnectionError("it closed the connection")
        return data


def _packets(link: Link) -> Iterator[tuple[bytes, bytes, int]]:
    """Yields each packet's kind, payload and arrival; the kind is empty after a timeout."""
    rest, heard_ns = b"", link.opened_ns
    while True:
        now_ns, _, data = link.receive(_TIMEOUT_S)
        found, rest = split_packets(rest + data)
        if any(kind in _ASKED_FOR for kind, _ in found):  # text messages are no sign of data
            heard_ns = now_ns
        if now_ns - heard_ns >= _SILENCE_NS:
            raise DeviceError("the controller sends no RTDE data; check its network cable")
        for kind, payload in found or [(b"", b"")]:
            yield kind, payload, now_ns


class UniversalRobots(LinkDriver):
    host: str = Field(min_length=1)
    port: int = Field(default=30004, ge=1, le=65535)
    rate_hz: int = 125

    @field_validator("rate_hz")
    @classmethod
    def _whole_cycles(cls, rate_hz: int) -> int:
        if rate_hz < 5 or 500 % rate_hz:
            raise ValueError("choose 500, 250, 125, 100, 50, 25, 20, 10 or 5")
        return rate_hz

    def streams(self) -> dict[str, StreamSpec]:
        spec = partial(StreamSpec, rate_hz=self.rate_hz, time_source="device")
        joints = spec(kind="joints", names=JOINTS, unit="rad")
        return {
            "state": joints,
            "target": joints,
            "pose": spec(kind="pose"),
            "wrench": spec(kind="wrench"),
        }

    def read(self) -> Readings:
        with self.linked(self._connect) as link:
            incoming = _packets(link)
            yield self.count_bad("state", 0, controller=self._start(link, incoming))
            fit, seq, previous_s = ClockFit(), -1, math.inf
            turn = [0.0, 0.0, 0.0, 1.0]
            for kind, payload, arrival_ns in incoming:
                if kind != b"U":
                    yield None
                    continue
                numbers = _DATA.unpack(payload) if len(payload) == _DATA.size else (math.nan,)
                if not sum(map(abs, numbers)) < 1e9 or numbers[0] == previous_s:  # NaN too
                    yield self.count_bad("state")
                    continue
                # A busy controller skips packets, which only its clock reveals.
                seq += round(max(1, (numbers[0] - previous_s) * self.rate_hz))
                previous_s, device_ns = numbers[0], round(numbers[0] * 1e9)
                turn = quaternion(numbers[16:19], turn)
                values = {
                    "state": numbers[1:7],
                    "target": numbers[7:13],
                    "pose": (*numbers[13:16], *turn),
                    "wrench": numbers[19:25],
                }
                yield from readings(values, fit.map(device_ns, arrival_ns), seq, device_ns)

    def _start(self, link: Link, incoming: Iterator[tuple[bytes, bytes, int]]) -> str:
        """Starts the stream of outputs, and returns the controller's version."""

        def request(kind: bytes, payload: bytes = b"") -> bytes:
            link.send(packet(kind, payload))
            return next(reply for reply_kind, reply, _ in incoming if reply_kind == kind)

        if request(b"V", struct.pack(">H", 2)) != b"\x01" or len(reply := request(b"v")) != 16:
            raise DeviceError("the controller does not speak RTDE version 2; update its software")
        version = struct.unpack(">4I", reply)
        if version[0] < 5 and 125 % self.rate_hz:
            raise DeviceError("a CB3 controller runs at 125 Hz; set rate_hz to 125, 25 or 5")
        types = request(b"O", struct.pack(">d", self.rate_hz) + _OUTPUTS)[1:]
        if types != _TYPES or request(b"S") != b"\x01":
            raise DeviceError(
                f"the controller refused the outputs ({types!r:.80}); update its software"
            )
        return ".".join(map(str, version))

    @contextmanager
    def _connect(self) -> Iterator[_Socket]:
        try:
            with socket.create_connection((self.host, self.port), _TIMEOUT_S) as connection:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                yield _Socket(connection)
        except (OSError, UnicodeError) as error:
            raise DeviceError(
                f"no RTDE at {self.host!r}, port {self.port} ({error})",
                "check that the robot is on, its address, and that RTDE is enabled under "
                "Security > Services",
            ) from error

    def diagnose(self) -> list[Diagnosis]:
        if self.playback:
            return []
        try:
            with self._connect():
                return [Diagnosis("ok", f"{self.host} accepts connections on port {self.port}")]
        except DeviceError as error:
            return [Diagnosis("problem", error.what, error.remedy)]
