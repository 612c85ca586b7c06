"""The time and the number of each RealSense frame, from whatever metadata the kernel passes on.

A frame's time is the start of its readout. The SDK calls `sensor_timestamp` the middle of the
exposure, but only the depth sensor reports its exposure, so that would part frames taken together.
"""

from typing import Literal, NamedTuple

import msgspec

from rig.clock.fit import ClockFit

# The camera counts microseconds in 32 bits.
WRAP_US = 2**32
# Colour and depth differ in their delay by tens of milliseconds. More means a reset in between.
_DELAYS_DIFFER_NS = 150_000_000
_NEARBY_US = 1_000_000
_TOGETHER_US = 2_000


class Frame(msgspec.Struct):
    channel: str
    data: bytes
    frame_us: int | None
    """The start of its readout, on the camera's clock."""
    counter: int | None
    age_ns: int | None = None
    """How long before its arrival the kernel received its first USB packet."""

    @property
    def time_source(self) -> Literal["device", "kernel", "arrival"]:
        if self.frame_us is not None:
            return "device"
        return "arrival" if self.age_ns is None else "kernel"


class FrameTime(NamedTuple):
    mono_ns: int
    device_ns: int | None = None
    device_seq: int | None = None


class _Previous(NamedTuple):
    """A stream's latest frame."""

    frame_us: int
    number: int
    fitted_ns: int
    """Its time by the stream's own fit."""
    mono_ns: int


def _signed_us(difference_us: int) -> int:
    return (difference_us + WRAP_US // 2) % WRAP_US - WRAP_US // 2


class CameraClock:
    """One clock times all streams of a camera, but each reaches the host with its own delay.

    Fitted apart, frames read out together would get different times. So each stream has its fit,
    and all go by the one with the least delay.
    """

    def __init__(self, rate_hz: float) -> None:
        self._rate_hz = rate_hz
        self._fits: dict[str, ClockFit] = {}
        self._previous: dict[str, _Previous] = {}

    def time_of(self, frame: Frame, arrival_mono_ns: int) -> FrameTime | None:
        """Returns None for a frame that the camera has sent before."""
        # The kernel's timestamp is free of the USB transfer, which takes up to a frame's period.
        received_ns = arrival_mono_ns - (frame.age_ns or 0)
        if frame.frame_us is None:
            return FrameTime(received_ns)
        frame_us, previous = frame.frame_us, self._previous.get(frame.channel)
        if previous is None:
            self._fits[frame.channel] = ClockFit(WRAP_US * 1000)
        elif previous.frame_us == frame_us:
            return None
        fitted_ns = self._fits[frame.channel].map(frame_us * 1000, received_ns)
        mono_ns, number = self._least_delayed_ns(frame_us, fitted_ns), 0
        if previous:
            mono_ns = max(mono_ns, previous.mono_ns + 1)
            periods = _signed_us(frame_us - previous.frame_us) * self._rate_hz / 1e6
            number = previous.number + max(1, round(periods))
        if frame.counter is not None:
            number = frame.counter
        self._previous[frame.channel] = _Previous(frame_us, number, fitted_ns, mono_ns)
        return FrameTime(mono_ns, frame_us * 1000, number)

    def _least_delayed_ns(self, frame_us: int, fitted_ns: int) -> int:
        least_ns = fitted_ns
        for other in self._previous.values():
            since_us = _signed_us(frame_us - other.frame_us)
            by_other_ns = other.fitted_ns + since_us * 1000
            if abs(since_us) > _NEARBY_US or fitted_ns - by_other_ns > _DELAYS_DIFFER_NS:
                continue
            if abs(since_us) < _TOGETHER_US:  # the two agree even while the fits are settling
                return other.mono_ns + since_us * 1000
            least_ns = min(least_ns, by_other_ns)
        return least_ns
