"""The `action` check: whether the commands are what the robot was really told."""

import numpy as np

from rig.episode.layout import Lost
from rig.episode.qa import Unknown
from rig.episode.steps import nearest
from rig.quality.control_loop import GRID_S, ControlLoop
from rig.quality.findings import Fault, Finding, RuleResults
from rig.quality.rules import Scope, rule
from rig.quality.series import runs
from rig.quality.signals import TakeSignals

_COPIED_PERCENT = 95
_GONE_AFTER_S = 1.0  # several heartbeats
_AWAY, _AWAY_FOR_S = 3, 0.5  # in noticeable moves

_ECHOES = {"astray", "scale", "offset", "sign", "stuck", "servo", "trail", "blocked"}
_RESTART = "keep the program that publishes the commands running for the whole take"
MISSING = Fault(
    "action", "missing", "review", "publish what is sent to the robot as a command stream",
    "commands",
)  # fmt: skip
COPY = Fault(
    "action", "copy", "review", "publish what is sent to the robot, not what is read from it", "%",
    explains={"trail"},
)  # fmt: skip
REJECTED = Fault(
    "action", "rejected", "fail", "publish values that fit the stream's names", "commands",
    explains={*_ECHOES, "stopped", "missing"}, spreads=True,
)  # fmt: skip
GONE = Fault("action", "gone", "fail", _RESTART, "s", explains={*_ECHOES, "stopped"})
STOPPED = Fault("action", "stopped", "fail", _RESTART, "s", explains=_ECHOES)
ZERO = Fault(
    "action", "zero", "fail", "publish what is sent to the robot", "s",
    explains={*_ECHOES, "stopped", "range", "order"},
)  # fmt: skip


@rule("action", Scope.TAKE)
def missing_commands(signals: TakeSignals) -> RuleResults:
    states = tuple(trace.name for trace in signals.joint_states)
    if not states and not signals.commands:
        yield Unknown("action", (), "no robot was recorded")
    elif not any(map(len, signals.commands)):
        what = "has no commands recorded with it" if states else "no command was recorded"
        yield Finding(
            fault=MISSING,
            streams=states,
            what=what,
            value=0,
            limit=1,
            standing=not signals.commands,
        )


@rule("action", Scope.TAKE)
def commands_copied_from_the_state(signals: TakeSignals) -> RuleResults:
    for loop in signals.loops:
        command, state = loop.command, loop.state
        moving = np.flatnonzero((command.values[1:] != command.values[:-1]).any(axis=1)) + 1
        if len(moving) < 10 or state.spec.kind != "joints":
            continue
        at = nearest(state.ordered_s, command.t_s[moving])
        # Datasets also pass off the next state as the action.
        shifts = (0, -1, 1) if signals.is_second_hand else (0, -1)
        nearby = state.values.take(np.add.outer(shifts, at), axis=0, mode="clip")
        percent = 100 * (nearby == command.values[moving]).all(axis=2).any(axis=0).mean()
        if percent >= _COPIED_PERCENT:
            yield Finding(
                fault=COPY,
                streams=(command.name,),
                what=f"is a copy of {state.name}",
                value=percent,
                limit=_COPIED_PERCENT,
                against=(state.name,),
            )


@rule("action", Scope.HISTORY)
def rejected_commands(signals: TakeSignals) -> RuleResults:
    """Without a rate no gap shows them, and the command before stays in force."""
    for command in signals.commands:
        before_each = command.rows["lost"][command.sent_s >= 0, Lost._fields.index("rejected")]
        rejected = before_each.sum() + command.lost_at_end.rejected
        if rejected and not command.spec.rate_hz:
            what = f"had {rejected} of its commands rejected, as they do not fit the config"
            finding = Finding(fault=REJECTED, streams=(command.name,), what=what, value=rejected)
            # Those before the take's first command may date from before the take.
            most = rejected - before_each[:1].sum() >= len(before_each)
            yield finding if most else finding.but("review")


@rule("action", Scope.HISTORY)
def publisher_that_is_gone(signals: TakeSignals) -> RuleResults:
    for command in signals.commands:
        if command.spec.rate_hz or command.heard_ns is None or not len(command):
            continue
        heard_s = command.seconds(command.heard_ns)
        if (silent_s := signals.to_s - heard_s) > _GONE_AFTER_S:
            yield Finding(
                fault=GONE,
                streams=(command.name,),
                what=f"lost its publisher {silent_s:.1f} s before the end",
                value=silent_s,
                limit=_GONE_AFTER_S,
                span_s=(max(0, heard_s), signals.to_s),
            )


def _left_behind(loop: ControlLoop) -> tuple[int, int] | None:
    """Returns a span in which the command stayed and the arm went away from it.

    A clutched arm stays with its command, and one that was given a goal comes ever nearer.
    """
    asked, arm = loop.asked_before(0), loop.state.of_the_arm
    firsts, lasts = runs((asked[1:, arm] == asked[:-1, arm]).all(axis=1))
    long = (lasts - firsts) * GRID_S > _AWAY_FOR_S
    for first, last in zip(firsts[long].tolist(), (lasts[long] + 1).tolist(), strict=True):
        distance = np.abs(asked - loop.done)[first : last + 1, arm].max(axis=1)
        away = distance - np.minimum.accumulate(distance) > _AWAY
        throughout = last - first == len(asked) - 1 and loop.command.spec.rate_hz
        if away.sum() * GRID_S >= _AWAY_FOR_S and (loop.is_position or throughout):
            return first, last
    return None


@rule("action", Scope.HISTORY)
def commands_that_stopped(signals: TakeSignals) -> RuleResults:
    for loop in signals.arm_loops:
        streams, against, arm = (loop.command.name,), (loop.state.name,), loop.state.of_the_arm
        if not loop.command.values[:, arm].any() and len(loop.command) > 1:
            if np.ptp(loop.done[:, arm], axis=0).max() > _AWAY:
                what = f"is all zero while {loop.state.name} moves"
                yield Finding(
                    fault=ZERO, streams=streams, what=what, value=signals.to_s, against=against
                )
        elif loop.same_units and not loop.is_velocity and (span := _left_behind(loop)):
            from_s, to_s = loop.t_s[list(span)]
            yield Finding(
                fault=STOPPED,
                streams=streams,
                what=f"stayed the same for {to_s - from_s:.1f} s while {loop.state.name} moved on",
                value=to_s - from_s,
                span_s=(from_s, to_s),
                against=against,
            )
