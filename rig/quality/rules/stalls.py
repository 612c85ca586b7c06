"""Rules on joints that stand still: without power, with stale readings, or never moved.

An arm that presses on the table stands still too, but is asked to go only a little further,
in one direction, and then moves on smoothly.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rig.quality.control_loop import FOLLOWING, GRID_S, ControlLoop
from rig.quality.findings import Fault, Finding, RuleResults, listed
from rig.quality.rules import Scope, rule
from rig.quality.series import Mask, in_force, quantile, runs
from rig.quality.signals import TakeSignals

# In `noticeable` moves.
_NOISE, _IDLE, _BOTH_WAYS, _TOLD_TO_MOVE = 0.2, 0.3, 2, 2.5
_PRESSING, _PRESSING_TO_THE_END = 7, 5
_SERVO_DELAY_S, _SETTLING_S, _DEAD_AFTER_S, _IDLE_AFTER_S = 0.25, 1.0, 2.0, 1.0
_VISIBLE_MOTION, _ANSWER_POINTS = 0.01, 12

_ECHOES = {"stuck", "copy", "camera", "servo", "trail", "offset", "astray"}
DEAD = Fault(
    "frozen", "joints", "fail", "check the arm's power, torque and data cable", "ms",
    explains={*_ECHOES, "blocked", "scale", "idle", "joined"},
)  # fmt: skip
BLOCKED = Fault(
    "tracking", "blocked", "review", "check for an obstacle, a joint limit or a servo's overload",
    "ms", explains=_ECHOES,
)  # fmt: skip
IDLE = Fault("motion", "idle", "review", "discard it, or check how the joints are read", "ms")


class _Stall(NamedTuple):
    joint: int
    first: int
    last: int
    is_certain: bool


def _standing(loop: ControlLoop, points: int) -> Mask:
    """Returns for each point and joint whether it stays put for the next `points`."""
    later = [loop.done[ahead : len(loop.done) - points + ahead] for ahead in range(points + 1)]
    standing: Mask = np.maximum.reduce(later) - np.minimum.reduce(later) <= _NOISE
    return standing


def _stalls(loop: ControlLoop, points: int) -> list[_Stall]:
    """Returns where a joint stood still while its command went further than contact explains."""
    error, arm, stalls = loop.asked - loop.done, loop.state.of_the_arm, []
    suspects = np.flatnonzero((np.ptp(error, axis=0) > 2 * _BOTH_WAYS) & arm)
    if not len(suspects) or len(error) <= points:
        return []
    standing = _standing(loop, points)
    for joint in suspects.tolist():
        for first, last in zip(*runs(standing[:, joint]), strict=True):
            during = slice(first, last + points + 1)
            to_the_end = during.stop == len(error)
            # It may yet answer the latest commands.
            due = slice(first, max(first + 1, during.stop - to_the_end * _ANSWER_POINTS))
            apart, travel = error[due, joint], np.ptp(loop.asked[due, joint])
            if travel <= 2 * _BOTH_WAYS or np.ptp(loop.done[during, joint]) > 0.1 * travel:
                continue
            both_ways = min(apart.max(), -apart.min()) > _BOTH_WAYS
            gave_up = to_the_end and standing[last, arm].all() and travel > _PRESSING_TO_THE_END
            if both_ways or gave_up or travel > _PRESSING:
                stalls.append(_Stall(joint, first, during.stop - 1, bool(both_ways or gave_up)))
    return stalls


def _never_followed(loop: ControlLoop) -> list[_Stall]:
    """Returns the joints that were told to move and, once the take had begun, never did."""
    first = round(min(_SETTLING_S / GRID_S, 0.15 * len(loop.t_s)))
    still = np.ptp(loop.done[first:], axis=0) <= 2 * _NOISE
    if len(loop.t_s) * GRID_S < _DEAD_AFTER_S or not still.any():
        return []
    is_dead = still[loop.state.of_the_arm].all()
    asked = loop.asked[first:]
    fit = loop.velocity if loop.is_velocity else loop.position
    if len(gains := fit.gain[(fit.correlation > FOLLOWING) & ~still]):
        asked = asked / quantile(gains, 0.5)  # as the other joints take their commands
    if loop.is_velocity:
        asked = asked.cumsum(axis=0) * GRID_S
    elif not is_dead:  # while the whole arm is held up, any joint may be pressed
        asked = asked[np.abs(np.gradient(loop.done[first:], axis=0)).max(axis=1) > _NOISE / 4]
    if not len(asked) or not (loop.is_position or loop.is_declared or is_dead):
        return []
    dead = still & (np.ptp(asked, axis=0) > _TOLD_TO_MOVE) & ~loop.state.is_gripper
    return [_Stall(joint, 0, len(loop.t_s) - 1, True) for joint in np.flatnonzero(dead).tolist()]


@rule("frozen", Scope.HISTORY)
def joints_that_do_not_follow(signals: TakeSignals) -> RuleResults:
    limit_ms = signals.profile.frozen_ms
    for loop in signals.arm_loops:
        stalls = _never_followed(loop)
        if loop.is_position and loop.same_units:
            stalls += _stalls(loop, max(1, round(limit_ms / 1e3 / GRID_S)))
        if not (stalls := [stall for stall in stalls if stall.is_certain] or stalls):
            continue
        _, first, last, is_certain = max(stalls, key=lambda stall: stall.last - stall.first)
        joints = sorted({stall.joint for stall in stalls})
        which = listed([loop.state.spec.names[joint] for joint in joints])
        if (np.ptp(loop.done[(first + last) // 2 : last + 1], axis=0) <= 2 * _NOISE).all():
            which = "any joint"
        stalled_ms = (last - first) * GRID_S * 1e3
        yield Finding(
            fault=DEAD if is_certain else BLOCKED,
            streams=(loop.state.name,),
            what=f"did not move {which} for {stalled_ms:.0f} ms while commands moved",
            value=stalled_ms,
            limit=limit_ms,
            span_s=(loop.t_s[first], loop.t_s[last]),
            against=(loop.command.name,),
        )


@rule("frozen", Scope.RECENT)
def readings_that_froze(signals: TakeSignals) -> RuleResults:
    """The arm went on unseen, so its readings catch up in one jump."""
    limit_ms = signals.profile.frozen_ms
    for loop in signals.loops:
        state, command = loop.state, loop.command
        if state.spec.kind != "joints":
            continue
        firsts, lasts = runs((state.values[1:] == state.values[:-1]).all(axis=1))
        frozen_ms = (state.t_s[lasts + 1] - state.t_s[firsts]) * 1e3
        for run in np.flatnonzero((frozen_ms >= limit_ms) & (lasts + 3 < len(state))).tolist():
            span_s = state.t_s[firsts[run]], state.t_s[lasts[run] + 1]
            after = np.diff(state.values[lasts[run] + 1 : lasts[run] + 5], axis=0)
            jump, *later = (np.abs(after) / state.noticeable * state.of_the_arm).max(axis=1)
            asked = in_force(command.series, np.linspace(span_s[0], span_s[1] - _SERVO_DELAY_S))
            if jump > max(1, 3 * max(later)) and np.ptp(asked, axis=0).any():
                yield Finding(
                    fault=DEAD,
                    streams=(state.name,),
                    what=f"showed no change for {frozen_ms[run]:.0f} ms while commands moved",
                    value=frozen_ms[run],
                    limit=limit_ms,
                    span_s=span_s,
                    against=(command.name,),
                )


@rule("motion", Scope.TAKE)
def arm_that_never_moved(signals: TakeSignals) -> RuleResults:
    states = signals.joint_states
    if not states or signals.to_s < _IDLE_AFTER_S:
        return
    ranges = [
        np.ptp(quantile(state.values, [0.01, 0.99]), axis=0) / state.noticeable for state in states
    ]
    if not (widest := np.concatenate(ranges).max()) < _IDLE:
        return
    streams = tuple(state.name for state in states)
    finding = Finding(fault=IDLE, streams=streams, what="never moved", value=signals.to_s * 1e3)
    if not widest and signals.is_second_hand:  # some converters write one constant row
        motions = [camera.rows["motion"] for camera in signals.of_kind("color")]
        seen_moving = any((motion > _VISIBLE_MOTION).mean() > 0.1 for motion in motions)
        fault = replace(DEAD, remedy="check how the joints were read or converted")
        what = "never changed" + (", though the pictures did" if seen_moving else "")
        finding = replace(finding, fault=fault, what=what).but("fail" if seen_moving else "review")
    yield finding
