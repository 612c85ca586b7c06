"""What a page draws of a task: its starts, grasps and paths, each flattened onto a plane."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rig.analysis.curation.comparison import Places
from rig.analysis.curation.landmarks import GRASP, START, arm_columns, landmarks
from rig.quality.ranking.task import Task, evenly
from rig.quality.series import Floats

PATHS = "paths"
_MOST_POINTS, _MOST_PATHS = 150, 12


class Map(NamedTuple):
    axes: list[str]
    """The column that counts most along each of the two."""
    by_batch: dict[str, Floats]
    """Points; or for paths, a row of points for each."""
    partings: dict[str, Floats]
    """Of each divergent batch, the point of each of its paths at which they part."""


def _flattened(points: Floats, columns: list[str]) -> tuple[Floats, list[str]]:
    """Projects onto the two directions of most spread."""
    points = np.concatenate([points, np.zeros_like(points[..., :1])], axis=-1)  # there may be one
    rows = points.reshape(-1, points.shape[-1])
    axes = np.linalg.eigh(np.cov(rows.T))[1][:, :-3:-1] if len(columns) > 2 else np.eye(3, 2)
    axes = axes[: points.shape[-1]]
    leading = np.abs(axes).argmax(axis=0)
    axes = axes * np.sign(axes[leading, [0, 1]])
    return points @ axes, [[*columns, ""][column] for column in leading]


def maps(
    task: Task, members: Mapping[str, Places], parts_at: Mapping[str, float]
) -> dict[str, Map]:
    """Returns them under `START`, `GRASP` if there is a gripper, and `PATHS`.

    `parts_at` has for each divergent batch a share of an episode's time in motion.
    """
    arm, found = arm_columns(task), landmarks(task)
    sources = {name: (*found[name], _MOST_POINTS) for name in (START, GRASP) if name in found}
    names = [task.columns[column].name for column in arm]
    sources[PATHS] = np.arange(len(task)), task.paths[:, :, arm], names, _MOST_PATHS
    drawn = {}
    for title, (episodes, points, columns, most) in sources.items():
        flat, axes = _flattened(points, columns)
        drawn[title] = Map(axes, {}, {})
        for name, places in members.items():
            own = np.flatnonzero(np.isin(episodes, places))
            own = own[evenly(len(own), most)]
            drawn[title].by_batch[name] = flat[own]
            if title == PATHS and name in parts_at:
                steps = task.phase_steps[own]
                phases = np.abs(steps - parts_at[name] * steps[:, -1:]).argmin(axis=1)
                drawn[title].partings[name] = flat[own, phases]
    return drawn
