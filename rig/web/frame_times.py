"""When a stream's samples are shown, counted from the start of the take."""

import numpy as np
from numpy.typing import NDArray

from rig.episode.layout import WILD_STAMP_NS
from rig.episode.reader import EpisodeReader
from rig.episode.stream import Stream

Floats = NDArray[np.float64]
TICKS_PER_S = 90_000
_LEAST_TICKS = 90  # browsers cannot tell closer frames apart


def times_s(episode: EpisodeReader, stream: Stream) -> Floats:
    """Returns the times of capture, or of sending where the publisher's clock was far off."""
    start_ns, stop_ns = episode.metadata.start_ns, episode.metadata.stop_ns
    near_ns = start_ns - WILD_STAMP_NS, stop_ns + WILD_STAMP_NS
    t_ns = np.where(
        stream.t_ns == stream.t_ns.clip(*near_ns), stream.t_ns, stream.column("sent_ns")
    )
    seconds: Floats = (t_ns.clip(*near_ns) - start_ns) / 1e9
    return seconds


def frame_ticks(episode: EpisodeReader, stream: Stream) -> NDArray[np.int64]:
    """Returns when each frame begins and the last ends. A time that goes back is moved up."""
    t_s = times_s(episode, stream)
    t_s = np.append(t_s, t_s.max() + 1 / (stream.spec.rate_hz or 30))
    least = np.arange(len(t_s)) * _LEAST_TICKS
    return np.maximum.accumulate(np.round(t_s * TICKS_PER_S).astype(np.int64) - least) + least
