"""Another PC's monotonic clock against ours, from the quickest of the latest round trips."""

from typing import NamedTuple

_WINDOW_NS = 2 * 10**9


class Trip(NamedTuple):
    uncertainty_ns: int
    """Half the round trip: a bound, however unequal the two directions were."""
    offset_ns: int
    """Theirs less ours."""
    back_ns: int


class RoundTrips:
    def __init__(self) -> None:
        self._trips: list[Trip] = []
        self.best: Trip | None = None

    def add(self, sent_ns: int, theirs_ns: int, back_ns: int) -> None:
        new = Trip((back_ns - sent_ns + 1) // 2, theirs_ns - (sent_ns + back_ns) // 2, back_ns)
        # Trips that contradict the newest are from before a suspend or a fast slew.
        self._trips = [
            trip
            for trip in (*self._trips, new)
            if abs(trip.offset_ns - new.offset_ns) <= trip.uncertainty_ns + new.uncertainty_ns
        ]
        self.expire(back_ns)

    def expire(self, now_ns: int) -> None:
        self._trips = [trip for trip in self._trips if now_ns - trip.back_ns < _WINDOW_NS]
        self.best = min(self._trips, default=None)
