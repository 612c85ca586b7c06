"""Where each episode starts, where it grasps, how it gets there, and what it first sees."""

from typing import NamedTuple

import numpy as np

from rig.analysis.curation.comparison import Places
from rig.quality.ranking.task import Task, principal
from rig.quality.series import Floats

START, GRASP, APPROACH, PICTURE = "start pose", "grasp point", "approach direction", "first picture"
_APPROACH_SHARE = 0.1  # of the path, before the grasp
_LEAST_CLOSING = 0.3  # of the gripper's usual travel


class Landmark(NamedTuple):
    episodes: Places
    """Those that have it."""
    points: Floats
    columns: list[str]
    """The names of the points' columns, if they have any."""


def _is_switched(task: Task, values: list[Floats]) -> bool:
    pooled = np.concatenate([values[i] for i in task.references])
    return bool(np.ptp(pooled) and np.isin(pooled, [pooled.min(), pooled.max()]).mean() > 0.9)


def _gripper(task: Task) -> list[Floats]:
    """Returns each episode's opening: the mean of the gripper columns that travel most."""
    sides = [(task.trajectories[0].actions, task.actions), (task.columns, task.states)]
    for columns, values in sides:
        if (named := np.array([column.is_gripper for column in columns])).any():
            travel = np.median([np.ptp(values[i], axis=0) for i in task.references], axis=0) * named
            openings = [own[:, named & (travel >= travel.max() / 2)].mean(axis=1) for own in values]
            break
    else:  # converters often leave it unnamed, as a last action that is only ever on or off
        openings = [own[:, -1] for own in task.actions]
        if not _is_switched(task, openings):
            return []
    # A switch's 1 means open on some robots and closed on others; it starts open.
    return [-np.abs(own - own[0]) for own in openings] if _is_switched(task, openings) else openings


def grasp_steps(task: Task) -> dict[int, int]:
    """Returns by episode the step at which its gripper first closes."""
    closings = [np.maximum.accumulate(opening) - opening for opening in _gripper(task)]
    if not closings:
        return {}
    least = max(_LEAST_CLOSING * float(np.median([closing.max() for closing in closings])), 0.1)
    return {
        episode: int(np.argmax(closing > least))
        for episode, closing in enumerate(closings)
        if closing.max() > least
    }


def arm_columns(task: Task) -> Places:
    """Returns the states that are not of a gripper, unless there are no others."""
    of_the_arm = np.flatnonzero([not column.is_gripper for column in task.columns])
    return of_the_arm if len(of_the_arm) else np.arange(len(task.columns))


def _pictures(task: Task) -> Landmark:
    episodes = np.flatnonzero([len(one.first_picture) for one in task.trajectories])
    if not len(episodes):
        return Landmark(episodes, np.empty((0, 1)), [])
    grey = np.array(
        [np.frombuffer(task.trajectories[i].first_picture, "u1") for i in episodes.tolist()]
    )
    # Without the room's brightness, and in units where a few grey levels are no change.
    levels = (grey - grey.mean(axis=1, keepdims=True)) / 32
    return Landmark(episodes, principal(levels) * np.sqrt(levels.var(axis=0).mean()), [])


def landmarks(task: Task) -> dict[str, Landmark]:
    """Returns those that most episodes have."""
    arm, grasps = arm_columns(task), grasp_steps(task)
    names, grasping = [task.columns[i].name for i in arm], np.array(list(grasps), np.intp)
    points, headings = np.empty((2, len(grasps), len(arm)))
    for row, (episode, step) in enumerate(grasps.items()):
        state, way = task.states[episode][:, arm], task.travelled[episode]
        points[row] = state[step]
        move = state[step] - state[np.searchsorted(way, way[step] - _APPROACH_SHARE * way[-1])]
        headings[row] = move / (np.linalg.norm(move) + 1e-9)
    found = {
        START: Landmark(np.arange(len(task)), task.paths[:, 0, arm], names),
        GRASP: Landmark(grasping, points, names),
        APPROACH: Landmark(grasping, headings, names),
        PICTURE: _pictures(task),
    }
    return {name: one for name, one in found.items() if 2 * len(one.episodes) > len(task)}
