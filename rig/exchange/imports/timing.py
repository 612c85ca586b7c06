"""The times of an imported stream, and whether they were measured or only counted."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rig.episode.layout import Times
from rig.errors import RigError
from rig.streams import MAX_RATE_HZ, StreamSpec, TimeSource

MAX_STEPS = 5_000_000
MAX_TIME_S = 3e9  # the year 2065
_MIN_RATE_HZ = 0.001
_EXACT_S = 1e-4


class Timing(NamedTuple):
    t_ns: Times
    rate_hz: float | None
    time_source: TimeSource
    arrival_ns: Times | None = None

    def subset(self, kept: slice | NDArray[Any] | list[int]) -> Timing:
        arrivals_ns = None if self.arrival_ns is None else self.arrival_ns[kept]
        return self._replace(t_ns=self.t_ns[kept], arrival_ns=arrivals_ns)

    def spec(self, **table: Any) -> StreamSpec:
        return StreamSpec(**table, rate_hz=self.rate_hz, time_source=self.time_source)


def as_positive(value: Any) -> float | None:
    """Returns a number that a file states, or None if it is no positive number."""
    try:
        number = float(np.ravel(value)[0])
    except TypeError, ValueError, IndexError, OverflowError:
        return None
    return number if 0 < number < np.inf else None


def as_rate(value: Any) -> float | None:
    """Returns a rate that a file states, or None if it is none that a stream can have."""
    rate_hz = as_positive(value) or 0
    return rate_hz if _MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ else None


def usual_rate_hz(times_s: NDArray[Any]) -> float | None:
    usual_s = float(np.median(np.diff(times_s))) if len(times_s) > 1 else 0
    return as_rate(f"{1 / usual_s:.4g}") if usual_s > 0 else None


def are_times(times_s: NDArray[Any]) -> bool:
    return bool((np.abs(times_s) < MAX_TIME_S).all())


def check_rows(count: int) -> None:
    if not 0 < count <= MAX_STEPS:
        raise RigError(f"it has {count:,} rows, and an episode has from 1 to {MAX_STEPS:,}")


def counted(count: int, rate_hz: float, start_ns: int = 0) -> Timing:
    """Times that are only `index / rate`."""
    check_rows(count)
    t_ns = start_ns + np.rint(np.arange(count) * 1e9 / rate_hz).astype(np.int64)
    return Timing(t_ns, rate_hz, "synthetic")


def of_rows(times_s: NDArray[Any], rate_hz: float, missing: list[str]) -> Timing:
    """The rows' own times: synthetic if they are more regular than measured ones can be."""
    t_ns = np.rint(times_s * 1e9).astype(np.int64)
    since_s = (t_ns - t_ns[0]) / 1e9
    reach_s = _EXACT_S + np.abs(since_s).max() * np.finfo(np.float32).eps
    places = np.rint(since_s * rate_hz)
    if np.abs(since_s - places / rate_hz).max() <= reach_s and (np.diff(places) > 0).all():
        if skipped := int(places[-1]) + 1 - len(places):
            missing.append(f"its timestamps skip {skipped} of {int(places[-1]) + 1} rows")
        exact_ns = np.rint(places * 1e9 / rate_hz).astype(np.int64)  # undoes float32's rounding
        return Timing(t_ns[0] + exact_ns, rate_hz, "synthetic")
    steady = len(t_ns) > 2 and since_s[-1] > 0 and np.ptp(np.diff(since_s)) <= reach_s
    return Timing(t_ns, rate_hz, "synthetic" if steady else "publisher")
