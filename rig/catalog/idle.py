"""Finds the idle start and end of a take."""

import numpy as np

from rig.episode.labels import Span
from rig.episode.reader import EpisodeReader
from rig.quality.trace import stored_trace

# Rest on either side of the motion, from which a policy learns to set off and to stop.
_LEAD_IN_NS, _LEAD_OUT_NS = 250_000_000, 500_000_000
_SHARE_OF_NOTICEABLE = 1 / 3  # about a degree


def moving_span(episode: EpisodeReader, kept_ns: tuple[int, int]) -> Span | None:
    """Returns the part of `kept_ns` in which the robot moves, or None if it never does."""
    start_ns, stop_ns = kept_ns
    firsts_ns, lasts_ns = [], []
    for stream in episode.streams.values():
        if stream.spec.kind not in ("joints", "gripper", "pose") or not len(stream):
            continue
        trace = stored_trace(stream, start_ns)
        inside = trace.rows["t_ns"] <= stop_ns
        if not inside.any():
            continue
        t_ns, values = trace.rows["t_ns"][inside], trace.values[inside]
        least = trace.noticeable * _SHARE_OF_NOTICEABLE
        has_set_off = (np.abs(values - values[0]) > least).any(axis=1)
        is_on_its_way = (np.abs(values - values[-1]) > least).any(axis=1)
        firsts_ns += t_ns[has_set_off][:1].tolist()
        lasts_ns += t_ns[np.flatnonzero(is_on_its_way)[-1:] + 1].tolist()
    if not (firsts_ns and lasts_ns):
        return None
    return Span(
        max(start_ns, min(firsts_ns) - _LEAD_IN_NS), min(stop_ns, max(lasts_ns) + _LEAD_OUT_NS)
    )
