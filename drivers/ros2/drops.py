"""Counts a topic's lost messages from its stamps: neither ROS 2 nor the bridge numbers them."""

import time
from collections import deque
from itertools import accumulate
from statistics import median

from rig.driver import Reading

_LONG_GAP_NS = 50_000_000  # is a loss however uneven the stamps
_NEW_CLOCK_NS = 3600 * 10**9  # is no loss, but a clock that was set
_PATIENCE_NS = 100_000_000


class DropCounter:
    """Gives each reading a `device_seq` that jumps over the messages that are missing before it.

    A late message looks like a loss until the next ones catch up, so the readings after a gap wait
    for the first that is on the beat again: as a rule, for one period.
    """

    def __init__(self, rate_hz: float | None) -> None:
        self._declared_ns = 1e9 / rate_hz if rate_hz else None
        self._intervals_ns: deque[int] = deque(maxlen=16)
        self._last_ns = -_NEW_CLOCK_NS
        self._seq = 0
        self._held: list[tuple[Reading, float]] = []
        """Each with its lateness in periods, against the last reading before them."""

    def skip(self) -> None:
        """Counts a message that came but gave no sample, unless the next stamp will show that."""
        self._seq += self._declared_ns is None

    def add(self, reading: Reading, stamp_ns: int) -> list[Reading]:
        """Returns the readings that are now due, in order."""
        interval_ns, self._last_ns = stamp_ns - self._last_ns, stamp_ns
        if not self._declared_ns or not 0 <= interval_ns < _NEW_CLOCK_NS:
            return [*self._release(), self._numbered(reading)]
        self._intervals_ns.append(interval_ns)
        usual_ns = median(self._intervals_ns)  # a camera may be slow in dim light
        period_ns = usual_ns if usual_ns > 1.1 * self._declared_ns else self._declared_ns
        periods = interval_ns / period_ns
        if not self._held and (periods < 1.5 or not self._is_evidence(interval_ns, period_ns)):
            return [self._numbered(reading)]
        self._held.append((reading, periods - 1 + (self._held[-1][1] if self._held else 0)))
        return self._release() if 0.75 < periods < 1.5 else []

    def overdue(self) -> list[Reading]:
        """The readings that have waited in vain for the beat."""
        patience_ns = _PATIENCE_NS + (self._declared_ns or 0)
        waited = self._held and time.monotonic_ns() - self._held[0][0].mono_ns > patience_ns
        return self._release() if waited else []

    def _is_evidence(self, gap_ns: int, period_ns: float) -> bool:
        """A loss leaves the beat as it was. Among uneven stamps, a short gap is only jitter."""
        periods = (interval_ns / period_ns for interval_ns in self._intervals_ns)
        return gap_ns >= _LONG_GAP_NS or all(abs(n - max(1, round(n))) < 0.1 for n in periods)

    def _release(self) -> list[Reading]:
        held, self._held = self._held, []
        lasting = list(accumulate((lateness for _, lateness in reversed(held)), min))[::-1]
        readings, counted = [], 0
        for (reading, _), lateness in zip(held, lasting, strict=True):
            missing = max(0, round(lateness) - counted)
            counted, self._seq = counted + missing, self._seq + missing
            readings.append(self._numbered(reading))
        return readings

    def _numbered(self, reading: Reading) -> Reading:
        self._seq += 1
        return reading._replace(device_seq=self._seq - 1)
