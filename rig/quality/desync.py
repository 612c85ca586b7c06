"""The `desync` rule: whether the streams agree about time."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rig.episode.layout import WILD_STAMP_NS
from rig.episode.steps import median, nearest
from rig.quality.evidence import TakeSignals, Trace
from rig.quality.findings import Finding, Measure, RuleResults, Unknown, longest_run
from rig.quality.lag import Floats
from rig.streams import device_of

LASTING_S = 0.5
_GRID_S = 0.025
_MEDIAN_OVER_S = 0.17


def certain_offset_ns(host: Mapping[str, Any]) -> int:
    """How far a host's clock is from ours at the least. Negative if the two may agree."""
    return int(abs(host["offset_ns"]) - host["uncertainty_ns"])


def delays_ms(trace: Trace) -> Floats:
    """From capture to the bus. The way on to the recorder says nothing about the stamps."""
    return (trace.sent_s - trace.t_s) * 1e3


def desync(evidence: TakeSignals) -> RuleResults:
    yield from _clock_errors(evidence)
    traces = []
    for trace in evidence.paced:
        if not trace.has_real_times:
            yield Unknown("desync", (trace.name,), "its timestamps were not measured")
        elif len(trace) and abs(delay_ms := median(delays_ms(trace))) * 1e6 >= WILD_STAMP_NS:
            yield Finding(
                "desync", "wild", "fail", (trace.name,), (evidence.from_s, evidence.to_s),
                abs(delay_ms), evidence.profile.desync_ms, "ms",
                f"is stamped {-delay_ms / 1e3:+.1f} s from the rig's clock",
                "stamp with time.time_ns(), or leave t_ns out",
            )  # fmt: skip
        elif len(trace) > 1:
            traces.append(trace)
            yield Measure("delay_ms", trace.name, delay_ms)
    if len(traces) > 1:
        yield from _moved_delays(traces, evidence)
        yield from _skews(traces, evidence)


def _clock_errors(evidence: TakeSignals) -> RuleResults:
    profile = evidence.profile
    for name, host in evidence.attrs.get("hosts", {}).items():
        if (error_ms := certain_offset_ns(host) / 1e6) > profile.clock_warning_ms:
            fails = error_ms > profile.desync_ms
            yield Finding(
                "desync", "clock", "fail" if fails else "review",
                tuple(it for it in evidence.traces if device_of(it) in host["devices"]),
                (evidence.from_s, evidence.to_s), error_ms,
                profile.desync_ms if fails else profile.clock_warning_ms, "ms",
                f"is on {name}, whose clock is {host['offset_ns'] / 1e6:+.0f} ms from the rig's",
                "check ptp4l and phc2sys on both PCs",
            )  # fmt: skip


def _running_delay_ms(trace: Trace, grid_s: Floats) -> Floats:
    """The median delay around each moment; NaN where the stream was silent."""
    rate_hz = trace.spec.rate_hz or 1
    stride = max(1, int(rate_hz * _GRID_S))
    sent_s, delay_ms = trace.sent_s[::stride], delays_ms(trace)[::stride]
    side = int(_MEDIAN_OVER_S * rate_hz / stride / 2)
    around = sliding_window_view(
        delay_ms.take(range(-side, len(sent_s) + side), mode="clip"), 2 * side + 1
    )
    last = np.searchsorted(sent_s, grid_s, side="right") - 1
    heard = (last >= 0) & (grid_s - sent_s[last] < 0.1 + 2 / rate_hz)
    return np.where(heard, np.sort(around, axis=1)[last, side], np.nan)


def _moved_delays(traces: list[Trace], evidence: TakeSignals) -> RuleResults:
    """Cameras are slower than joints by nature, so each is held against its own usual delay."""
    limit_ms, known_ms = evidence.profile.desync_ms, evidence.baselines.get("delay_ms", {})
    grid_s = np.arange(evidence.from_s, evidence.to_s, _GRID_S)
    moved_ms = np.empty((len(traces), len(grid_s)))
    for row, trace in zip(moved_ms, traces, strict=True):
        if (usual_ms := known_ms.get(trace.name)) is None:
            yield Unknown("desync", (trace.name,), "its usual delay is not known yet")
            # It can still be held against its own beginning, and no sample precedes its capture.
            usual_ms = max(0, median(delays_ms(trace)[trace.sent_s <= trace.sent_s[0] + LASTING_S]))
        row[:] = _running_delay_ms(trace, grid_s) - usual_ms
    if not (np.fmax.reduce(moved_ms) - np.fmin.reduce(moved_ms) > limit_ms).any():
        return
    for trace, own_ms in zip(traces, moved_ms, strict=True):
        found = []
        for other, other_ms in zip(traces, moved_ms, strict=True):
            run = longest_run(np.abs(own_ms - other_ms) > limit_ms, grid_s)
            if run and grid_s[run[1]] - grid_s[run[0]] + _GRID_S >= LASTING_S:
                own, theirs = (median(it[run[0] : run[1] + 1]) for it in (own_ms, other_ms))
                if abs(own) >= abs(theirs):  # the one that moved more is at fault
                    found.append((abs(theirs), own - theirs, other.name, grid_s[list(run)]))
        if found:
            _, apart_ms, steadiest, (first_s, last_s) = min(found)
            yield Finding(
                "desync", "delay", "fail", (trace.name,), (first_s, last_s), abs(apart_ms),
                limit_ms, "ms",
                f"is stamped {abs(apart_ms):.0f} ms {'early' if apart_ms > 0 else 'late'} "
                f"against {steadiest}, by its usual delay",
                "reconnect it and check its clock; if you changed the set-up, run `rig relearn`",
                against=(steadiest,),
            )  # fmt: skip


def _skews(traces: list[Trace], evidence: TakeSignals) -> RuleResults:
    limit_ms = evidence.profile.desync_ms
    lead = next((it for it in traces if it.name == evidence.attrs.get("reference")), traces[0])
    at_s = lead.ordered_s
    for trace in traces:
        # A slower stream is half its period away at best.
        allowed_s = max(0, 0.5 / (trace.spec.rate_hz or 1) - limit_ms / 2e3)
        apart_ms = (
            np.abs(trace.ordered_s[nearest(trace.ordered_s, at_s)] - at_s) - allowed_s
        ) * 1e3
        if not (over := apart_ms > limit_ms).any():
            continue
        counted = np.append(trace.rows["lost"].any(axis=1), any(trace.lost_at_end))
        run = longest_run(over & ~counted[np.searchsorted(trace.ordered_s, at_s)], at_s)
        if run and at_s[run[1]] - at_s[run[0]] >= LASTING_S:
            skew_ms = apart_ms[run[0] : run[1] + 1].max()
            yield Finding(
                "desync", "skew", "fail", (trace.name,), (at_s[run[0]], at_s[run[1]]), skew_ms,
                limit_ms, "ms", f"is up to {skew_ms:.0f} ms from the steps of {lead.name}",
                "check that it runs at its declared rate", against=(lead.name,),
            )  # fmt: skip
