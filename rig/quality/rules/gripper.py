"""The `gripper` check: whether the opening follows its command. Larger values are more open."""

import numpy as np

from rig.quality.control_loop import ControlLoop
from rig.quality.findings import Fault, Finding, RuleResults
from rig.quality.rules import Scope, rule
from rig.quality.series import Floats, in_force, runs
from rig.quality.signals import TakeSignals

# In shares of the gripper's whole travel.
_APART, _MOVED = 0.15, 0.03
_REACTION_S = 0.15
_CLOSING_S = 1.0  # an operator may close on an object, wait, and then squeeze
_OPPOSED = -0.8  # a correlation
_USUAL_TRAVEL = {"m": 0.08, "mm": 80.0, "%": 100.0, "rad": 1.0, "deg": 60.0}

INVERTED = Fault(
    "gripper", "inverted", "review",
    "give the command in the state's terms, with larger values more open", "ms",
)  # fmt: skip
STUCK = Fault(
    "gripper", "stuck", "review",
    "check the gripper for a jam, an overheated servo or a loose cable", "ms",
)  # fmt: skip


@rule("gripper", Scope.RECENT)
def gripper(signals: TakeSignals) -> RuleResults:
    for loop in signals.loops:
        if loop.same_units and not loop.says_velocity:
            for column in np.flatnonzero(loop.state.is_gripper & loop.command.is_gripper).tolist():
                yield from _disagreement(loop, column, signals)


def _travel(loop: ControlLoop, column: int, signals: TakeSignals) -> float:
    """Returns the whole travel, negative for a gripper that says that it opens downward."""
    state = loop.state
    sign = -1 if state.spec.names[column] in state.info.get("opens_downward", ()) else 1
    low, high = signals.limits_of(state)[:, column]
    if np.isfinite(high - low):
        return sign * float(high - low)
    largest = max(np.abs(trace.values[:, column]).max() for trace in (loop.command, state))
    unstated = 1.0 if largest < 4 else 100.0 if largest < 110 else float(largest)
    return sign * _USUAL_TRAVEL.get(state.spec.units[column], unstated)


def _disagreement(loop: ControlLoop, column: int, signals: TakeSignals) -> RuleResults:
    travel, t_s = _travel(loop, column, signals), loop.state.ordered_s
    opening = loop.state.values[:, column] / travel
    asked = loop.command.ordered_s, loop.command.values[:, column] / travel
    too_wide = opening - in_force(asked, t_s)
    if not loop.command.spec.rate_hz:  # before its first command, it is where it should be
        too_wide[t_s < asked[0][0]] = 0
    if not (np.abs(too_wide) > _APART).any():
        return
    way = np.sign(too_wide)
    had_time = way * (opening - in_force(asked, t_s - _REACTION_S)) > _APART
    had_time &= t_s - max(t_s[0], asked[0][0]) >= _REACTION_S
    # At this pace the whole travel takes five seconds; anything faster is on its way.
    on_its_way = way * (np.interp(t_s - _REACTION_S, t_s, opening) - opening) > _MOVED
    stuck = (np.abs(too_wide) > _APART) & had_time & ~on_its_way
    limit_ms = signals.profile.gripper_ms
    for first, last in zip(*runs(stuck), strict=True):
        if (stuck_ms := (t_s[last] - t_s[first]) * 1e3) <= limit_ms:
            continue
        if way[first] > 0 and _is_grasp(t_s[: last + 1], opening, too_wide[:first], signals.from_s):
            continue
        verb = "close" if way[first] > 0 else "open"
        fault, what = STUCK, f"did not {verb} for {stuck_ms:.0f} ms when told to"
        if np.ptp(opening) > _APART and np.corrcoef(opening, opening - too_wide)[0, 1] < _OPPOSED:
            fault, what = INVERTED, "moves the opposite way to its command"
        yield Finding(
            fault=fault,
            streams=(loop.state.name,),
            what=what,
            value=stuck_ms,
            limit=limit_ms,
            span_s=(t_s[first], t_s[last]),
            against=(loop.command.name,),
        )
        return


def _is_grasp(t_s: Floats, opening: Floats, too_wide_before: Floats, from_s: float) -> bool:
    """Whether it closed some way and then stalled, or has held on for as long as we can see."""
    agreed = np.flatnonzero(too_wide_before < _MOVED)
    if not len(agreed) or (from_s and t_s[agreed[-1]] - _CLOSING_S < from_s):
        return True
    since = opening[np.searchsorted(t_s, t_s[agreed[-1]] - _CLOSING_S) : len(t_s)]
    return bool(since.max() - since[-1] > _MOVED)
