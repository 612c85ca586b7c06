"""Rules on the arm: frozen joints, `joint_limits` and `action`."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from rig.episode.steps import nearest
from rig.quality.evidence import TakeSignals, Trace
from rig.quality.findings import Finding, RuleResults, Unknown, runs
from rig.quality.lag import Floats
from rig.streams import PER_RADIAN, device_of

_SERVO_DELAY_S = 0.25
_DEAD_JOINT_AFTER_S = 2.0
_MOST_RADIANS = 4 * math.pi
_COPIED_PERCENT = 95
_VISIBLE_MOTION = 0.01
_UNIT_SCALES = PER_RADIAN | {"m": 1.0, "mm": 1000.0, "%": 100.0}


def noticeable(trace: Trace) -> Floats:
    """Per column, a move well beyond a servo's dead band: about three degrees."""
    unstated = 50 if np.abs(trace.values).max() > _MOST_RADIANS else 1
    return np.array([0.05 * _UNIT_SCALES.get(unit, unstated) for unit in trace.spec.units])


def is_gripper(trace: Trace) -> NDArray[np.bool_]:
    """Per column."""
    return np.array([trace.spec.is_gripper(name) for name in trace.spec.names])


def _commanded_move(command: Trace, from_s: float, to_s: float) -> Floats:
    """How far each column was told to move, early enough for the servo to have followed."""
    first, end = np.searchsorted(command.ordered_s, [from_s, to_s - _SERVO_DELAY_S])
    asked = command.values[max(0, first - 1) : max(1, end)]
    move: Floats = np.ptp(asked, axis=0) / noticeable(command)
    return move


def _standstills(
    command: Trace, state: Trace, evidence: TakeSignals
) -> Iterator[tuple[float, float, str]]:
    """When and what did not move, though told to. A gripper may be holding something."""
    arm, same = ~is_gripper(state), state.values[1:] == state.values[:-1]
    firsts, lasts = runs(same.all(axis=1))
    spans_s = np.column_stack([state.t_s[firsts], state.t_s[lasts + 1]])
    for from_s, to_s in spans_s[np.diff(spans_s)[:, 0] * 1e3 >= evidence.profile.frozen_ms]:
        if (_commanded_move(command, from_s, to_s)[arm] > 1).any():
            yield from_s, to_s, "its joints"
    from_s, to_s = state.t_s[[0, -1]]
    if evidence.episode and to_s - from_s > _DEAD_JOINT_AFTER_S:
        dead = arm & same.all(axis=0) & (_commanded_move(command, from_s, to_s) > 3)
        yield from ((from_s, to_s, state.spec.names[joint]) for joint in np.flatnonzero(dead))


def frozen_joints(evidence: TakeSignals) -> RuleResults:
    for command, state in evidence.loops:
        if state.spec.kind == "joints" and (found := list(_standstills(command, state, evidence))):
            from_s, to_s, which = max(found, key=lambda it: it[1] - it[0])
            frozen_ms = (to_s - from_s) * 1e3
            yield Finding(
                "frozen", "joints", "fail", (state.name,), (from_s, to_s), frozen_ms,
                evidence.profile.frozen_ms, "ms",
                f"showed no change in {which} for {frozen_ms:.0f} ms while commands moved",
                "check the arm's power, torque and data cable", against=(command.name,),
            )  # fmt: skip
    if evidence.episode and evidence.is_second_hand and evidence.to_s > _DEAD_JOINT_AFTER_S:
        yield from _never_moved(evidence)


def _never_moved(evidence: TakeSignals) -> RuleResults:
    """Some converters write one constant row, for the state and the action alike."""
    states = evidence.joint_states
    if states and not any(np.ptp(state.values, axis=0).any() for state in states):
        motions = [camera.rows["motion"] for camera in evidence.of_kind("color")]
        seen_moving = any((motion > _VISIBLE_MOTION).mean() > 0.1 for motion in motions)
        yield Finding(
            "frozen", "joints", "fail" if seen_moving else "review",
            tuple(state.name for state in states), (0, evidence.to_s), evidence.to_s * 1e3,
            evidence.profile.frozen_ms, "ms",
            "never changed" + (", though the pictures did" if seen_moving else ""),
            "check how the joints were read or converted",
        )  # fmt: skip


def limits_of(trace: Trace, evidence: TakeSignals) -> Floats:
    """A low and a high for each column, or infinities. Later sources outrank earlier ones."""
    known = dict(trace.spec.urdf_limits)
    for other in evidence.of_kind(trace.spec.kind):  # a motor calibration, told with the state
        if device_of(other.name) == device_of(trace.name) and other.spec.units == trace.spec.units:
            known |= other.info.get("limits", {})
    known |= trace.spec.limits
    return np.array([known.get(name, (-np.inf, np.inf)) for name in trace.spec.names], float).T


