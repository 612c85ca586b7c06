"""Rules on whether a stream is whole: `monotonic`, `dropped_frames` and `imu_gap`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rig.episode.layout import Lost
from rig.episode.steps import median, slots
from rig.quality.evidence import TakeSignals, Trace
from rig.quality.findings import Finding, RuleResults, Severity, Unknown, runs

_SLOW_BEYOND, _SLOW_FOR_SAMPLES = 1.1, 8
_HARMLESS_HOLE_S = 0.05  # every step still finds a sample of a fast stream
_PLACES = {
    "device": ("in the device or on USB", "check its cable, and give it a USB bus of its own"),
    "bus": ("on the way to the recorder", "close other programs, and check any network link"),
    "rejected": ("that did not fit the config", "check its cable, its format and its size"),
    "recorder": ("in the recorder", "close other programs, or use a faster disk"),
    "publisher": ("before publishing", "check its cable, and that its program keeps up"),
}
_SYNTHETIC = "its timestamps were not measured"


class _Pace(NamedTuple):
    period_s: float
    """As it really runs."""
    missing: NDArray[np.int64]
    """Per interval: the four counted losses, then those seen from the stamps, then 1."""
    slow: NDArray[np.bool_]


def _pace(trace: Trace) -> _Pace:
    if "pace" not in trace.cache:
        declared_s, intervals_s = 1 / (trace.spec.rate_hz or 1), np.diff(trace.ordered_s)
        counted = trace.rows["lost"][1:].astype(np.int64)
        lost = counted.sum(axis=1)
        period_s = declared_s
        if len(intervals_s) > _SLOW_FOR_SAMPLES:
            period_s = median(intervals_s / (1 + lost)) or declared_s
        # A steady run of long intervals is a long exposure. Lost frames leave the beat as it was.
        slow = np.full(len(intervals_s), period_s > _SLOW_BEYOND * declared_s)
        unseen = np.zeros(len(intervals_s), np.int64)
        if len(intervals_s) and intervals_s.max() > _SLOW_BEYOND * period_s:
            unseen = np.diff(slots(trace.ordered_s * 1e9, period_s * 1e9)) - 1
            firsts, lasts = runs((intervals_s > _SLOW_BEYOND * period_s) & (lost == 0))
            steady = lasts - firsts + 1 >= _SLOW_FOR_SAMPLES
            for first, last in zip(firsts[steady], lasts[steady], strict=True):
                slow[first : last + 1], unseen[first : last + 1] = True, 0
            if not trace.spec.is_image:
                unseen[intervals_s < _HARMLESS_HOLE_S] = 0
        missing = np.column_stack([counted, unseen, np.ones_like(unseen)])
        trace.cache["pace"] = _Pace(period_s, missing, slow)
    pace: _Pace = trace.cache["pace"]
    return pace


def tally(trace: Trace, samples: int) -> NDArray[np.int64]:
    """The losses and samples of the take, up to and including the trace's first `samples`."""
    pace = _pace(trace)
    before = trace.earlier
    if before is None:  # of a gap that began before the take, only the part within it counts
        fits = max(0, int(trace.t_s[0] / pace.period_s))
        before = np.array([*trace.rows["lost"][0].astype(np.int64).clip(max=fits), 0, 1])
    total: NDArray[np.int64] = before + pace.missing[: samples - 1].sum(axis=0)
    return total


def monotonic(evidence: TakeSignals) -> RuleResults:
    for trace in evidence.traces.values():
        if not trace.has_real_times:
            yield Unknown("monotonic", (trace.name,), _SYNTHETIC)
        elif len(stuck := np.flatnonzero((steps_s := np.diff(trace.t_s)) <= 0)):
            back_ms = abs(steps_s.min()) * 1e3
            yield Finding(
                "monotonic", "time", "fail", (trace.name,),
                (trace.sent_s[stuck[0]], trace.sent_s[stuck[-1] + 1]), -back_ms, 0, "ms",
                f"went back {back_ms:.1f} ms in time" if back_ms else "repeated a timestamp",
                "stamp each sample once, from one clock that is never stepped",
            )  # fmt: skip


