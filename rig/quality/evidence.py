"""What the rules see: times, counts and measurements, never pixels.

The live monitor fills this from the recorder's reports, and `rig check` from a stored episode.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rig.episode.layout import NONE_LOST, ROW, Lost
from rig.episode.reader import EpisodeReader
from rig.episode.stream import Stream
from rig.quality.lag import Floats, Series
from rig.quality.limits import Profile
from rig.streams import StreamSpec

Rows = NDArray[np.void]


@dataclass
class Trace:
    """One stream's samples. Times are seconds from the start of the take."""

    name: str
    spec: StreamSpec
    rows: Rows
    values: Floats
    """No columns for an image."""
    start_ns: int
    info: Mapping[str, Any]
    lost_at_end: Lost = NONE_LOST
    earlier: NDArray[np.int64] | None = None
    """The `rig.quality.losses.tally` of the take before these samples, if they are not all."""
    cache: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    def _seconds(self, key: str) -> Floats:
        seconds: Floats = (self.rows[key] - self.start_ns) / 1e9
        return seconds

    @cached_property
    def t_s(self) -> Floats:
        return self._seconds("t_ns")

    @cached_property
    def sent_s(self) -> Floats:
        return self._seconds("sent_ns")

    @cached_property
    def ordered_s(self) -> Floats:
        """For rules that need an order even where `monotonic` has failed."""
        return np.maximum.accumulate(self.t_s)

    @property
    def series(self) -> Series:
        return self.ordered_s, np.nan_to_num(self.values)

    @property
    def has_real_times(self) -> bool:
        return self.spec.time_source != "synthetic"


def first_of_take(rows: Rows, start_ns: int, spec: StreamSpec) -> int:
    """Skips the pre-roll, but for an event that is still in force."""
    inside = np.maximum(rows["t_ns"], rows["sent_ns"]) >= start_ns
    first = int(inside.argmax()) if inside.any() else len(rows)
    return first if spec.rate_hz else max(0, first - 1)


@dataclass
class TakeSignals:
    traces: dict[str, Trace]
    from_s: float
    to_s: float
    profile: Profile
    baselines: Mapping[str, Any]
    """The rig's usual values: `delay_ms`, `lag_ms` and `servo_ms` by stream, and `length`."""
    attrs: Mapping[str, Any]
    """The episode's; `origin` at least."""
    episode: EpisodeReader | None = None
    """None for the last seconds of a running rig."""

    @property
    def is_second_hand(self) -> bool:
        """It has been through another recorder, whose codec may repeat a still scene exactly."""
        return self.attrs["origin"] in ("replayed", "imported")

    def of_kind(self, *kinds: str) -> Iterator[Trace]:
        return (trace for trace in self.traces.values() if trace.spec.kind in kinds and len(trace))

    @property
    def paced(self) -> list[Trace]:
        return [trace for trace in self.traces.values() if trace.spec.rate_hz]

    @cached_property
    def joint_states(self) -> list[Trace]:
        """What shows how the robot moved: joints and grippers, or else poses."""
        states = (self.of_kind("joints", "gripper"), self.of_kind("pose"))
        found = ([it for it in traces if it.spec.role == "state"] for traces in states)
        return next(filter(None, found), [])

    @cached_property
    def loops(self) -> list[tuple[Trace, Trace]]:
        """Each command with the state that it drives, where both are in the same terms."""
        pairs = []
        for command in self.of_kind("joints", "gripper"):
            if command.spec.role == "command" and (name := command.spec.drives) in self.traces:
                state = self.traces[name]
                same = (state.spec.names, state.spec.units) == (
                    command.spec.names,
                    command.spec.units,
                )
                if same and len(state) > 1:
                    pairs.append((command, state))
        return pairs


def stored_trace(stream: Stream, start_ns: int) -> Trace:
    """Raises DamagedError."""
    rows = np.zeros(len(stream), ROW)
    for key in ("t_ns", "sent_ns", "lost", "brightness", "highlight", "motion", "repeated"):
        if stream.has_column(key):
            rows[key] = stream.column(key)
    first = first_of_take(rows, start_ns, stream.spec)
    values = np.empty((len(rows) - first, 0)) if stream.spec.is_image else stream[first:]
    info, at_end = stream.attrs.get("info", {}), Lost(**stream.attrs["lost_at_end"])
    return Trace(stream.name, stream.spec, rows[first:], values, start_ns, info, at_end)
