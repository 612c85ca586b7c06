"""Public demonstrations for the trials, and ways to spoil them."""

import json
import os
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rig.quality.ranking.rank import Demonstration, rank
from rig.quality.ranking.task import Task
from rig.quality.ranking.trajectory import NumericStream, trajectory_of
from rig.streams import StreamSpec

DATA = Path(__file__).resolve().parents[3] / "shared/data/curation"
CR5 = os.environ.get("RIG_CR5_DATASET")
"""The folder `lerobot_data` of github.com/HuangJunkai2023/CR5_TCP_test; it needs no video."""


class Demos(NamedTuple):
    episodes: list
    """Pairs of states and actions."""
    rate_hz: float
    names: list | None = None

    def trajectories(self, episodes=None):
        return [self._trajectory(*pair) for pair in episodes or self.episodes]

    def ranks(self, episodes=None):
        trajectories = self.trajectories(episodes)
        named = [Demonstration(str(place), one) for place, one in enumerate(trajectories)]
        return rank(Task(trajectories), named)

    def _trajectory(self, state, action):
        t_ns, streams = np.rint(np.arange(len(state)) * 1e9 / self.rate_hz).astype(np.int64), []
        for role, values in (("state", state), ("command", action)):
            names = self.names or [f"j{column}" for column in range(values.shape[1])]
            spec = StreamSpec(kind="vector", role=role, names=names, rate_hz=self.rate_hz)
            streams.append(NumericStream(f"robot/{role}", spec, t_ns, values))
        return trajectory_of(streams, 0, (0, int(t_ns[-1])))


def _npz(name):
    arrays = np.load(DATA / name)
    parts = (
        np.split(arrays[key].astype(float), arrays["ends"][:-1]) for key in ("state", "action")
    )
    return list(zip(*parts, strict=True))


def _pusht(name):
    episodes = _npz(f"pusht/{name}.npz")
    for state, _ in episodes:
        state[:, 4] %= 2 * np.pi  # as gym-pusht reports it
    return Demos(episodes, 10)


def _lerobot(root, named):
    import pyarrow.parquet as pq

    info = json.loads((root / "meta/info.json").read_text())
    tables = map(pq.read_table, sorted(root.glob("data/*/*.parquet")))
    keys = "observation.state", "action"
    episodes = [tuple(np.array(table[key].to_pylist()) for key in keys) for table in tables]
    return Demos(episodes, info["fps"], info["features"]["action"]["names"][0] if named else None)


@cache
def load(name):
    match name:
        case "pusht":
            return _pusht("pusht206")
        case "pusht-356":
            return _pusht("pusht151_goal356")
        case "d3il":
            return Demos(_npz("d3il/avoiding.npz"), 10)  # it states no rate
        case "cr5":
            return _lerobot(Path(CR5), named=False)
        case "g1":
            return _lerobot(DATA / "g1_joints_v21", named=True)
        case "g1-first" | "g1-last":
            whole = load("g1")
            half = slice(50) if name == "g1-first" else slice(50, None)
            return whole._replace(episodes=whole.episodes[half])


def routes():
    """Returns the gap that each D3IL episode takes in each of three rows."""
    return np.load(DATA / "d3il/avoiding.npz")["route"]


def late(state, action, name, random):
    return state, action[(np.arange(len(action)) - random.integers(3, 6)).clip(min=0)]


def noisy(state, action, name, random):
    """Adds a tenth of each action's spread within the episode."""
    return state, action + random.standard_normal(action.shape) * 0.1 * action.std(axis=0)


def hesitant(state, action, name, random):
    """Stops three times for 1 to 2 s, while the sensors go on trembling."""
    repeats = np.ones(len(state), int)
    at = random.integers(len(state) // 10, len(state) * 9 // 10, 3)
    np.add.at(repeats, at, (random.uniform(1, 2, 3) * load(name).rate_hz).astype(int))
    tremble = 0.5 * np.median(np.abs(np.diff(state, 2, axis=0)), axis=0)
    held = np.repeat(repeats > 1, repeats)[:, None]
    state, action = (np.repeat(values, repeats, axis=0) for values in (state, action))
    return state + held * random.standard_normal(state.shape) * np.minimum(tremble, 0.2), action


def cut_short(state, action, name, random):
    end = int(len(state) * random.uniform(0.5, 0.7))
    return state[:end], action[:end]


def another_task(state, action, name, random):
    """Push-T has a second goal. The real arms have one task, so theirs is done backwards."""
    if name.startswith("pusht"):
        others = load("pusht" if name == "pusht-356" else "pusht-356").episodes
        return others[random.integers(len(others))]
    if name == "cr5":  # its actions are velocities, and a gripper
        return state[::-1], action[::-1] * [*[-1] * 6, 1]
    lead = 3  # steps by which G1's commands lead its joints
    return state[::-1], action[::-1][(np.arange(len(action)) + 2 * lead).clip(max=len(action) - 1)]


FAULTS = {fault.__name__: fault for fault in (late, noisy, hesitant, cut_short, another_task)}


def spoil(episodes, faults, share, name, random):
    """Returns the episodes with a share of them spoiled by the faults in turn, and which."""
    episodes, chosen = list(episodes), random.permutation(len(episodes))
    chosen = chosen[: round(share * len(episodes))]
    for turn, place in enumerate(chosen):
        episodes[place] = FAULTS[faults[turn % len(faults)]](*episodes[place], name, random)
    return episodes, np.isin(np.arange(len(episodes)), chosen)