def dropped_frames(evidence: TakeSignals) -> RuleResults:
    for trace in evidence.paced:
        if not trace.has_real_times:
            yield Unknown("dropped_frames", (trace.name,), _SYNTHETIC)
        elif len(trace) or not trace.spec.optional:
            gap = _gap(trace, evidence)
            yield from [gap] if gap else _losses(trace, evidence)
            yield from _slowness(trace) if len(trace) > _SLOW_FOR_SAMPLES else ()


def _place(counted: NDArray[np.int64]) -> str:
    return Lost._fields[int(counted.argmax())] if counted.any() else "publisher"


def _gap(trace: Trace, evidence: TakeSignals) -> Finding | None:
    is_imu, profile = trace.spec.kind == "imu", evidence.profile
    # At 5 fps a single lost frame is already 400 ms.
    limit_ms = max(
        profile.imu_gap_ms if is_imu else profile.gap_ms, 2500 / (trace.spec.rate_hz or 1)
    )
    edges_s = np.concatenate([[evidence.from_s], trace.ordered_s, [evidence.to_s]])
    edges_s = edges_s.clip(evidence.from_s, evidence.to_s)
    gaps_s = np.diff(edges_s)
    if not evidence.episode and len(trace):  # its latest samples are still on their way
        gaps_s[-1] = evidence.to_s - trace.sent_s[-1]
    worst = int(gaps_s.argmax())
    if (gap_ms := gaps_s[worst] * 1e3) <= limit_ms:
        return None
    place = _place(trace.rows["lost"][worst] if worst < len(trace) else np.array(trace.lost_at_end))
    return Finding(
        "imu_gap" if is_imu else "dropped_frames", "gap", "fail", (trace.name,),
        (edges_s[worst], edges_s[worst + 1]), gap_ms, limit_ms, "ms",
        f"has a gap of {gap_ms:.0f} ms", _PLACES[place][1],
    )  # fmt: skip


def _losses(trace: Trace, evidence: TakeSignals) -> RuleResults:
    if not len(trace):
        return
    *counts, unseen, samples = tally(trace, len(trace))
    counted = np.add(counts, trace.lost_at_end)
    if not (lost := int(max(counted.sum(), unseen))):
        return
    percent, limit = 100 * lost / (lost + samples), evidence.profile.dropped_percent
    severity: Severity = "note"
    if percent > limit and lost > 1:
        # Steps can do without one sample of a fast stream, but not without their frame.
        severity = "fail" if trace.spec.is_image else "review"
    at = np.flatnonzero(_pace(trace).missing[:, :-1].any(axis=1))
    span_s = (trace.t_s[at[0]], trace.t_s[at[-1] + 1]) if len(at) else (0, trace.t_s[-1])
    place, noun = _place(counted), "frame" if trace.spec.is_image else "sample"
    where, remedy = _PLACES[place]
    yield Finding(
        "dropped_frames", f"lost_{place}", severity, (trace.name,), span_s, percent, limit, "%",
        f"lost {lost} {noun}{'s' * (lost > 1)} ({percent:.1f}%) {where}", remedy,
    )  # fmt: skip


def _slowness(trace: Trace) -> RuleResults:
    slow = _pace(trace).slow
    if trace.spec.is_image and slow.any():
        rate_hz, declared_hz = 1 / np.diff(trace.ordered_s)[slow].mean(), trace.spec.rate_hz or 0
        at = np.flatnonzero(slow)
        yield Finding(
            "dropped_frames", "slow", "review", (trace.name,),
            (trace.t_s[at[0]], trace.t_s[at[-1] + 1]), rate_hz, declared_hz, "Hz",
            f"is slow, at {rate_hz:.1f} of {declared_hz:g} frames a second",
            "add light or shorten its exposure, or declare its real rate_hz",
        )  # fmt: skip
