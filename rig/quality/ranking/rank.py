"""One score for each episode of a task: its merit as a lesson, less its faults."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from rig.quality.ranking.learning import Probe, influence, neighbourhood
from rig.quality.ranking.measures import start_rarity
from rig.quality.ranking.reasons import OF_RARE_EPISODES, Reason, faults
from rig.quality.ranking.task import MOST_RADIANS, Task, spread
from rig.quality.ranking.trajectory import Trajectory
from rig.quality.series import Floats, Mask

LEAST_EPISODES = 8
LEAST_TRUSTED = 3
WEIGHTS = {"pace": 1.0, "novelty": 0.3, "rare start": 0.6, "information": 0.7, "influence": 0.1}
_TRUSTED_INFLUENCE = 1.0
"""The weight of influence on episodes that somebody vouches for, rather than on all."""
_LEAST_SPREADS = dict.fromkeys(WEIGHTS, 0.1) | {"influence": 0.02}
_PENALTY = 12.0
_WEAKNESSES = {
    "pace": "slower than others from the same states",
    "novelty": "in states that others cover well",
    "information": "its actions are hard to foresee from its states",
    "influence": "it helps little on the trusted episodes",
}
_LEAST_OF_A_SCENE = 5


class Demonstration(NamedTuple):
    name: str
    trajectory: Trajectory
    task: str | None = None
    is_trusted: bool = False
    scene: str = ""
    """Its cell of the task's coverage, if one was prompted."""
    is_recovery: bool = False


class Rank(Struct, frozen=True):
    score: float
    reasons: list[Reason]
    merits: dict[str, float]
    """In standard deviations above the task's median, or its scene's."""
    is_rare: bool
    """It is a recovery, or of a thin scene."""
    weakness: str | None
    """What costs it most, if that is much and yet no reason."""


class RankedTask(NamedTuple):
    demonstrations: list[Demonstration]
    task: Task | None = None
    ranks: Sequence[Rank] = ()
    note: str | None = None
    """Why there are no ranks."""


def _merits(task: Task, trusted: Mask) -> dict[str, Floats]:
    near, durations_s = neighbourhood(task), task.durations_s
    usual_s = np.median(durations_s)
    return {
        # Half by the clock and half against others in the same states, which excuses a far start.
        "pace": -(np.log(durations_s / usual_s) + 2 * near.extra_s / usual_s) / 2,
        "novelty": near.novelty,
        "rare start": start_rarity(task),
        "information": near.information,
        "influence": influence(task, Probe(task), trusted),
    }


def _usual(values: Floats, scenes: NDArray[np.str_]) -> Floats:
    """Returns the median of each episode's scene, since some are slower or harder for everybody."""
    usual = np.full(len(values), np.median(values))
    for scene in np.unique(scenes):
        if (own := scenes == scene).sum() >= _LEAST_OF_A_SCENE:
            usual[own] = np.median(values[own])
    return usual


def _standardised(values: Floats, scenes: NDArray[np.str_], least_spread: float) -> Floats:
    off = values - _usual(values, scenes)
    return np.asarray((off / max(float(spread(off)), least_spread)).clip(-3, 1.5))


def _rare(demonstrations: Sequence[Demonstration]) -> Mask:
    """A scene is thin with under half of the mean scene's episodes, as in the coverage report."""
    names, scene, counts = np.unique(
        [one.scene for one in demonstrations], return_inverse=True, return_counts=True
    )
    is_thin = (names != "") & (counts < counts.mean() / 2)
    return np.asarray(is_thin[scene] | [one.is_recovery for one in demonstrations])


def rank(task: Task, demonstrations: Sequence[Demonstration]) -> list[Rank]:
    """Takes at least `LEAST_EPISODES`, oldest first, and the `Task` of their trajectories."""
    is_rare = _rare(demonstrations)
    scenes = np.array([f"{one.is_recovery} {one.scene}" for one in demonstrations])
    costs: dict[str, Floats] = defaultdict(lambda: np.zeros(len(task)))
    reasons = [list[Reason]() for _ in demonstrations]
    for kind, severity, text, harmless in faults(task, [one.name for one in demonstrations]):
        if kind not in ("late", "near duplicate"):  # which no scene excuses
            severity = severity - _usual(severity, scenes).clip(min=0)
        if kind in OF_RARE_EPISODES:
            severity = severity * ~is_rare
        costs[f"below the limit: {kind}"] += _PENALTY * np.log1p((severity - harmless).clip(min=0))
        for episode in np.flatnonzero(severity >= 1).tolist():
            reasons[episode].append(Reason(kind, text(episode)))

    penalty = np.sum(list(costs.values()), axis=0)
    trusted, weights = np.array([one.is_trusted for one in demonstrations]), dict(WEIGHTS)
    if trusted.sum() >= LEAST_TRUSTED:
        weights["influence"] = _TRUSTED_INFLUENCE
    else:
        trusted = penalty <= np.median(penalty)
    merits = {
        name: _standardised(values, scenes, _LEAST_SPREADS[name])
        for name, values in _merits(task, trusted).items()
    }
    merits["rare start"] = merits["rare start"].clip(min=0)  # a common start is no fault
    merit = sum(weights[name] * merits[name] for name in merits) / np.hypot.reduce(
        list(weights.values())
    )
    # Few others are like a rare episode, so they can speak for it but not against it.
    merit = np.where(is_rare, np.maximum(merit, 0.5), merit)
    costs |= {text: -weights[name] * merits[name] * ~is_rare for name, text in _WEAKNESSES.items()}
    weaknesses, amounts = list(costs), np.array(list(costs.values()))
    is_weak = (amounts.max(axis=0) > 1) & np.array([not own for own in reasons])
    scores = 1 / (1 + np.exp((penalty - merit) / 3 - 1))
    return [
        Rank(
            round(float(scores[episode]), 4),
            reasons[episode],
            {name: round(float(values[episode]), 2) for name, values in merits.items()},
            bool(is_rare[episode]),
            weaknesses[amounts[:, episode].argmax()] if is_weak[episode] else None,
        )
        for episode in range(len(task))
    ]


def _robot(trajectory: Trajectory) -> object:
    """Equal for trajectories of the same columns, unless one has radians and one degrees."""
    peaks = np.sort(np.abs(trajectory.state).max(axis=0)) if trajectory.states else [0]
    sides = (trajectory.states, trajectory.actions)
    names = [tuple(column.name for column in columns) for columns in sides]
    return *names, bool(peaks[len(peaks) * 3 // 4] > MOST_RADIANS)


def rank_by_task(demonstrations: Sequence[Demonstration]) -> Iterator[RankedTask]:
    """Ranks each task by itself, and within it each kind of robot."""
    groups = defaultdict(list)
    for one in demonstrations:
        groups[one.task, _robot(one.trajectory)].append(one)
    for own in groups.values():
        if not own[0].trajectory.states:
            yield RankedTask(own, note="there are no joints or poses to judge by")
        elif len(own) < LEAST_EPISODES:
            lack = f"it takes {LEAST_EPISODES} episodes of one task, with the same joints and units"
            yield RankedTask(own, note=f"too little data to judge: {lack}")
        elif (task := Task([one.trajectory for one in own])).is_moving:
            yield RankedTask(own, task, rank(task, own))
        else:
            yield RankedTask(own, note="there is too little motion to judge by")
