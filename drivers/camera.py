"""What the camera drivers share: their modes, and the watch for a stream that has stopped."""

import math
import time
from abc import abstractmethod
from collections.abc import Collection, Iterable
from typing import NamedTuple

import msgspec
from pydantic import Field

from rig.driver import DeviceRetiredError, Diagnosis
from rig.drivers.capture import Capturable
from rig.drivers.errors import FixableError
from rig.streams import Rate, Side

WAIT_MS = 200
"""The longest wait for a frame, so that a driver yields more than twice a second."""


class Mode(NamedTuple):
    format: str
    width: int
    height: int
    rate_hz: float

    def __str__(self) -> str:
        return f"{self.format} {self.width}x{self.height} at {self.rate_hz:g} Hz"

    def matches(self, other: "Mode") -> bool:
        """Compares two modes; a camera's 29.97 Hz passes for 30."""
        return self[:3] == other[:3] and math.isclose(self.rate_hz, other.rate_hz, rel_tol=0.01)

    def distance(self, other: "Mode") -> tuple[float, float, bool]:
        return (
            round(abs(math.log(self.rate_hz / other.rate_hz)), 1),
            abs(self.width - other.width) + abs(self.height - other.height),
            self.format != other.format,
        )

    @property
    def bytes_per_s(self) -> int:
        # YUYV and depth take two bytes a pixel. MJPEG varies with the scene: a fifth is a guess.
        raw = self.width * self.height * 2 * self.rate_hz
        return round(raw / 5 if self.format == "mjpeg" else raw)


class DeviceIntrinsics(msgspec.Struct):
    """The intrinsics that a camera reports, in pixels, with the SDK's name of their distortion."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    model: str
    coeffs: list[float]


def choose_instead(wanted: Mode, offered: Collection[Mode]) -> str:
    """Words the remedy for a mode that the camera lacks."""
    closest = sorted(set(offered), key=lambda mode: (wanted.distance(mode), mode))[:6]
    if not closest:
        return "use another camera, as this one lists no format that the driver reads"
    return "configure one that it has, such as " + ", ".join(map(str, closest))


class FrameWatchdog:
    """Tells which stream has been quiet for too long. A camera takes a while to start."""

    FIRST_FRAME_S = 4.0
    LATER_FRAME_S = 1.0

    def __init__(self, channels: Iterable[str], rate_hz: float) -> None:
        self._gap_s = max(self.LATER_FRAME_S, 3 / rate_hz)
        self._deadlines_s = dict.fromkeys(channels, time.monotonic() + self.FIRST_FRAME_S)
        self.started: set[str] = set()

    def heard(self, channel: str) -> None:
        self.started.add(channel)
        self._deadlines_s[channel] = time.monotonic() + self._gap_s

    def overdue(self) -> str | None:
        now_s = time.monotonic()
        return next((name for name, due_s in self._deadlines_s.items() if now_s > due_s), None)


class Camera(Capturable):
    width: Side = Field(default=640, multiple_of=2)
    height: Side = 480
    rate_hz: Rate = 30

    def diagnose(self) -> list[Diagnosis]:
        if self.playback is None:
            try:
                return self.diagnose_camera()
            except FixableError as error:
                return [error.diagnosis]
        if not self.playback.is_file():
            return [Diagnosis("problem", f"there is no file {self.playback}", "check `playback`")]
        fix = "remove `playback` to use the camera"
        return [Diagnosis("warning", f"frames are played back from {self.playback}", fix)]

    @abstractmethod
    def diagnose_camera(self) -> list[Diagnosis]: ...

    def check_captured(self, wanted: Mode, captured: Mode | None) -> None:
        """Refuses a capture that holds another mode than the one wanted."""
        if captured is None or not captured.matches(wanted):
            raise DeviceRetiredError(
                f"{self.playback} holds {captured or 'no such stream'}, not {wanted}; "
                "configure the camera as it was for the capture"
            )
