"""The `joint_limits` check: values that no joint has, and joints past their limits."""

import math
import re
from dataclasses import replace

import numpy as np

from rig.episode.qa import Unknown
from rig.quality.findings import Fault, Finding, RuleResults, listed
from rig.quality.rules import Scope, rule
from rig.quality.signals import TakeSignals
from rig.quality.trace import MOST_RADIANS, NOTICEABLE_RAD, Trace
from rig.streams import PER_RADIAN

_FASTEST_RAD_S = 20
_LEAST_JOINTS, _LEAST_RANGE_RAD = 4, 0.3
_TURNS = np.array([math.tau, 360, 4096])  # in radians, degrees and the ticks of common servos
_SELDOM_MEASURED = re.compile("effort|velocit")  # ROS drivers fill these with NaN

_MISREAD = {"range", "unit", "scale", "offset", "sign", "astray", "joints", "blocked", "joined"}
NOT_A_NUMBER = Fault(
    "joint_limits", "not_a_number", "fail", "check the program that reads it", "values",
    explains={"degrees", "range"},
)  # fmt: skip
DEGREES = Fault(
    "joint_limits", "degrees", "fail",
    'convert the values, or declare unit = "deg"; a joint that turns on needs its limits', "rad",
    explains={*_MISREAD, "wrap", "stuck"},
)  # fmt: skip
RADIANS = Fault(
    "joint_limits", "radians", "fail", 'convert the values, or declare unit = "rad"', "deg",
    explains={*_MISREAD, "idle", "stuck"},
)  # fmt: skip
WRAP = Fault(
    "joint_limits", "wrap", "review",
    "calibrate the arm, so that the encoder's zero lies outside the joint's range", "deg",
    explains={*_MISREAD, "stopped"}, at_any_time=True,
)  # fmt: skip
RANGE = Fault(
    "joint_limits", "range", "review",
    "keep within the arm's range; if that is wider than the URDF says, set its limits",
)  # fmt: skip


def _joints(signals: TakeSignals) -> list[Trace]:
    """A leader may ask for what the follower must not do."""
    return [trace for trace in signals.of_kind("joints") if trace.spec.role != "requested"]


@rule("joint_limits", Scope.RECENT)
def not_a_number(signals: TakeSignals) -> RuleResults:
    for trace in signals.traces.values():
        if trace.is_finite or trace.spec.role == "requested":
            continue
        broken = ~np.isfinite(trace.values)
        at_s = trace.t_s[broken.any(axis=1)]
        names = listed(np.array(trace.spec.names)[broken.any(axis=0)].tolist())
        finding = Finding(
            fault=NOT_A_NUMBER,
            streams=(trace.name,),
            what=f"has values that are not numbers (NaN) in {names}",
            value=int(broken.sum()),
            span_s=(at_s[0], at_s[-1]),
        )
        is_spare = trace.spec.role == "state" and _SELDOM_MEASURED.search(trace.name)
        yield finding.but("note") if is_spare else finding


@rule("joint_limits", Scope.RECENT)
def degrees_given_as_radians(signals: TakeSignals) -> RuleResults:
    for trace in _joints(signals):
        peaks = np.abs(trace.values).max(axis=0) * [unit == "rad" for unit in trace.spec.units]
        if not peaks.max() > MOST_RADIANS:
            continue
        reach = np.abs(signals.limits_of(trace)).max(axis=0)
        beyond = (peaks > MOST_RADIANS) & ~(np.isfinite(reach) & (peaks < 2 * reach))
        if not beyond.any():
            continue
        joint = int((peaks * beyond).argmax())
        finding = Finding(
            fault=DEGREES,
            streams=(trace.name,),
            what=f"reaches {peaks[joint]:.0f} in {trace.spec.names[joint]}, which looks like "
            "degrees given as radians",
            value=peaks[joint],
            limit=MOST_RADIANS,
        )
        # One slow joint without limits may really have turned that far.
        travel = np.abs(np.diff(trace.values[::5, joint])).sum()
        too_fast = travel > _FASTEST_RAD_S / 2 * np.ptp(trace.t_s)
        is_certain = beyond.sum() > 1 or np.isfinite(reach[joint]) or too_fast
        yield finding if is_certain else finding.but("review")


