"""Rules on whether a stream is whole: `monotonic`, `dropped_frames` and `imu_gap`."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rig.episode.layout import Lost
from rig.episode.qa import Unknown
from rig.quality.findings import Fault, Finding, RuleResults
from rig.quality.rules import Scope, rule
from rig.quality.signals import TakeSignals
from rig.quality.trace import SLOW_BEYOND, SLOW_FOR_SAMPLES, Trace

_PLACES = {
    "device": ("in the device or on USB", "check its cable, and give it a USB bus of its own"),
    "bus": ("on the way to the recorder", "close other programs, and check any network link"),
    "rejected": ("that did not fit the config", "check its cable, its format and its size"),
    "recorder": ("in the recorder", "close other programs, or use a faster disk"),
    "bridge": (
        "before or in the ROS bridge",
        "raise the bridge's max_qos_depth and message_backlog_size, and close other programs",
    ),
    "publisher": ("before publishing", "check its cable, and that its program keeps up"),
}
_SYNTHETIC = "its timestamps were not measured"
# A step takes a sample within three quarters of a period, or 25 ms, on either side.
_REACH_PERIODS, _REACH_S = 1.5, 0.05

BACKWARDS = Fault(
    "monotonic", "time", "fail",
    "give each sample one timestamp, from one clock that is never stepped", "ms",
    explains={"lost_publisher"},
)  # fmt: skip
GAP = Fault(
    "dropped_frames", "gap", "fail", "", "ms",
    explains={"skew", "camera", "servo", "stuck", "stopped", "joints", "blocked", "astray", "zero"},
)  # fmt: skip
SLOW = Fault(
    "dropped_frames", "slow", "review",
    "add light or shorten its exposure, or declare its real rate_hz", "Hz", explains={"skew"},
)  # fmt: skip


@rule("monotonic", Scope.RECENT)
def monotonic(signals: TakeSignals) -> RuleResults:
    for trace in signals.traces.values():
        if not trace.has_real_times:
            yield Unknown("monotonic", (trace.name,), _SYNTHETIC)
        elif len(stuck := np.flatnonzero((steps_s := np.diff(trace.t_s)) <= 0)):
            back_ms = abs(steps_s.min()) * 1e3
            yield Finding(
                fault=BACKWARDS,
                streams=(trace.name,),
                what=f"went back {back_ms:.1f} ms in time" if back_ms else "repeated a timestamp",
                value=-back_ms,
                span_s=(trace.sent_s[stuck[0]], trace.sent_s[stuck[-1] + 1]),
            )


@rule("dropped_frames", Scope.RECENT)
def lost_samples(signals: TakeSignals) -> RuleResults:
    for trace in signals.paced:
        if not trace.has_real_times:
            yield Unknown("dropped_frames", (trace.name,), _SYNTHETIC)
        elif len(trace) or not trace.spec.optional:
            yield from filter(None, [_gap(trace, signals) or _losses(trace, signals)])


def _place(trace: Trace, counted: NDArray[np.int64]) -> str:
    place = Lost._fields[int(counted.argmax())] if counted.any() else "publisher"
    return "bridge" if place == "device" and "topic" in trace.info else place


def _gap(trace: Trace, signals: TakeSignals) -> Finding | None:
    is_imu, profile = trace.spec.kind == "imu", signals.profile
    # At 5 fps a single lost frame is already 400 ms.
    limit_ms = max(
        profile.imu_gap_ms if is_imu else profile.gap_ms, 2500 / (trace.spec.rate_hz or 1)
    )
    edges_s = np.concatenate([[signals.from_s], trace.ordered_s, [signals.to_s]])
    edges_s = edges_s.clip(signals.from_s, signals.to_s)
    gaps_s = np.diff(edges_s)
    if not signals.episode and len(trace):  # its latest samples are still on their way
        gaps_s[-1] = signals.to_s - trace.sent_s[-1]
    worst = int(gaps_s.argmax())
    if (gap_ms := gaps_s[worst] * 1e3) <= limit_ms:
        return None
    counted = trace.rows["lost"][worst] if worst < len(trace) else np.array(trace.lost_at_end)
    _, remedy = _PLACES[_place(trace, counted)]
    return Finding(
        fault=replace(GAP, check="imu_gap" if is_imu else GAP.check, remedy=remedy),
        streams=(trace.name,),
        what=f"has a gap of {gap_ms:.0f} ms",
        value=gap_ms,
        limit=limit_ms,
        span_s=(edges_s[worst], edges_s[worst + 1]),
    )


def _losses(trace: Trace, signals: TakeSignals) -> Finding | None:
    if not len(trace):
        return None
    *counts, unseen, samples = trace.tally(len(trace))
    counted = np.add(counts, trace.lost_at_end)
    if not (lost := int(max(counted.sum(), unseen))):
        return None
    percent, limit = 100 * lost / (lost + samples), signals.profile.dropped_percent
    at = np.flatnonzero(trace.pace.missing[:, :-1].any(axis=1))
    place, noun = _place(trace, counted), "frame" if trace.spec.is_image else "sample"
    where, remedy = _PLACES[place]
    finding = Finding(
        fault=Fault("dropped_frames", f"lost_{place}", "note", remedy, "%"),
        streams=(trace.name,),
        what=f"lost {lost} {noun}{'s' * (lost > 1)} ({percent:.1f}%) {where}",
        value=percent,
        limit=limit,
        span_s=(trace.t_s[at[0]], trace.t_s[at[-1] + 1]) if len(at) else (0, trace.t_s[-1]),
    )
    if percent <= limit or lost == 1:
        return finding
    # Steps can do without one sample of a fast stream, but not without their frame.
    return finding.but("fail" if trace.spec.is_image else "review")


@rule("dropped_frames", Scope.RECENT)
def slow_streams(signals: TakeSignals) -> RuleResults:
    for trace in signals.paced:
        if len(trace) <= SLOW_FOR_SAMPLES or not trace.has_real_times or not trace.pace.slow.any():
            continue
        slow, declared_hz = trace.pace.slow, trace.spec.rate_hz or 1
        fault, noun = SLOW, "frames"
        if not trace.spec.is_image:  # harmless while every step still finds a sample
            fault = replace(SLOW, remedy="publish at its rate_hz, or declare its real one")
            noun, reach_s = "samples", max(_REACH_PERIODS / declared_hz, _REACH_S)
            slow = slow & (np.diff(trace.ordered_s) > reach_s)
            if slow.sum() < max(SLOW_FOR_SAMPLES, trace.pace.slow.sum() / 2):
                continue
        rate_hz, at = 1 / np.diff(trace.ordered_s)[slow].mean(), np.flatnonzero(slow)
        if rate_hz * SLOW_BEYOND > declared_hz:  # uneven, but not slow
            continue
        yield Finding(
            fault=fault,
            streams=(trace.name,),
            what=f"is slow, at {rate_hz:.1f} of {declared_hz:g} {noun} a second",
            value=rate_hz,
            limit=declared_hz,
            span_s=(trace.t_s[at[0]], trace.t_s[at[-1] + 1]),
        )
