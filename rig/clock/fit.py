"""Maps a device's own clock onto the host's monotonic clock.

A sample can arrive late but never early. So in a plot of (arrival - device time) against device
time, the true relation is a line beneath all points, and the least delayed points lie close to it.
"""

import math
from collections import deque
from collections.abc import Iterable
from itertools import pairwise
from statistics import fmean, median

# Only the least delayed sample of each bucket is kept, so the cost does not grow with the rate.
_BUCKET_NS = 100_000_000
# Long enough to average jitter away, short enough to follow a crystal that warms up.
_WINDOW_NS = 90_000_000_000
_CRYSTAL_DRIFT = 100e-6
_MAX_DRIFT = 0.05
_UNKNOWN_JITTER_NS = 20e6
# A backlog drains. Samples that stay this late for this long mean that the device clock lost time.
_LATE_NS = 100_000_000
_LATE_FOR_NS = 3_000_000_000

_Point = tuple[int, int]
"""Device time since the fit began, and how much more than that has passed until arrival."""


def _lower_hull(points: Iterable[_Point]) -> list[_Point]:
    hull: list[_Point] = []
    for x, y in points:
        while len(hull) > 1:
            (x0, y0), (x1, y1) = hull[-2:]
            if (y1 - y0) * (x - x0) < (y - y0) * (x1 - x0):
                break
            hull.pop()
        hull.append((x, y))
    return hull


class _Envelope:
    """The line beneath the points of one unbroken run of a device clock."""

    def __init__(self) -> None:
        self._points: deque[_Point] = deque([(0, 0)])
        self._offset_ns = 0.0
        self._drift = 0.0
        self._jitter_ns = _UNKNOWN_JITTER_NS
        self._refit_at_ns = 5 * _BUCKET_NS

    def at(self, x: int) -> float:
        return self._offset_ns + self._drift * x

    @property
    def doubt_ns(self) -> float:
        """Far more than the line can be too high by."""
        return 2e6 + 100 * self._jitter_ns / len(self._points)

    def add(self, x: int, y: int) -> None:
        last_x, last_y = self._points[-1]
        if x // _BUCKET_NS != last_x // _BUCKET_NS:
            self._points.append((x, y))
        elif y - self.at(x) < last_y - self.at(last_x):
            self._points[-1] = (x, y)
        self._offset_ns = min(self._offset_ns, y - self._drift * x)
        if x >= self._refit_at_ns:
            while self._points[0][0] < x - _WINDOW_NS:
                self._points.popleft()
            self._refit()
            self._refit_at_ns = x + (x - self._points[0][0]) // 30 + _BUCKET_NS

    def _refit(self) -> None:
        """Takes the likeliest line, given exponential delays and that most clocks are crystals.

        Without that prior, the first seconds of jitter would pass for a drift of 1000 ppm. Its
        tail is heavy, so the data soon win for a microcontroller that really is 1 % off.
        """
        points, hull = self._points, _lower_hull(self._points)
        if len(points) < 5:
            return
        middle = fmean(x for x, _ in points)
        self._jitter_ns = max(median(y - self.at(x) for x, y in points) / math.log(2), 1e3)

        def offset_ns(drift: float) -> float:
            return min(y - drift * x for x, y in hull)

        def log_likelihood(drift: float) -> float:
            closeness = (offset_ns(drift) + drift * middle) * len(points) / self._jitter_ns
            return closeness - 3 * math.log1p((drift / _CRYSTAL_DRIFT) ** 2)

        edges = [(y1 - y0) / (x1 - x0) for (x0, y0), (x1, y1) in pairwise(hull)]
        self._drift = max([0.0, *(e for e in edges if abs(e) < _MAX_DRIFT)], key=log_likelihood)
        self._offset_ns = offset_ns(self._drift)


class ClockFit:
    """The fit of one stream's timestamps. `wrap_ns` is the period of a counter that wraps around.

    The result includes the link's least delay, which cannot be seen from this side. When the
    device clock is reset or jumps, the fit starts again by itself.
    """

    def __init__(self, wrap_ns: int | None = None) -> None:
        self._wrap_ns = wrap_ns
        self._previous: tuple[int, int] | None = None
        self._mapped_ns: int | None = None
        self._restart(0)

    def map(self, device_ns: int, arrival_mono_ns: int) -> int:
        """Returns the monotonic time of a device timestamp, always later than the one before.

        Pass every sample, in the order of arrival.
        """
        if not self._follow(device_ns, arrival_mono_ns):
            self._restart(arrival_mono_ns)
        self._previous = device_ns, arrival_mono_ns
        mapped_ns = self._start_mono_ns + self._run_ns + round(self._line.at(self._run_ns))
        if self._mapped_ns is not None:
            mapped_ns = max(mapped_ns, self._mapped_ns + 1)
        self._mapped_ns = mapped_ns
        return mapped_ns

    def _restart(self, arrival_mono_ns: int) -> None:
        self._start_mono_ns = arrival_mono_ns
        self._run_ns = 0
        self._line = _Envelope()
        self._late_for_ns = 0
        self._worst_delay_ns = 0.0

    def _follow(self, device_ns: int, arrival_mono_ns: int) -> bool:
        """Adds a sample to the fit. False if it cannot belong to the same run of the clock."""
        if self._previous is None:
            return False
        step_ns, waited_ns = device_ns - self._previous[0], arrival_mono_ns - self._previous[1]
        if self._wrap_ns:
            # The host clock tells how many wraps a silence has hidden.
            step_ns += round((waited_ns - step_ns) / self._wrap_ns) * self._wrap_ns
        self._run_ns += step_ns
        lag_ns = arrival_mono_ns - self._start_mono_ns - self._run_ns
        delay_ns = lag_ns - self._line.at(self._run_ns)
        if step_ns < 0 or delay_ns < -self._line.doubt_ns:
            return False
        if delay_ns <= _LATE_NS or delay_ns < self._worst_delay_ns - _LATE_NS:
            self._late_for_ns, self._worst_delay_ns = 0, delay_ns
        if delay_ns > _LATE_NS:
            self._worst_delay_ns = max(self._worst_delay_ns, delay_ns)
            # Silence says nothing of the device's clock, so one long stall does not count in full.
            self._late_for_ns += min(waited_ns, _LATE_FOR_NS // 6)
            return self._late_for_ns < _LATE_FOR_NS
        self._line.add(self._run_ns, lag_ns)
        return True
