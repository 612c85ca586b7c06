"""The steps of many episodes as one sequence, as a data loader wants them."""

import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from rig.episode.folder import find_episodes, oldest_first
from rig.episode.layout import Times
from rig.episode.reader import Episode, Step
from rig.errors import RigError


def _kept_steps(episode: Episode) -> Times:
    (start_ns, stop_ns), steps = episode.kept_ns, episode.steps
    return np.flatnonzero(steps.valid & (steps.t_ns >= start_ns) & (steps.t_ns <= stop_ns))


@lru_cache(maxsize=256)  # bounds each worker's memory, whatever the size of the dataset
def _opened(path: Path, episode_id: str) -> tuple[Episode, Times]:
    episode = Episode(path)
    return episode, _kept_steps(episode)


class Dataset:
    """The valid steps of a folder's usable episodes, oldest first. Safe to fork and to pickle."""

    def __init__(
        self,
        folder: str | os.PathLike[str],
        streams: Sequence[str] | None = None,
        usable_only: bool = True,
    ) -> None:
        everything = oldest_first(map(Episode, find_episodes(folder)))
        episodes = [episode for episode in everything if episode.usable or not usable_only]
        for episode in episodes:
            if missing := set(streams or ()) - episode.streams.keys():
                raise RigError(f"{episode.path} has no stream {', '.join(sorted(missing))}")
        self.paths = [episode.path for episode in episodes]
        self._ids = [episode.id for episode in episodes]
        self._streams = streams
        self._starts = np.cumsum([0, *(len(_kept_steps(episode)) for episode in episodes)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def locate(self, item: int) -> tuple[Episode, int]:
        """The episode and the step behind an item."""
        item = range(len(self))[item]
        which = int(np.searchsorted(self._starts, item, side="right")) - 1
        episode, valid_steps = _opened(self.paths[which], self._ids[which])
        return episode, int(valid_steps[item - self._starts[which]])

    def __getitem__(self, item: int) -> Step:
        episode, step = self.locate(item)
        return episode.steps.read(step, self._streams or episode.streams)
