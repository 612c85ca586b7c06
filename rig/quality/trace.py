"""One stream as the rules see it: times, counts and measurements, never frames."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rig.episode.layout import NONE_LOST, PREVIEW, ROW, Lost
from rig.episode.steps import median, slots
from rig.episode.stream import Stream
from rig.quality.series import Floats, Mask, Series, runs
from rig.streams import PER_RADIAN, StreamSpec

Rows = NDArray[np.void]

NOTICEABLE_RAD = 0.05
MOST_RADIANS = 4 * math.pi
PER_SI_UNIT = PER_RADIAN | {"m": 1.0, "mm": 1000.0, "%": 100.0}
SLOW_BEYOND, SLOW_FOR_SAMPLES = 1.1, 8
_HARMLESS_HOLE_S = 0.05  # every step still finds a sample of a fast stream
_MOST_DEGREES, _TICKS_PER_RADIAN = 720, 4096 / math.tau
_NOT_OF_THE_ARM = re.compile(r"grip|finger|hand|thumb|jaw|claw|vel(?![a-z])|veloc|effort|torque")
_NUMBERED = re.compile(r"(j|q|joint|motor|state|action)?[_ ]?\d+(\.pos)?")


class Pace(NamedTuple):
    period_s: float
    """As it really runs."""
    missing: NDArray[np.int64]
    """Per interval: the four counted losses, then those seen from the timestamps, then 1."""
    slow: Mask


@dataclass
class Trace:
    """Times are seconds from the start of the take."""

    name: str
    spec: StreamSpec
    rows: Rows
    values: Floats
    """No columns for an image."""
    start_ns: int
    info: Mapping[str, Any]
    previews: Rows = field(default_factory=lambda: np.empty(0, PREVIEW))
    lost_at_end: Lost = NONE_LOST
    heard_ns: int | None = None
    """When its publisher last gave a sign of life, if that is known."""
    earlier: NDArray[np.int64] | None = None
    """The `tally` of the take before these samples, if they are not all."""

    def __len__(self) -> int:
        return len(self.rows)

    def seconds(self, t_ns: Any) -> Any:
        return (t_ns - self.start_ns) / 1e9

    @cached_property
    def t_s(self) -> Floats:
        return np.asarray(self.seconds(self.rows["t_ns"]))

    @cached_property
    def sent_s(self) -> Floats:
        return np.asarray(self.seconds(self.rows["sent_ns"]))

    @cached_property
    def ordered_s(self) -> Floats:
        """The times, for rules that need an order even where `monotonic` has failed."""
        return np.maximum.accumulate(self.t_s)

    @property
    def series(self) -> Series:
        return self.ordered_s, self.values if self.is_finite else np.nan_to_num(self.values)

    @cached_property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.values).all())

    @property
    def has_real_times(self) -> bool:
        return self.spec.time_source != "synthetic"

    @cached_property
    def preview_frames(self) -> NDArray[np.intp]:
        """The frame of each preview."""
        at_s = self.seconds(self.previews["t_ns"])
        return np.asarray(np.searchsorted(self.ordered_s, at_s).clip(max=len(self) - 1))

    @cached_property
    def noticeable(self) -> Floats:
        """Per column, a move well beyond a servo's dead band: about three degrees.

        Where no unit is stated, the values' size tells radians from degrees and encoder ticks.
        """
        peaks = np.abs(self.values).max(axis=0)
        peaks = np.maximum(peaks, np.sort(peaks)[len(peaks) * 3 // 4])  # a joint may stay near 0
        guessed = np.where(peaks > _MOST_DEGREES, _TICKS_PER_RADIAN, 50)
        guessed[~(peaks > MOST_RADIANS)] = 1
        scales = map(PER_SI_UNIT.get, self.spec.units, guessed, strict=True)
        return NOTICEABLE_RAD * np.fromiter(scales, np.float64)

    @cached_property
    def is_gripper(self) -> Mask:
        return np.array([self.spec.is_gripper(name) for name in self.spec.names])

    @property
    def has_numbered_columns(self) -> bool:
        return all(_NUMBERED.fullmatch(name.lower()) for name in self.spec.names)

    @cached_property
    def of_the_arm(self) -> Mask:
        """The columns that cannot be a gripper's, which stalls on whatever it grasps."""
        names = self.spec.names
        arm = np.array([not _NOT_OF_THE_ARM.search(name.lower()) for name in names])
        if len(names) > 5 and self.has_numbered_columns:  # by custom, the last of each arm
            arm[[-1, len(names) // 2 - 1 if len(names) >= 12 else -1]] = False
        return np.asarray(arm & ~self.is_gripper)

    def columns(self, chosen: list[int]) -> Trace:
        if chosen == list(range(len(self.spec.names))):
            return self
        names, units = (
            [words[at] for at in chosen] for words in (self.spec.names, self.spec.units)
        )
        spec = self.spec.model_copy(update={"names": names, "unit": units})
        return replace(self, spec=spec, values=self.values[:, chosen])

    def moved(self, from_s: float, to_s: float) -> float:
        """Returns the widest range of any column in that time, in `noticeable` moves."""
        during = self.values[slice(*np.searchsorted(self.ordered_s, [from_s, to_s]))]
        return float((np.ptp(during, axis=0) / self.noticeable).max()) if len(during) else 0

    @cached_property
    def pace(self) -> Pace:
        declared_s, intervals_s = 1 / (self.spec.rate_hz or 1), np.diff(self.ordered_s)
        counted = self.rows["lost"][1:].astype(np.int64)
        lost = counted.sum(axis=1)
        period_s = declared_s
        if len(intervals_s) > SLOW_FOR_SAMPLES:
            period_s = median(intervals_s / (1 + lost)) or declared_s
        # A steady run of long intervals is a long exposure. Lost frames leave the beat as it was.
        slow = np.full(len(intervals_s), period_s > SLOW_BEYOND * declared_s)
        unseen = np.zeros(len(intervals_s), np.int64)
        if len(intervals_s) and intervals_s.max() > SLOW_BEYOND * period_s:
            unseen = np.diff(slots(self.ordered_s * 1e9, period_s * 1e9)) - 1
            firsts, lasts = runs((intervals_s > SLOW_BEYOND * period_s) & (lost == 0))
            steady = lasts - firsts + 1 >= SLOW_FOR_SAMPLES
            for first, last in zip(firsts[steady], lasts[steady], strict=True):
                slow[first : last + 1], unseen[first : last + 1] = True, 0
            if not self.spec.is_image:
                unseen[intervals_s < _HARMLESS_HOLE_S] = 0
        return Pace(period_s, np.column_stack([counted, unseen, np.ones_like(unseen)]), slow)

    def tally(self, samples: int) -> NDArray[np.int64]:
        """Returns the losses and samples of the take, up to the trace's first `samples`."""
        before = self.earlier
        if before is None:  # of a gap that began before the take, only the part within it counts
            fits = max(0, int(self.t_s[0] / self.pace.period_s))
            before = np.array([*self.rows["lost"][0].astype(np.int64).clip(max=fits), 0, 1])
        total: NDArray[np.int64] = before + self.pace.missing[: samples - 1].sum(axis=0)
        return total


def first_of_take(rows: Rows, start_ns: int, spec: StreamSpec) -> int:
    """Skips the pre-roll, but for an event that is still in force."""
    inside = np.maximum(rows["t_ns"], rows["sent_ns"]) >= start_ns
    first = int(inside.argmax()) if inside.any() else len(rows)
    return first if spec.rate_hz else max(0, first - 1)


def stored_trace(stream: Stream, start_ns: int) -> Trace:
    """Raises DamagedError."""
    rows = np.zeros(len(stream), ROW)
    for key in ("t_ns", "sent_ns", "lost", "brightness", "highlight", "motion", "repeated"):
        if stream.has_column(key):
            rows[key] = stream.column(key)
    first, metadata = first_of_take(rows, start_ns, stream.spec), stream.metadata
    values = np.empty((len(rows) - first, 0)) if stream.spec.is_image else stream[first:]
    trace = Trace(stream.name, stream.spec, rows[first:], values, start_ns, metadata.info)
    trace.lost_at_end, trace.heard_ns = Lost(**metadata.lost_at_end), metadata.heard_ns
    if stream.has_column("preview_t_ns"):
        previews = np.empty(len(stream.column("preview_t_ns")), PREVIEW)
        for key in PREVIEW.names or ():
            previews[key] = stream.column(f"preview_{key}")
        trace.previews = previews[previews["t_ns"] >= start_ns]
    return trace
