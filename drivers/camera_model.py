"""A camera's modes and intrinsics."""

import math
from collections.abc import Collection
from typing import NamedTuple

import msgspec

from rig.streams import RATE_TOLERANCE


class Mode(NamedTuple):
    format: str
    width: int
    height: int
    rate_hz: float

    def __str__(self) -> str:
        return f"{self.format} {self.width}x{self.height} at {self.rate_hz:g} Hz"

    def matches(self, other: "Mode") -> bool:
        """Compares two modes; a camera's 29.97 Hz passes for 30."""
        return self[:3] == other[:3] and math.isclose(
            self.rate_hz, other.rate_hz, rel_tol=RATE_TOLERANCE
        )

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
