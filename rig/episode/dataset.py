"""The steps of many episodes as one sequence, as a data loader wants them."""

import operator
import os
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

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


def _window(episode: Episode, kept: Times, name: str, step: int, offsets: Times) -> Step:
    """Padding repeats the nearest real sample towards `step`, or is zeros if there is none."""
    stream, index = episode.streams[name], episode.steps.index(name)
    wanted = step + offsets
    place = np.searchsorted(kept, wanted).clip(max=len(kept) - 1)
    is_pad = (kept[place] != wanted) | (index[kept[place]] < 0)
    real = kept[index[kept] >= 0]
    window: NDArray[Any]
    if len(real):
        earlier = (np.searchsorted(real, wanted, side="right") - 1).clip(min=0)
        later = np.searchsorted(real, wanted).clip(max=len(real) - 1)
        # History never borrows from after the step.
        source = real[np.where(offsets < 0, later, earlier)]
        samples, spread = np.unique(index[source], return_inverse=True)  # decode each once
        window = stream[samples][spread]
        window[source > np.maximum(wanted, step)] = 0
    else:
        window = np.zeros((len(offsets), *stream.spec.shape), stream.spec.dtype)
    return {name: window, f"{name}_is_pad": is_pad}


def _offsets(name: str, offsets: Sequence[int]) -> Times:
    try:
        if whole := [operator.index(offset) for offset in offsets]:
            return np.array(whole, np.int64)
    except TypeError:
        pass
    raise RigError(f"the window of {name} is {offsets!r}; give whole steps, such as range(-1, 1)")


class Dataset:
    """The valid steps of a folder's usable episodes, oldest first. Safe to fork and to pickle.

    `windows` gives streams as offsets in steps from the item's own. Such a stream gains a first
    axis, and `<stream>_is_pad` marks the places beyond the episode, invalid or without a sample.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        streams: Sequence[str] | None = None,
        usable_only: bool = True,
        windows: Mapping[str, Sequence[int]] | None = None,
    ) -> None:
        self._windows = {name: _offsets(name, it) for name, it in (windows or {}).items()}
        everything = oldest_first(map(Episode, find_episodes(folder)))
        episodes = [episode for episode in everything if episode.usable or not usable_only]
        for episode in episodes:
            if missing := {*(streams or ()), *self._windows} - episode.streams.keys():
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
        single = self._streams or (() if self._windows else episode.streams)
        sample = episode.steps.read(step, (name for name in single if name not in self._windows))
        kept = _opened(episode.path, episode.id)[1]
        for name, offsets in self._windows.items():
            sample |= _window(episode, kept, name, step, offsets)
        return sample
