"""A command beside the state that it drives, and a model of how each joint tracks it.

Amounts are in the state's `noticeable` moves, so that one limit serves every unit.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rig.episode.steps import median
from rig.quality.series import Floats, Mask, in_force
from rig.quality.trace import PER_SI_UNIT, Trace

GRID_S = 0.05
MOVING = 0.7
"""The standard deviation from which a joint's motion says something."""
FOLLOWING = 0.8
"""The correlation from which a joint follows a command."""
USUAL_DELAY_S = 0.1
_SHORTEST_S, _MOST_POINTS = 1.0, 600
_SHIFTS = np.arange(-10, 21)  # of the grid: the state from 0.5 s early to 1 s late
_PROMPT_SHIFTS = np.arange(7)
_LONGEST_INTERVAL_S = 0.25
_POSE_SCALE = 0.4  # 2 cm at the hand is about three degrees at the shoulder
_CONVERTIBLE = ({"rad", "deg"}, {"m", "mm"})
_RATE_WORD = re.compile(r"(?<![a-z])(vel|velocity|velocities|speed|delta|twist)(?![a-z])|/s$")
_SUFFIX = re.compile(r"[._](pos|position|vel|velocity|delta|cmd|command|target)$")


class Fit(NamedTuple):
    """A straight line from each command to its joint, at the delay that suits the arm best."""

    delay_s: float
    correlations: Floats
    """Of each joint (rows) with each command (columns)."""
    errors: Floats
    """The root mean square of their differences, likewise."""
    gain: Floats
    """How far each command goes for one unit of its joint."""
    asked_spread: Floats
    done_spread: Floats

    @property
    def correlation(self) -> Floats:
        return self.correlations.diagonal()

    @property
    def moving(self) -> Mask:
        return np.maximum(self.asked_spread, self.done_spread) > MOVING

    @property
    def agreement(self) -> float:
        """The mean correlation, by how much each joint moves."""
        return float(self.correlation @ self.done_spread / (self.done_spread.sum() + 1e-9))


