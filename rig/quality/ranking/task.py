"""The trajectories of one task, on common scales and without their idle ends."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rig.quality.ranking.trajectory import RATE_HZ, Column, Trajectory
from rig.quality.series import Floats, Mask

SAMPLES = 32
"""Of each episode, evenly in time, for whatever looks up neighbours or learns."""
PHASES = 24
"""Of each episode, evenly along its path, for comparing whole paths."""
MOST_RADIANS = 4 * math.pi
_CHUNK_STEPS = np.array([0, 3, 6, 9])
_SPEED_REACH = 2  # steps to each side
_STILL_SHARE = 0.12  # of the task's usual speed
_MOST_REFERENCES = 128
_MOST_DIMENSIONS = 12
_BLOCK = 8


class Samples(NamedTuple):
    """Each array has a row for each episode, and in it `SAMPLES` points."""

    step: NDArray[np.intp]
    state: Floats
    velocity: Floats
    chunk: Floats
    """The actions of the next second; commanded positions, less the position then."""


def spread(values: Floats) -> Floats:
    """Returns the standard deviation of the bulk of each column, whatever its outliers are."""
    return np.asarray(1.4826 * np.median(np.abs(values - np.median(values, axis=0)), axis=0))


def evenly(count: int, most: int) -> NDArray[np.intp]:
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)


def blocks(count: int) -> list[slice]:
    """Returns the episodes a few at a time, so that their distances fit a processor's cache."""
    return [slice(first, min(first + _BLOCK, count)) for first in range(0, count, _BLOCK)]


def squared_distances(a: Floats, b: Floats) -> Floats:
    distances = (-2 * a) @ b.T
    distances += (b * b).sum(axis=1)
    distances += (a * a).sum(axis=1)[:, None]
    return np.asarray(np.maximum(distances, 0, out=distances))


def principal(points: Floats, most: int = _MOST_DIMENSIONS) -> Floats:
    """Returns the points' coordinates along their main axes, with a total variance of 1."""
    flat = points.reshape(-1, points.shape[-1])
    flat = flat - flat.mean(axis=0)
    axes = np.linalg.eigh(flat.T @ flat)[1][:, ::-1][:, :most]
    flat = flat @ axes
    flat /= math.sqrt(flat.var(axis=0).sum()) + 1e-12
    return np.asarray(flat.astype(np.float32).reshape(*points.shape[:-1], -1), None)


def column_scales(rows: Floats) -> Floats:
    """Returns each column's spread, but no less than half of that of busier ones of its size.

    Otherwise a joint at rest would count for as much as one that does the work.
    """
    stds, is_large = rows.std(axis=0), np.abs(rows).max(axis=0) > MOST_RADIANS
    scales = stds.copy()
    for alike in (is_large, ~is_large):
        if alike.any():
            scales[alike] = np.maximum(stds[alike], 0.5 * np.quantile(stds[alike], 0.75))
    return np.maximum(scales, 1e-6)


def _speed(state: Floats) -> Floats:
    steps = np.arange(len(state))
    later = (steps + _SPEED_REACH).clip(max=len(state) - 1)
    earlier = (steps - _SPEED_REACH).clip(min=0)
    moved = np.linalg.norm(state[later] - state[earlier], axis=1)
    return np.asarray(moved / np.maximum(later - earlier, 1) * RATE_HZ)


