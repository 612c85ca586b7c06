"""The `gripper` rule: whether the opening follows its command. Larger values are more open."""

import numpy as np

from rig.quality.evidence import TakeSignals, Trace
from rig.quality.findings import Finding, RuleResults, runs
from rig.quality.joints import is_gripper, limits_of
from rig.quality.lag import Floats

# In shares of the gripper's whole travel.
_APART, _MOVED = 0.15, 0.03
_REACTION_S = 0.15
_OPPOSED = -0.8  # a correlation
_USUAL_TRAVEL = {"m": 0.08, "mm": 80.0, "%": 100.0, "rad": 1.0, "deg": 60.0}


def gripper(evidence: TakeSignals) -> RuleResults:
    for command, state in evidence.loops:
        for column in np.flatnonzero(is_gripper(state)).tolist():
            yield from _disagreement(command, state, column, evidence)


def _travel(command: Trace, state: Trace, column: int, evidence: TakeSignals) -> float:
    low, high = limits_of(state, evidence)[:, column]
    if np.isfinite(high - low):
        return float(high - low)
    largest = max(np.abs(trace.values[:, column]).max() for trace in (command, state))
    unstated = 1.0 if largest < 4 else 100.0 if largest < 110 else float(largest)
    return _USUAL_TRAVEL.get(state.spec.units[column], unstated)


def _disagreement(command: Trace, state: Trace, column: int, evidence: TakeSignals) -> RuleResults:
    travel, t_s = _travel(command, state, column, evidence), state.ordered_s
    opening = state.values[:, column] / travel

    def asked_at(at_s: Floats) -> Floats:
        in_force = np.searchsorted(command.ordered_s, at_s, side="right") - 1
        asked: Floats = command.values[in_force.clip(min=0), column] / travel
        return asked

    too_wide = opening - asked_at(t_s)
    if not (np.abs(too_wide) > _APART).any():
        return
    way = np.sign(too_wide)
    had_time = way * (opening - asked_at(t_s - _REACTION_S)) > _APART
    # At this pace the whole travel takes five seconds; anything faster is on its way.
    on_its_way = way * (np.interp(t_s - _REACTION_S, t_s, opening) - opening) > _MOVED
    stuck = (np.abs(too_wide) > _APART) & had_time & ~on_its_way & (t_s - t_s[0] >= _REACTION_S)
    limit_ms = evidence.profile.gripper_ms
    for first, last in zip(*runs(stuck), strict=True):
        if (stuck_ms := (t_s[last] - t_s[first]) * 1e3) <= limit_ms:
            continue
        if way[first] > 0 and _is_grasp(t_s[: last + 1], opening, too_wide[:first]):
            continue
        if np.ptp(opening) > _APART and np.corrcoef(opening, opening - too_wide)[0, 1] < _OPPOSED:
            cause, what = "inverted", "moves the opposite way to its command"
            remedy = "give the command in the state's terms, with larger values more open"
        else:
            cause, verb = "stuck", "close" if way[first] > 0 else "open"
            what = f"did not {verb} for {stuck_ms:.0f} ms when told to"
            remedy = "check the gripper for a jam, an overheated servo or a loose cable"
        yield Finding(
            "gripper", cause, "review", (state.name,), (t_s[first], t_s[last]), stuck_ms,
            limit_ms, "ms", what, remedy, against=(command.name,),
        )  # fmt: skip
        return


def _is_grasp(t_s: Floats, opening: Floats, too_wide_before: Floats) -> bool:
    """It closed some way and then stalled; or it has held something for as long as we can see."""
    agreed = np.flatnonzero(too_wide_before < _MOVED)
    if not len(agreed):
        return True
    since = opening[np.searchsorted(t_s, t_s[agreed[-1]] - 2 * _REACTION_S) : len(t_s)]
    return bool(since.max() - since[-1] > _MOVED)