def joint_limits(evidence: TakeSignals) -> RuleResults:
    for trace in evidence.of_kind("joints"):
        if trace.spec.role != "requested":  # a leader may ask for what the follower must not do
            low, high = limits_of(trace, evidence)
            yield from list(_misread(trace)) or _beyond(trace, low, high, evidence)


def _misread(trace: Trace) -> RuleResults:
    """Values that no joint has, whatever its limits."""
    names, values, whole_s = trace.spec.names, trace.values, (trace.t_s[0], trace.t_s[-1])
    if not np.isfinite(values).all():
        broken = ~np.isfinite(values)
        yield Finding(
            "joint_limits", "not_a_number", "review", (trace.name,), whole_s, broken.sum(), 0,
            "values", f"has values that are not numbers in {names[broken.any(axis=0).argmax()]}",
            "check the program that reads the arm",
        )  # fmt: skip
        return
    peak = np.abs(values).max(axis=0) * [unit == "rad" for unit in trace.spec.units]
    turn = 2 * math.pi * np.array([PER_RADIAN.get(unit, np.inf) for unit in trace.spec.units])
    jumps = np.abs(np.diff(values, axis=0)) / turn
    if peak.max() > _MOST_RADIANS:
        yield Finding(
            "joint_limits", "degrees", "review", (trace.name,), whole_s, peak.max(), _MOST_RADIANS,
            "rad", f"reaches {peak.max():.0f} in {names[peak.argmax()]}, which looks like degrees "
            "given as radians", 'convert the values, or declare unit = "deg"',
        )  # fmt: skip
    elif trace.spec.rate_hz and jumps.size and jumps.max() > 0.75:
        at, joint = divmod(int(jumps.argmax()), len(names))
        yield Finding(
            "joint_limits", "wrap", "review", (trace.name,), (trace.t_s[at], trace.t_s[at + 1]),
            360 * jumps.max(), 270, "deg", f"jumped a whole turn in {names[joint]} (encoder wrap)",
            "calibrate the arm, so that the encoder's zero lies outside the joint's range",
        )  # fmt: skip


def _beyond(trace: Trace, low: Floats, high: Floats, evidence: TakeSignals) -> RuleResults:
    if np.isinf(low).all():
        yield Unknown("joint_limits", (trace.name,), "no limits are known; give urdf or limits")
        return
    margin = noticeable(trace) * math.radians(evidence.profile.joint_margin_deg) / 0.05
    excess = np.maximum(low - trace.values, trace.values - high) / margin
    if excess.max() > 1:
        at, joint = np.unravel_index(excess.argmax(), excess.shape)
        value, unit = trace.values[at, joint], trace.spec.units[joint]
        limit, outside_s = value.clip(low[joint], high[joint]), trace.t_s[excess[:, joint] > 1]
        yield Finding(
            "joint_limits", "range", "review", (trace.name,), (outside_s[0], outside_s[-1]), value,
            limit, unit,
            f"took {trace.spec.names[joint]} to {value:.3g} {unit}, past its limit of {limit:.3g}",
            "keep within the arm's range; if that is wider than the URDF says, set its limits",
        )  # fmt: skip


def action(evidence: TakeSignals) -> RuleResults:
    states = tuple(trace.name for trace in evidence.joint_states)
    commands = [trace for trace in evidence.traces.values() if trace.spec.role == "command"]
    if not states and not commands:
        yield Unknown("action", (), "no robot was recorded")
    elif not any(map(len, commands)):
        yield Finding(
            "action", "missing", "review", states, (0, evidence.to_s), 0, 1, "commands",
            "has no commands recorded with it" if states else "no command was recorded",
            "publish what is sent to the robot as a command stream", standing=not commands,
        )  # fmt: skip
    for command, state in evidence.loops:
        moving = np.flatnonzero((command.values[1:] != command.values[:-1]).any(axis=1)) + 1
        if len(moving) < 10 or state.spec.kind != "joints":
            continue
        at = nearest(state.ordered_s, command.t_s[moving])
        # Datasets also pass off the next state as the action.
        shifts = (0, -1, 1) if evidence.is_second_hand else (0, -1)
        nearby = state.values.take(np.add.outer(shifts, at), axis=0, mode="clip")
        percent = 100 * (nearby == command.values[moving]).all(axis=2).any(axis=0).mean()
        if percent >= _COPIED_PERCENT:
            yield Finding(
                "action", "copy", "review", (command.name,), (0, evidence.to_s), percent,
                _COPIED_PERCENT, "%", f"is a copy of {state.name}",
                "publish what is sent to the robot, not what is read from it",
                against=(state.name,),
            )  # fmt: skip
