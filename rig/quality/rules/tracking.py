"""The `tracking` check: whether each joint goes where its command says."""

import math
from collections import defaultdict
from dataclasses import replace
from itertools import permutations

import numpy as np

from rig.episode.qa import Unknown
from rig.quality.control_loop import FOLLOWING, MOVING, USUAL_DELAY_S, ControlLoop, Fit
from rig.quality.findings import Fault, Finding, RuleResults, listed
from rig.quality.rules import Scope, rule
from rig.quality.series import Floats, in_force, quantile
from rig.quality.signals import TakeSignals

_FAR = 5  # noticeable moves: further than sag, a dead band or pressing on a table explain
_CLEARLY, _MISFIT, _MOST_JOINTS = 0.9, 1.5, 0.75
_UNIT_FACTORS = {"degrees": math.degrees(1), "radians": math.radians(1)}
_LATEST_S, _EARLIEST_S = 0.4, -0.1

_ECHOES = {"joints", "blocked", "astray", "stopped", "servo", "trail", "range"}
_MISMATCH = {*_ECHOES, "offset", "stuck", "inverted", "idle"}
_SAME_TERMS = "publish the command in the state's terms"
ARMS = Fault(
    "tracking", "arms", "fail", "swap the arms' ports, or correct `drives`", "joints",
    explains={*_MISMATCH, "order", "sign", "scale"},
)  # fmt: skip
ORDER = Fault(
    "tracking", "order", "fail", "publish the values in the order of their names", "joints",
    explains={*_MISMATCH, "sign", "scale"},
)  # fmt: skip
UNIT = Fault(
    "tracking", "unit", "fail", "convert the values, or declare their real unit", "times",
    explains={*_MISMATCH, "scale"},
)  # fmt: skip
# A driver may apply these three itself, so they are not certain to spoil the data.
SCALE = Fault(
    "tracking", "scale", "review", _SAME_TERMS, "times", explains=_MISMATCH - {"joints", "stopped"}
)
SIGN = Fault("tracking", "sign", "review", _SAME_TERMS, "times", explains={"range", "servo"})
OFFSET = Fault("tracking", "offset", "review", "calibrate both arms again", explains={"range"})
ASTRAY = Fault(
    "tracking", "astray", "review", "check that these commands were sent to this arm", "joints",
    explains={"servo"},
)  # fmt: skip
TRAIL = Fault(
    "measured_lag", "trail", "review",
    "check how actions were matched with states, and the arm's gains", "ms",
    explains={"servo", "stuck"},
)  # fmt: skip


def _of_state(fault: Fault, loop: ControlLoop, what: str, value: float) -> Finding:
    state, command = (loop.state.name,), (loop.command.name,)
    return Finding(fault=fault, streams=state, what=what, value=value, against=command)


def _of_command(fault: Fault, loop: ControlLoop, what: str, value: float) -> Finding:
    state, command = (loop.state.name,), (loop.command.name,)
    return Finding(fault=fault, streams=command, what=what, value=value, against=state)


def _misfits(loop: ControlLoop) -> tuple[Fit, Floats]:
    """Returns how badly each joint (rows) matches each command (columns)."""
    fit = loop.velocity if loop.is_velocity else loop.position
    if loop.same_units and not loop.is_velocity:
        return fit, fit.errors
    return fit, np.sqrt((1 - fit.correlations**2).clip(min=0)) * fit.done_spread[:, None]


