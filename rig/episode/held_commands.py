"""Finds where a command that stays in force may not be what the robot was last sent."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rig.episode.layout import WILD_STAMP_NS, Times
from rig.episode.reader import EpisodeReader
from rig.episode.steps import measured_instead
from rig.episode.stream import Stream
from rig.errors import DamagedError
from rig.streams import DOWN_AFTER_NS

SETTLE_NS = 10**9
"""The time that a robot gets to answer a command."""
_MIN_GAP_NS = 100_000_000
_DRIFT_BY_UNIT = {"rad": 0.1, "deg": 6, "m": 0.01, "mm": 10, "%": 10}


class Doubt(NamedTuple):
    """A span in which newer commands may have been sent than the episode holds."""

    start_ns: int
    stop_ns: int
    cause: str | None = None
    """The evidence that some were, as the rest of a sentence about the stream."""


def _moves_unasked(episode: EpisodeReader, command: Stream, sample: int, span: Doubt) -> bool:
    """Whether the driven state leaves a command that it has had the time to reach."""
    if not (drives := command.spec.drives) or drives not in episode.streams:
        return False
    state = episode.streams[drives]
    late = np.flatnonzero((state.t_ns > span.start_ns + SETTLE_NS) & (state.t_ns < span.stop_ns))
    if not len(late):
        return False
    measured = measured_instead(episode.streams, command.name, lambda _: late, np.arange(len(late)))
    if measured is not None and sample >= 0:
        distance, units = np.abs(measured - command[sample]), command.spec.units
    elif span.start_ns == episode.metadata.start_ns and span.stop_ns == episode.metadata.stop_ns:
        measured = state[late]
        distance, units = np.abs(measured - measured[0]), state.spec.units
    else:
        return False
    limits = [
        _DRIFT_BY_UNIT.get(unit, 0.1 * max(1, peak))
        for unit, peak in zip(units, np.abs(measured).max(axis=0), strict=True)
    ]
    return bool((distance - np.minimum.accumulate(distance) > limits).any())


def doubts_about(episode: EpisodeReader, name: str) -> Iterator[Doubt]:
    """Judges a command by its samples alone, since an old verdict may have passed anything."""
    command = episode.streams[name]
    start_ns, stop_ns = episode.metadata.start_ns, episode.metadata.stop_ns
    order = np.argsort(command.t_ns, kind="stable")
    # Interval k ends at sample k, and the last one at the stop.
    edges_ns = np.array([start_ns, *command.t_ns[order], stop_ns]).clip(start_ns, stop_ns)
    lengths_ns = np.diff(edges_ns)

    def interval(k: np.intp, cause: str | None = None) -> Doubt:
        return Doubt(int(edges_ns[k]), int(edges_ns[k + 1]), cause)

    if rate_hz := command.spec.rate_hz:
        yield from map(interval, np.flatnonzero(lengths_ns > max(2.5e9 / rate_hz, _MIN_GAP_NS)))
        return
    is_wild = np.abs(command.t_ns - command.column("sent_ns")) > WILD_STAMP_NS
    if is_wild.any() and episode.metadata.origin != "imported":
        yield Doubt(start_ns, stop_ns, "has timestamps of another clock, or not in nanoseconds")
    lost = [*command.column("lost")[order].any(axis=1), any(command.metadata.lost_at_end.values())]
    for k in np.flatnonzero(lost):
        yield interval(k, "has samples that were rejected or lost")

    heard_ns = command.metadata.heard_ns
    if heard_ns is not None and stop_ns - heard_ns < SETTLE_NS + DOWN_AFTER_NS:
        return
    if heard_ns is not None:
        yield Doubt(heard_ns + DOWN_AFTER_NS, stop_ns)
    for k in np.flatnonzero(lengths_ns > SETTLE_NS):
        if _moves_unasked(episode, command, int(order[k - 1]) if k else -1, interval(k)):
            yield interval(
                k, f"is silent while {command.spec.drives} moves, as if its publisher died"
            )


def doubtful_steps(episode: EpisodeReader, command: str, t_ns: Times) -> NDArray[np.bool_]:
    """Returns the steps whose command may be out of date. Raises if it lastingly was."""
    doubtful = np.zeros(len(t_ns), bool)
    for start_ns, stop_ns, cause in doubts_about(episode, command):
        inside = (t_ns >= start_ns) & (t_ns <= stop_ns)
        if cause and inside.any() and (inside.all() or np.ptp(t_ns[inside]) > SETTLE_NS):
            from_s = (start_ns - episode.metadata.start_ns) / 1e9
            raise DamagedError(
                f"{command} {cause}, so the action is unknown from {from_s:.1f} s on",
                f"trim or discard episode {episode.id}",
            )
        doubtful |= inside
    return doubtful
