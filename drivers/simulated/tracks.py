"""Endless sequences of samples. Their times are nanoseconds since the daemon's epoch."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Recorded:
    """Samples at `times_ns`, again every `loop_ns`. An index counts on through the loops."""

    times_ns: Sequence[int]
    loop_ns: int
    fetch: Callable[[int], Any]

    def first_from(self, at_ns: int) -> int:
        loops, within_ns = divmod(at_ns, self.loop_ns)
        return loops * len(self.times_ns) + bisect_left(self.times_ns, within_ns)

    def due_ns(self, index: int, lag_ns: int = 0) -> int:
        # No picture exists between two frames, so the fraction of a lag moves the timestamps.
        loops, row = divmod(self._lagged(index, lag_ns), len(self.times_ns))
        return loops * self.loop_ns + self.times_ns[row] + lag_ns

    def value(self, index: int, lag_ns: int) -> Any:
        return self.fetch(self._lagged(index, lag_ns) % len(self.times_ns))

    def _lagged(self, index: int, lag_ns: int) -> int:
        return index - round(lag_ns * len(self.times_ns) / self.loop_ns)


@dataclass(frozen=True)
class Sampled:
    """A function of time, sampled at a steady rate."""

    period_ns: int
    phase_ns: int
    at: Callable[[int], Any]

    def first_from(self, at_ns: int) -> int:
        return -((self.phase_ns - at_ns) // self.period_ns)

    def due_ns(self, index: int, lag_ns: int = 0) -> int:
        return self.phase_ns + index * self.period_ns

    def value(self, index: int, lag_ns: int) -> Any:
        return self.at(self.due_ns(index) - lag_ns)


Track = Recorded | Sampled
