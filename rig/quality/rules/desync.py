"""The `desync` check: whether the streams agree about time."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rig.episode.layout import WILD_STAMP_NS
from rig.episode.qa import Unknown
from rig.episode.steps import median, nearest
from rig.quality.findings import Fault, Finding, Measure, RuleResults
from rig.quality.rules import Scope, rule
from rig.quality.series import Floats, longest_run, quantile
from rig.quality.signals import TakeSignals
from rig.quality.trace import Trace
from rig.streams import device_of

_LASTING_S = 0.5
_GRID_S = 0.025
_ON_TIME_MS = 15
_MEDIAN_OVER_S = 0.17

CLOCK = Fault(
    "desync", "clock", "review", "check ptp4l and phc2sys on both PCs", "ms",
    explains={"camera", "servo"},
)  # fmt: skip
WILD = Fault(
    "desync", "wild", "fail", "take t_ns from time.time_ns(), or leave it out", "ms",
    explains={"gap", "skew", "time", "stopped", "astray", "offset", "stuck", "joints", "trail"},
)  # fmt: skip
DELAY = Fault(
    "desync", "delay", "fail",
    "reconnect it and check its clock; if you changed the set-up, run `rig relearn`", "ms",
    explains={"lost_publisher", "skew", "camera", "servo"},
)  # fmt: skip
SKEW = Fault("desync", "skew", "fail", "check that it runs at its declared rate", "ms")


def _delays_ms(trace: Trace) -> Floats:
    """Returns the time from capture to the bus. The way on says nothing about the timestamps."""
    return (trace.sent_s - trace.t_s) * 1e3


def _is_wild(delay_ms: float) -> bool:
    return abs(delay_ms) * 1e6 >= WILD_STAMP_NS


def _timed(signals: TakeSignals) -> list[Trace]:
    """Returns the streams whose timestamps can be held against each other."""
    measured = (trace for trace in signals.paced if trace.has_real_times and len(trace) > 1)
    return [trace for trace in measured if not _is_wild(median(_delays_ms(trace)))]


@rule("desync", Scope.RECENT)
def clocks_of_other_hosts(signals: TakeSignals) -> RuleResults:
    profile = signals.profile
    for name, host in signals.metadata.hosts.items():
        if (error_ms := host.certain_offset_ns / 1e6) > profile.clock_warning_ms:
            fails = error_ms > profile.desync_ms
            yield Finding(
                fault=CLOCK,
                streams=tuple(own for own in signals.traces if device_of(own) in host.devices),
                what=f"is on {name}, whose clock is {host.offset_ns / 1e6:+.0f} ms from the rig's",
                value=error_ms,
                limit=profile.desync_ms if fails else profile.clock_warning_ms,
            ).but("fail" if fails else "review")


@rule("desync", Scope.RECENT)
def timestamps_of_another_clock(signals: TakeSignals) -> RuleResults:
    for trace in signals.traces.values():
        if not trace.has_real_times:
            if trace.spec.rate_hz:
                yield Unknown("desync", (trace.name,), "its timestamps were not measured")
        elif len(trace) and (trace.spec.rate_hz or trace.spec.role == "command"):
            delays_ms = _delays_ms(trace)
            # No gap shows a single command that is lost to another century.
            delay_ms = median(delays_ms) if trace.spec.rate_hz else max(delays_ms, key=abs)
            if _is_wild(delay_ms):
                yield Finding(
                    fault=WILD,
                    streams=(trace.name,),
                    what=f"is stamped {-delay_ms / 1e3:+.1f} s from the rig's clock",
                    value=abs(delay_ms),
                    limit=signals.profile.desync_ms,
                )
            elif trace.spec.rate_hz and len(trace) > 1:
                yield Measure("delay_ms", trace.name, delay_ms)


def _running_delay_ms(trace: Trace, grid_s: Floats) -> Floats:
    """Returns the median delay around each moment; NaN where the stream was silent."""
    rate_hz = trace.spec.rate_hz or 1
    stride = max(1, int(rate_hz * _GRID_S))
    sent_s, delay_ms = trace.sent_s[::stride], _delays_ms(trace)[::stride]
    side = int(_MEDIAN_OVER_S * rate_hz / stride / 2)
    around = sliding_window_view(
        delay_ms.take(range(-side, len(sent_s) + side), mode="clip"), 2 * side + 1
    )
    last = np.searchsorted(sent_s, grid_s, side="right") - 1
    heard = (last >= 0) & (grid_s - sent_s[last] < 0.1 + 2 / rate_hz)
    return np.where(heard, np.sort(around, axis=1)[last, side], np.nan)


def _was_only_delivered_late(trace: Trace, span_s: Floats, usual_ms: float) -> bool:
    """A driver that is starved of CPU sends late, but its timestamps keep their beat.

    Timestamps that go wrong leave their beat where the delay changes, and then stay as wrong.
    """
    late_ms = _delays_ms(trace) - usual_ms
    first, last = np.searchsorted(trace.sent_s, span_s).clip(max=len(trace) - 1).tolist()
    if median(late_ms[first : last + 1]) + usual_ms < 0:  # nothing is sent before its capture
        return False
    # The delay falls instead if it was starved while its baseline was taken.
    sign = -1 if median(late_ms[first : last + 1]) < 0 else 1
    late_ms *= sign
    typical_ms = median(late_ms[first : last + 1])
    counted = (1 + trace.rows["lost"].sum(axis=1)).cumsum()
    on_time = np.flatnonzero(late_ms < min(typical_ms / 4, _ON_TIME_MS))
    # The beat of the whole take may be that of a clock which drifts through most of it.
    periods_s = (np.diff(trace.t_s) / np.diff(counted))[on_time[:-1][np.diff(on_time) == 1]]
    period_s = median(periods_s) if len(periods_s) > 4 else trace.pace.period_s
    off_beat_ms = sign * (trace.t_s - counted * period_s) * 1e3
    kept_beat = []
    # Not within the span, where a sample is on time only by two errors that cancel.
    for edge, way in ((on_time[on_time <= first][-1:], 1), (on_time[on_time >= last][:1], -1)):
        for usual in edge.tolist():
            late = usual + way * int((late_ms[usual::way] >= 0.75 * typical_ms).argmax())
            sudden = abs(trace.t_s[late] - trace.t_s[usual]) <= 1 + typical_ms / 1e3
            # And a little further in, since one slow delivery may come just as a clock goes wrong.
            further = int(np.clip(late + way * round(_LASTING_S / period_s), first, last))
            for at in (late, further) if late_ms[further] >= 2 * _ON_TIME_MS else (late,):
                slip_ms = off_beat_ms[usual] - off_beat_ms[at]
                kept_beat.append(sudden and slip_ms < 0.5 * (late_ms[at] - late_ms[usual]))
    if kept_beat:
        return all(kept_beat)
    ragged_ms = quantile(np.abs(np.diff(late_ms[first : last + 2], prepend=late_ms[first])), 0.9)
    return bool(sign > 0 and ragged_ms > max(25, typical_ms / 2))


@rule("desync", Scope.RECENT)
def delays_that_moved(signals: TakeSignals) -> RuleResults:
    """Cameras are slower than joints by nature, so each is held against its own baseline."""
    if len(traces := _timed(signals)) < 2:
        return
    limit_ms, usual_ms = signals.profile.desync_ms, dict(signals.baselines.delay_ms)
    grid_s = np.arange(signals.from_s, signals.to_s, _GRID_S)
    moved_ms = np.empty((len(traces), len(grid_s)))
    for row, trace in zip(moved_ms, traces, strict=True):
        if trace.name not in usual_ms:
            yield Unknown("desync", (trace.name,), "its usual delay is not known yet")
            # It can still be held against its own beginning, and no sample precedes its capture.
            beginning = trace.sent_s <= trace.sent_s[0] + _LASTING_S
            usual_ms[trace.name] = max(0, median(_delays_ms(trace)[beginning]))
        row[:] = _running_delay_ms(trace, grid_s) - usual_ms[trace.name]
    if not (np.fmax.reduce(moved_ms) - np.fmin.reduce(moved_ms) > limit_ms).any():
        return
    for trace, own_ms in zip(traces, moved_ms, strict=True):
        found = []
        for other, other_ms in zip(traces, moved_ms, strict=True):
            run = longest_run(np.abs(own_ms - other_ms) > limit_ms, grid_s)
            if run and grid_s[run[1]] - grid_s[run[0]] + _GRID_S >= _LASTING_S:
                own, theirs = (median(row[run[0] : run[1] + 1]) for row in (own_ms, other_ms))
                if abs(own) >= abs(theirs):  # the one that moved more is at fault
                    found.append((abs(theirs), own - theirs, other.name, grid_s[list(run)]))
        if not found:
            continue
        _, apart_ms, steadiest, span_s = min(found)
        if not _was_only_delivered_late(trace, span_s, usual_ms[trace.name]):
            way = "early" if apart_ms > 0 else "late"
            yield Finding(
                fault=DELAY,
                streams=(trace.name,),
                what=f"is stamped {abs(apart_ms):.0f} ms {way} against {steadiest}, "
                "by its usual delay",
                value=abs(apart_ms),
                limit=limit_ms,
                span_s=tuple(span_s),
                against=(steadiest,),
            )


@rule("desync", Scope.RECENT)
def skew_from_the_steps(signals: TakeSignals) -> RuleResults:
    if len(traces := _timed(signals)) < 2:
        return
    limit_ms = signals.profile.desync_ms
    lead = next((trace for trace in traces if trace.name == signals.metadata.reference), traces[0])
    at_s = lead.ordered_s
    for trace in traces:
        # A slower stream is half its period away at best.
        allowed_s = max(0, 0.5 / (trace.spec.rate_hz or 1) - limit_ms / 2e3)
        nearest_s = trace.ordered_s[nearest(trace.ordered_s, at_s)]
        apart_ms = (np.abs(nearest_s - at_s) - allowed_s) * 1e3
        if not signals.episode:  # its latest samples may still be on their way
            apart_ms[at_s > trace.ordered_s[-1]] = 0
        if not (over := apart_ms > limit_ms).any():
            continue
        counted = np.append(trace.rows["lost"].any(axis=1), any(trace.lost_at_end))
        run = longest_run(over & ~counted[np.searchsorted(trace.ordered_s, at_s)], at_s)
        if run and at_s[run[1]] - at_s[run[0]] >= _LASTING_S:
            skew_ms = apart_ms[run[0] : run[1] + 1].max()
            yield Finding(
                fault=SKEW,
                streams=(trace.name,),
                what=f"is up to {skew_ms:.0f} ms from the steps of {lead.name}",
                value=skew_ms,
                limit=limit_ms,
                span_s=(at_s[run[0]], at_s[run[1]]),
                against=(lead.name,),
            )