@rule("joint_limits", Scope.HISTORY)
def radians_given_as_degrees(signals: TakeSignals) -> RuleResults:
    """No arm works with all its joints within a few degrees of zero."""
    for trace in _joints(signals):
        angles = trace.values[:, trace.of_the_arm & [unit == "deg" for unit in trace.spec.units]]
        if angles.shape[1] < _LEAST_JOINTS or not (peak := np.abs(angles).max()) <= math.tau:
            continue
        if (np.ptp(angles, axis=0) > _LEAST_RANGE_RAD).any() and not _is_coarse(angles):
            what = f"stays within {peak:.1f} deg of zero, which looks like radians given as degrees"
            yield Finding(
                fault=RADIANS, streams=(trace.name,), what=what, value=peak, limit=math.tau
            )


def _is_coarse(angles: np.ndarray) -> bool:
    """Whether they move in the steps of an encoder, as those of an arm that rests at zero do."""
    steps = np.abs(np.diff(angles, axis=0))
    return bool(steps[steps > 0].min() > 0.04)


@rule("joint_limits", Scope.RECENT)
def encoder_wraps(signals: TakeSignals) -> RuleResults:
    for trace in _joints(signals):
        if not trace.spec.rate_hz or len(trace) < 2:
            continue
        jumps = np.abs(np.diff(trace.values, axis=0))
        for joint in np.flatnonzero(jumps.max(axis=0) > 0.75 * math.tau).tolist():
            at = int(jumps[:, joint].argmax())
            if turns := _turns(trace, joint, jumps[at, joint]):
                yield Finding(
                    fault=WRAP,
                    streams=(trace.name,),
                    what=f"jumped a whole turn in {trace.spec.names[joint]} (encoder wrap)",
                    value=360 * turns,
                    limit=270,
                    span_s=(trace.t_s[at], signals.to_s),
                )
                break


def _turns(trace: Trace, joint: int, jump: float) -> float:
    """Returns the size of a jump in turns, or 0 if it is no wrap."""
    if per_radian := PER_RADIAN.get(trace.spec.units[joint]):
        turns = jump / math.tau / per_radian
        return turns if turns > 0.75 else 0
    # Without a unit it must be close to a whole turn, in a unit that the values' size allows.
    turns = jump / _TURNS[np.abs(np.log(jump / _TURNS)).argmin()]
    fits = jump > 100 * trace.noticeable[joint] and not trace.is_gripper[joint]
    return turns if fits and abs(turns - 1) < 0.1 else 0


@rule("joint_limits", Scope.RECENT)
def joints_past_their_limits(signals: TakeSignals) -> RuleResults:
    for trace in _joints(signals):
        low, high = signals.limits_of(trace)
        if np.isinf(low).all():
            if not trace.spec.drives:  # its state speaks for it
                reason = "no limits are known; give urdf or limits"
                yield Unknown("joint_limits", (trace.name,), reason)
            continue
        margin = trace.noticeable * math.radians(signals.profile.joint_margin_deg) / NOTICEABLE_RAD
        excess = np.maximum(low - trace.values, trace.values - high) / margin
        if excess.max() > 1:
            at, joint = divmod(int(excess.argmax()), len(low))
            value, name = trace.values[at, joint], trace.spec.names[joint]
            limit, unit = value.clip(low[joint], high[joint]), trace.spec.units[joint]
            outside_s = trace.t_s[excess[:, joint] > 1]
            yield Finding(
                fault=replace(RANGE, unit=unit),
                streams=(trace.name,),
                what=f"took {name} to {value:.3g} {unit}, past its limit of {limit:.3g}",
                value=value,
                limit=limit,
                span_s=(outside_s[0], outside_s[-1]),
            )
