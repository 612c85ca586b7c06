"""The middle of each frame's exposure, on the host's clock."""

from rig.clock.fit import ClockFit

# The camera counts microseconds in 32 bits.
WRAP_US = 2**32
_LONGEST_EXPOSURE_US = 1_000_000
# Colour and depth differ in their delay by tens of milliseconds. More means a reset in between.
_DELAYS_DIFFER_NS = 150_000_000
_NEARBY_US = 1_000_000


def _signed_us(difference_us: int) -> int:
    return (difference_us + WRAP_US // 2) % WRAP_US - WRAP_US // 2


class CameraClock:
    """One clock stamps all streams of a camera, but each reaches the host with its own delay.

    Fitted apart, frames exposed together would get different times. So each stream has its fit,
    and all go by the one with the least delay.
    """

    def __init__(self) -> None:
        self._fits: dict[str, ClockFit] = {}
        self._latest: dict[str, tuple[int, int]] = {}
        self._stamped_ns: dict[str, int] = {}

    def is_repeat(self, channel: str, frame_us: int) -> bool:
        return channel in self._latest and self._latest[channel][0] == frame_us

    def stamp(
        self, channel: str, frame_us: int, sensor_us: int | None, arrival_mono_ns: int
    ) -> tuple[int, int]:
        """Host and device nanoseconds of `sensor_us` (mid-exposure), or else of `frame_us`.

        The fit follows `frame_us`, the start of readout, whose delay does not vary with the light.
        """
        if channel not in self._fits:
            self._fits[channel] = ClockFit(WRAP_US * 1000)
        own_ns = self._fits[channel].map(frame_us * 1000, arrival_mono_ns)
        self._latest[channel] = frame_us, own_ns
        readout_ns = own_ns
        for other_us, other_ns in self._latest.values():
            since_us = _signed_us(frame_us - other_us)
            candidate_ns = other_ns + since_us * 1000
            if abs(since_us) < _NEARBY_US and own_ns - candidate_ns < _DELAYS_DIFFER_NS:
                readout_ns = min(readout_ns, candidate_ns)
        lead_us = 0 if sensor_us is None else _signed_us(frame_us - sensor_us)
        if not 0 <= lead_us < _LONGEST_EXPOSURE_US:
            lead_us = 0
        mono_ns = max(readout_ns - lead_us * 1000, self._stamped_ns.get(channel, 0) + 1)
        self._stamped_ns[channel] = mono_ns
        return mono_ns, (frame_us - lead_us) % WRAP_US * 1000