class Task:
    """The trajectories have the same columns, and at least two steps each."""

    def __init__(self, trajectories: Sequence[Trajectory]) -> None:
        self.trajectories = trajectories
        self.references = evenly(len(trajectories), _MOST_REFERENCES)
        """The episodes that all are compared with, so that time grows only with their number."""
        first = trajectories[0]
        self._wraps = np.any([[c.wraps for c in one.states] for one in trajectories], axis=0)
        self.columns: list[Column] = [
            *first.states,
            *(column for column, wraps in zip(first.states, self._wraps, strict=True) if wraps),
        ]
        """Of the scaled states. An angle that wraps is there twice, as its cosine and its sine."""
        states = [self._on_circles(one.state) for one in trajectories]
        self.state_scale = column_scales(self._pooled(states))
        self.action_scale = column_scales(self._pooled([one.action for one in trajectories]))
        states = [state / self.state_scale for state in states]
        speeds = list(map(_speed, states))
        self.usual_speed = max(float(np.quantile(self._pooled(speeds), 0.7)), 1e-6)
        """Of the scaled states, a second."""
        self.spans = [self._active(speed) for speed in speeds]
        """The steps of each trajectory from its first move to its last."""
        self.states = [state[span] for state, span in zip(states, self.spans, strict=True)]
        self.speeds = [speed[span] for speed, span in zip(speeds, self.spans, strict=True)]
        self.actions = [
            one.action[span] / self.action_scale
            for one, span in zip(trajectories, self.spans, strict=True)
        ]
        self.durations_s = np.array([len(state) / RATE_HZ for state in self.states])

    def __len__(self) -> int:
        return len(self.trajectories)

    def _on_circles(self, state: Floats) -> Floats:
        return np.hstack(
            [np.where(self._wraps, np.cos(state), state), np.sin(state[:, self._wraps])]
        )

    def _pooled(self, arrays: Sequence[Floats]) -> Floats:
        return np.concatenate([arrays[place] for place in self.references])

    def is_still(self, speed: Floats) -> Mask:
        return speed < _STILL_SHARE * self.usual_speed

    def _active(self, speed: Floats) -> slice:
        moving = np.flatnonzero(~self.is_still(speed))
        return slice(moving[0], moving[-1] + 1) if len(moving) > 1 else slice(0, len(speed))

    def seconds(self, episode: int, step: float) -> float:
        """Returns the time in the recording of a step of `states`."""
        offset_s = self.trajectories[episode].offset_s
        return round(float(offset_s + (self.spans[episode].start + step) / RATE_HZ), 1)

    @cached_property
    def is_moving(self) -> bool:
        return self.usual_speed > 1e-3

    @cached_property
    def travelled(self) -> list[Floats]:
        """The length of each path up to each step. Trembling on the spot adds nothing."""
        return [np.cumsum(speed * ~self.is_still(speed) + 1e-6) / RATE_HZ for speed in self.speeds]

    @cached_property
    def phase_steps(self) -> NDArray[np.intp]:
        shares = np.linspace(0, 1, PHASES)
        return np.array(
            [
                np.searchsorted(way, shares * way[-1]).clip(max=len(way) - 1)
                for way in self.travelled
            ]
        )

    @cached_property
    def paths(self) -> Floats:
        """The state of each episode at each of the `PHASES`."""
        return np.array([s[steps] for s, steps in zip(self.states, self.phase_steps, strict=True)])

    @cached_property
    def commanded(self) -> Floats:
        """The matrix from scaled states to the scaled actions that would hold them."""
        states, actions = self._pooled(self.states), self._pooled(self.actions)
        states, actions = states - states.mean(axis=0), actions - actions.mean(axis=0)
        covariance, variance = states.T @ actions, (states**2).sum(axis=0)[:, None] + 1e-9
        explained = covariance**2 / variance / ((actions**2).sum(axis=0) + 1e-9)
        is_driven = (explained == explained.max(axis=0)) & (explained > 0.6)
        return np.asarray(covariance / variance * is_driven)

    @cached_property
    def samples(self) -> Samples:
        shares = (np.arange(SAMPLES) + 0.5) / SAMPLES
        rows = []
        for state, action in zip(self.states, self.actions, strict=True):
            step = (shares * len(state)).astype(np.intp)
            ahead = (step[:, None] + _CHUNK_STEPS).clip(max=len(state) - 1)
            chunk = action[ahead] - (state[step] @ self.commanded)[:, None]
            velocity = state[step] - state[(step - 3).clip(min=0)]
            rows.append((step, state[step], velocity, chunk.reshape(SAMPLES, -1)))
        steps, *others = map(np.array, zip(*rows, strict=True))
        return Samples(steps, *map(principal, others))