@rule("tracking", Scope.HISTORY)
def joints_in_another_order(signals: TakeSignals) -> RuleResults:
    for loop in signals.arm_loops:
        if not loop.is_declared and (loop.is_velocity or not loop.same_units):
            continue
        fit, misfits = _misfits(loop)
        own, joints = misfits.diagonal(), np.arange(len(misfits))
        sources = np.roll(joints, len(joints) // 2)
        halves = len(joints) >= 8 and 3 * misfits[joints, sources].sum() < own.sum()
        sources = sources if halves else misfits.argmin(axis=1)
        matches = misfits[joints, sources] < np.minimum(own, _FAR + fit.done_spread) / 2
        # Unnamed columns may be a pose, two of which can resemble two joints by chance.
        is_among = misfits[joints, sources] < (_FAR + fit.done_spread) / 2
        if not loop.is_declared and is_among.mean() < _MOST_JOINTS:
            continue
        wrong = matches & (own > _MISFIT) & (own[sources] > _MISFIT / 3)
        followed = (fit.correlations[joints, sources] > _CLEARLY) & (fit.done_spread > MOVING)
        # Fingers move alike, and trail their commands by more than they differ.
        followed &= loop.state.of_the_arm | loop.state.of_the_arm[sources]
        if len(set(sources[wrong])) < 2 or not (wrong & followed).any():
            continue
        names, sent = loop.state.spec.names, loop.command.spec.names
        pairs = listed([f"{names[at]} follows {sent[sources[at]]}" for at in joints[wrong]])
        how = "has its arms swapped" if halves else "has its joints in another order"
        what = f"{how} against {loop.command.name}: {pairs}"
        finding = _of_state(ARMS if halves else ORDER, loop, what, int(wrong.sum()))
        yield finding if loop.state.spec.kind == "joints" else finding.but("review")


@rule("tracking", Scope.HISTORY)
def commands_of_another_arm(signals: TakeSignals) -> RuleResults:
    loops = [loop for loop in signals.arm_loops if loop.same_units and not loop.says_velocity]
    crossed: dict[str, ControlLoop] = {}
    for loop, other in permutations(loops, 2):
        if loop.state.spec.units == other.state.spec.units:
            asked = loop.asked_before(USUAL_DELAY_S)
            theirs = in_force(other.state.series, loop.t_s) / loop.scale
            own, cross = (np.sqrt(((asked - done) ** 2).mean()) for done in (loop.done, theirs))
            if own > max(_MISFIT, 3 * cross) and theirs.std(axis=0).max() > MOVING:
                crossed[loop.command.name] = other
    if crossed:
        pairs = [f"{other.state.name} follows {name}" for name, other in crossed.items()]
        commands = {*crossed, *(other.command.name for other in crossed.values())}
        what = f"are swapped: {listed(pairs)}"
        yield Finding(fault=ARMS, streams=tuple(sorted(commands)), what=what, value=len(crossed))


def _mismatches(loop: ControlLoop) -> dict[Fault, list[int]]:
    """Returns the joints that do not stand where they are told to, by what explains it."""
    fit, error = loop.position, loop.asked - loop.done
    is_far = quantile(np.abs(error), 0.6) > _FAR
    is_clear = fit.moving & (np.abs(fit.correlation) > _CLEARLY)
    mirrored = np.abs(loop.asked + loop.done).mean(axis=0) < 0.15 * np.abs(error).mean(axis=0)
    is_extreme = is_clear & (np.abs(np.log(fit.gain)) > 3)
    is_extreme &= 2 * is_extreme.sum() > fit.moving.sum()
    found = defaultdict(list)
    for joint in np.flatnonzero(~loop.state.is_gripper).tolist():
        gain, far, arm = fit.gain[joint], is_far[joint], loop.state.of_the_arm[joint]
        if is_clear[joint] and arm and gain > 0 and (far or is_extreme[joint]):
            fault = OFFSET if 0.6 < gain < 1.6 else SCALE
        elif (
            is_clear[joint]
            and gain < 0
            and min(fit.asked_spread[joint], fit.done_spread[joint]) > MOVING
        ):
            fault = SIGN
        elif far and arm:
            steady = error[:, joint].std() < 0.2 * abs(error[:, joint].mean())
            fault = SIGN if mirrored[joint] else OFFSET if steady else ASTRAY
        else:
            continue
        found[fault].append(joint)
    return found


@rule("tracking", Scope.HISTORY)
def positions(signals: TakeSignals) -> RuleResults:
    for loop in signals.arm_loops:
        if not (loop.is_position and loop.same_units and loop.is_streamed):
            continue
        fit, state = loop.position, loop.state
        for fault, joints in _mismatches(loop).items():
            names = listed([state.spec.names[joint] for joint in joints])
            gain = fit.gain[max(joints, key=lambda joint: abs(fit.correlation[joint]))]
            if fault is SCALE:
                yield _scaled(loop, names, gain)
            elif fault is SIGN:
                yield _of_command(
                    SIGN, loop, f"has the opposite sign to {state.name} in {names}", -1
                )
            elif fault is OFFSET:
                offsets = (loop.asked - loop.done).mean(axis=0) * loop.scale
                offset, unit = offsets[joints[0]], state.spec.units[joints[0]]
                amounts = [f"{offsets[at]:+.3g} in {state.spec.names[at]}" for at in joints]
                what = f"is offset from {state.name} by {listed(amounts)}"
                yield _of_command(replace(OFFSET, unit=unit), loop, what, offset)
            else:
                yield _of_state(
                    ASTRAY, loop, f"does not follow its command in {names}", len(joints)
                )


def _scaled(loop: ControlLoop, names: str, gain: float) -> Finding:
    for unit, factor in _UNIT_FACTORS.items():
        if 0.7 < gain / factor < 1.4:
            (other,) = _UNIT_FACTORS.keys() - {unit}
            what = f"is in another unit than {loop.state.name}, like {unit} against {other}"
            return _of_command(UNIT, loop, what, gain)
    what = f"is {gain:.2g} times as large as {loop.state.name} in {names}"
    return _of_command(SCALE, loop, what, gain)


@rule("tracking", Scope.HISTORY)
def directions(signals: TakeSignals) -> RuleResults:
    """Velocities, and positions in an unrelated unit, can still be told to rise and fall alike."""
    for loop in signals.arm_loops:
        if not (loop.is_declared and loop.is_streamed) or (
            loop.same_units and not loop.is_velocity
        ):
            continue
        fit = loop.velocity if loop.is_velocity else loop.position
        moving = (fit.done_spread > 2 * MOVING) & loop.state.of_the_arm
        opposed = moving & (fit.correlation < -FOLLOWING)
        if (
            (moving & ~opposed & (np.abs(fit.correlation) > 0.4)).sum()
            < moving.sum() / 2
            > opposed.sum()
        ):
            yield _of_state(ASTRAY, loop, "does not follow its command", int(moving.sum()))
        elif opposed.any():
            names = listed(np.array(loop.state.spec.names)[opposed].tolist())
            yield _of_command(
                SIGN, loop, f"has the opposite sign to {loop.state.name} in {names}", -1
            )


@rule("measured_lag", Scope.HISTORY)
def implausible_delay(signals: TakeSignals) -> RuleResults:
    for loop in signals.arm_loops:
        delay_s = loop.position.delay_s
        if _EARLIEST_S < delay_s < _LATEST_S or not (loop.is_position and loop.is_streamed):
            continue
        errors = (
            (loop.asked_before(at_s) - loop.done)[::4, loop.state.of_the_arm]
            for at_s in (delay_s, 2 * USUAL_DELAY_S if delay_s > 0 else 0)
        )
        delayed, usual = (np.linalg.norm(np.diff(error, axis=0)) for error in errors)
        if (
            loop.position.agreement > _CLEARLY
            and loop.position.moving.any()
            and delayed < 0.7 * usual
        ):
            way = "ahead of" if delay_s > 0 else "behind"
            what = f"runs {abs(delay_s) * 1e3:.0f} ms {way} {loop.state.name}"
            finding = _of_command(TRAIL, loop, what, delay_s * 1e3)
            yield replace(finding, limit=1e3 * (_LATEST_S if delay_s > 0 else _EARLIEST_S))


@rule("tracking", Scope.TAKE)
def commands_that_cannot_be_judged(signals: TakeSignals) -> RuleResults:
    loops = {loop.command.name: loop for loop in signals.loops}
    for command in filter(len, signals.commands):
        if not (loop := loops.get(command.name)):
            reason = "no state follows it alone"
        elif not loop.state.of_the_arm.any():
            continue
        elif not (loop.can_be_fitted and loop.is_streamed):
            reason = "there are too few commands to model the joints"
        elif loop.is_velocity:
            judged = "so only their directions are judged" if loop.is_declared else "it seems"
            reason = f"these are velocities or deltas, {judged}"
        elif not loop.is_position:
            reason = f"it is not known to be in the terms of {loop.state.name}"
        elif not loop.same_units:
            reason = f"its unit is unlike that of {loop.state.name}, so only directions are judged"
        else:
            continue
        yield Unknown("tracking", (command.name,), reason)
