"""The times of a series: its stamps, or where those will not do, when the bag received it."""

import numpy as np
from numpy.typing import NDArray

from rig.episode.layout import WILD_STAMP_NS
from rig.exchange.imports.ros_series import Series
from rig.exchange.imports.take import Take
from rig.exchange.imports.timing import Timing
from rig.ros.topics import measured_rate_hz


def timed(take: Take, series: Series, is_aside: bool = False) -> Timing:
    """Bad stamps of a series that is only an aside must not fail the episode."""
    arrivals_ns, stamps_ns, after_ns = np.array(series.times_ns, np.int64).T
    if not stamps_ns.all():
        why = "messages without a stamp"
    elif abs(np.median(arrivals_ns - stamps_ns)) > WILD_STAMP_NS:
        why = "another clock's stamps"
    elif is_aside and (np.diff(stamps_ns) <= 0).any():
        why = "stamps that repeat or go back"
    else:
        return Timing(
            stamps_ns + after_ns, measured_rate_hz(stamps_ns), "publisher", arrivals_ns + after_ns
        )
    note = f"{series.source.topic} has {why}, so it is timed by the bag's receive times"
    if note not in take.notes:
        take.notes.append(note)
    return Timing(
        arrivals_ns + after_ns, measured_rate_hz(arrivals_ns), "arrival", arrivals_ns + after_ns
    )


def in_force(series: Series, timing: Timing, end_ns: int) -> NDArray[np.intp]:
    """All samples but the points of a trajectory that another replaced before they were due."""
    is_first = np.array([after_ns == 0 for _, _, after_ns in series.times_ns])
    replaced_ns = np.append(timing.t_ns[is_first], end_ns)[np.cumsum(is_first)]
    return np.flatnonzero(is_first | (timing.t_ns < replaced_ns))