def fit(asked: Floats, done: Floats, shifts: np.ndarray = _SHIFTS) -> Fit:
    """Both have a row for each point of the grid."""
    at = np.arange(0, len(done), -(-len(done) // _MOST_POINTS))
    done, asked = done[at], asked[(at - shifts[:, None]).clip(0, len(asked) - 1)]
    done_mean, asked_mean = done.mean(axis=0), asked.mean(axis=1, keepdims=True)
    done, asked = done - done_mean, asked - asked_mean
    done_spread = np.sqrt((done**2).mean(axis=0))[:, None] + 1e-9
    asked_spread = np.sqrt(np.einsum("sij,sij->sj", asked, asked) / len(at))[:, None] + 1e-9
    covariance = done.T @ asked / len(at)
    correlations = covariance / done_spread / asked_spread
    offsets = done_mean[:, None] - asked_mean
    errors = np.sqrt((done_spread**2 + asked_spread**2 - 2 * covariance + offsets**2).clip(min=0))

    # Whichever command each joint follows, and in whatever sign, it does so at one delay.
    unexplained = (1 - (correlations**2).max(axis=2)) @ done_spread[:, 0] ** 2 / (done**2).mean()
    own = np.einsum("sjj->s", errors**2) / (done**2).mean()
    cost = np.nan_to_num(own if own.min() < 0.1 * len(done_mean) else unexplained) / len(done_mean)
    # Rhythmic motion matches itself a beat later, so the likelier delay wins a tie.
    best = int((cost * 1.01 + 0.01 * np.abs(shifts * GRID_S - USUAL_DELAY_S)).argmin())
    gain = covariance[best].diagonal() / done_spread[:, 0] ** 2
    spreads = asked_spread[best, 0], done_spread[:, 0]
    return Fit(float(shifts[best] * GRID_S), correlations[best], errors[best], gain, *spreads)


@dataclass
class ControlLoop:
    """Both traces have the same columns, and where that is possible, the same units."""

    command: Trace
    state: Trace
    same_units: bool
    is_declared: bool
    """Whether names say that the columns belong together. Otherwise only the values can."""
    says_velocity: bool

    @property
    def driven(self) -> list[tuple[str, str, bool]]:
        return [(self.state.name, name, self.says_velocity) for name in self.state.spec.names]

    @cached_property
    def t_s(self) -> Floats:
        first_s = max(self.command.ordered_s[0], self.state.ordered_s[0])
        # By when it was sent too, so that timestamps from the future cannot stretch the grid.
        last_s = min(self.state.ordered_s[-1], self.state.sent_s[-1] + 1)
        return np.arange(max(first_s, self.state.sent_s[0] - 1), max(first_s, last_s), GRID_S)

    @property
    def can_be_fitted(self) -> bool:
        return len(self.t_s) * GRID_S >= _SHORTEST_S

    @cached_property
    def scale(self) -> Floats:
        return self.state.noticeable * (_POSE_SCALE if _is_pose(self.state) else 1)

    @cached_property
    def done(self) -> Floats:
        return in_force(self.state.series, self.t_s) / self.scale

    def asked_before(self, delay_s: float) -> Floats:
        scale = self.scale if self.same_units else self.command.noticeable
        return in_force(self.command.series, self.t_s - delay_s) / scale

    @cached_property
    def asked(self) -> Floats:
        """The command that each row of `done` answers."""
        follows = self.position.agreement > FOLLOWING
        return self.asked_before(self.position.delay_s if follows else USUAL_DELAY_S)

    @cached_property
    def position(self) -> Fit:
        return fit(self.asked_before(0), self.done)

    @cached_property
    def velocity(self) -> Fit:
        """Of the commands to the joints' speeds, in `noticeable` moves a second."""
        padded = np.pad(self.done, ((2, 2), (0, 0)), "edge")
        return fit(self.asked_before(0), (padded[4:] - padded[:-4]) / (4 * GRID_S), _PROMPT_SHIFTS)

    @cached_property
    def is_velocity(self) -> bool:
        """Whether the commands are velocities or deltas, by their names or their values."""
        if self.says_velocity:
            return True
        errors, spread = self.position.errors.diagonal(), self.position.done_spread
        if self.same_units and np.linalg.norm(errors) < 0.7 * np.linalg.norm(spread):
            return False
        prompt = fit(self.asked_before(0), self.done, _PROMPT_SHIFTS)
        return self.velocity.agreement > max(0.6, abs(prompt.agreement))

    @cached_property
    def is_streamed(self) -> bool:
        """Whether the commands trace a path, rather than name goals for the arm to reach."""
        intervals_s = np.diff(self.command.ordered_s)
        return len(intervals_s) > 3 and median(intervals_s) <= _LONGEST_INTERVAL_S

    @cached_property
    def is_position(self) -> bool:
        """Whether the commands are known to be positions of these joints."""
        if self.is_velocity or self.is_declared:
            return not self.is_velocity
        moving = self.position.moving & self.state.of_the_arm
        gains = np.abs(self.position.gain[moving & (np.abs(self.position.correlation) > FOLLOWING)])
        if self.same_units and len(gains):  # chance correlations do not share a gain
            usual = median(gains) if len(gains) > 2 else 1
            gains = gains[np.abs(np.log(gains / usual)) < 0.25]
        return 2 * len(gains) >= max(1, int(moving.sum()))


def _is_pose(state: Trace) -> bool:
    return state.spec.kind == "pose" or (
        state.spec.kind == "vector" and state.name.endswith("pose")
    )


def _says_velocity(trace: Trace) -> bool:
    columns = zip(trace.spec.names, trace.spec.units, strict=True)
    rates = [bool(_RATE_WORD.search(f"{name} {unit}".lower())) for name, unit in columns]
    return 2 * sum(rates) > len(rates) or bool(_RATE_WORD.search(trace.name.lower()))


def _likeliest_state(command: Trace, traces: Mapping[str, Trace]) -> Trace | None:
    """Bags and buffers hold commands as bare numbers, for the joints or for the hand's pose."""
    width, driven = len(command.spec.names), {trace.spec.drives for trace in traces.values()}

    def distance(state: Trace) -> float:
        count = 3 if _is_pose(state) else width
        asked, done = (np.sort(trace.values[0, :count]) for trace in (command, state))
        return float(np.abs(asked - done).mean())

    states = [
        state
        for state in traces.values()
        if state.spec.role == "state" and len(state) and state.name not in driven
        if (len(state.spec.names) == width and state.spec.kind == "joints")
        or (min(width, len(state.spec.names)) >= 6 and _is_pose(state))
    ]
    return min(states, key=distance, default=None) if command.spec.kind == "vector" else None


def control_loop(
    command: Trace, traces: Mapping[str, Trace], is_imported: bool
) -> ControlLoop | None:
    """Returns None where a command has no state, or either has no numbers to compare."""
    if not len(command) or command.spec.is_image:
        return None
    state = traces.get(command.spec.drives or "") or _likeliest_state(command, traces)
    if state is None or len(state) < 2 or not (command.is_finite and state.is_finite):
        return None
    says_velocity = _says_velocity(command) and not _says_velocity(state)
    sent, measured = (trace.spec.names for trace in (command, state))
    if not set(sent) & set(measured):
        sent, measured = ([_SUFFIX.sub("", name) for name in names] for names in (sent, measured))
    shared = [name for name in measured if name in sent]
    is_declared = bool(shared) and state.spec.kind in ("joints", "gripper")
    # Converters number the columns of any action like those of the state.
    is_declared &= says_velocity or not (is_imported and state.has_numbered_columns)
    columns = [sent.index(name) for name in shared], [measured.index(name) for name in shared]
    if _is_pose(state) or 2 * len(shared) < min(len(sent), len(measured)):
        by_place = list(range(min(len(sent), len(measured), 3 if _is_pose(state) else len(sent))))
        columns, is_declared = (by_place, by_place), state.spec.kind == "gripper"
    command, state = command.columns(columns[0]), state.columns(columns[1])

    pairs = list(zip(command.spec.units, state.spec.units, strict=True))
    factors = [PER_SI_UNIT[b] / PER_SI_UNIT[a] if {a, b} in _CONVERTIBLE else 1 for a, b in pairs]
    if set(factors) != {1}:
        command = replace(command, values=command.values * factors)
    same_units = all(a == b or {a, b} in _CONVERTIBLE or "unknown" in (a, b) for a, b in pairs)
    return ControlLoop(command, state, same_units, is_declared, says_velocity)
