"""The steps of many episodes as one sequence, as a data loader wants them."""

import operator
import warnings
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rig.catalog.listing import Damage, catalogue
from rig.episode.layout import Times
from rig.episode.reader import Episode, Step
from rig.errors import DamagedError, RigError
from rig.storage.location import Address, Location, each, locate


def _kept_steps(episode: Episode, start_ns: int, stop_ns: int) -> Times:
    steps = episode.steps
    return np.flatnonzero(steps.valid & (steps.t_ns >= start_ns) & (steps.t_ns <= stop_ns))


@lru_cache(maxsize=256)  # bounds each worker's memory, whatever the size of the dataset
def _opened(path: Location, episode_id: str, *kept_ns: int) -> tuple[Episode, Times]:
    episode = Episode(path)
    return episode, _kept_steps(episode, *kept_ns)


def _count_steps(path: Location, kept_ns: list[int], wanted: set[str]) -> int | Damage:
    """Reads each stream's last sample too: a file that is cut short must not end a training run."""
    try:
        episode = Episode(path)
        if missing := wanted - episode.streams.keys():
            raise RigError(f"{path} has no stream {', '.join(sorted(missing))}")
        # Not of a remote episode, whose manifest is written last and whose files arrive whole.
        for name in (wanted or episode.streams) if isinstance(path, Path) else ():
            episode.steps.index(name)
            if count := len(stream := episode.streams[name]):
                stream.encoded(count - 1, count)
        return len(_kept_steps(episode, *kept_ns))
    except (DamagedError, OSError) as error:
        return Damage(str(path), str(error))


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
    An episode that is found damaged is left out with a warning, and is listed in `damaged`.
    Labels count as they were when it was made, so a review cannot shift a running training's items.
    """

    def __init__(
        self,
        folder: Address,
        streams: Sequence[str] | None = None,
        usable_only: bool = True,
        windows: Mapping[str, Sequence[int]] | None = None,
    ) -> None:
        self._windows = {name: _offsets(name, it) for name, it in (windows or {}).items()}
        listing = catalogue(folder)
        entries = [it for it in listing.distinct() if it.standing.usable or not usable_only]
        kept_ns = {locate(entry.path): entry.standing.kept_ns for entry in entries}
        paths, wanted = list(kept_ns), {*(streams or ()), *self._windows}
        counts = each(lambda path: _count_steps(path, kept_ns[path], wanted), paths)
        self.damaged = listing.damaged + [it for it in counts if isinstance(it, Damage)]
        whole = {n: count for n, count in enumerate(counts) if isinstance(count, int)}
        if self.damaged and not whole:
            raise DamagedError(f"{locate(folder)} has nothing to read: {self.damaged[0].reason}")
        for damage in self.damaged:
            warnings.warn(f"an episode is left out: {damage.reason}", stacklevel=2)
        self.paths = [paths[n] for n in whole]
        self._keys = [(entries[n].id, *kept_ns[paths[n]]) for n in whole]
        self._streams, self._starts = streams, np.cumsum([0, *whole.values()])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def locate(self, item: int) -> tuple[Episode, int]:
        """The episode and the step behind an item."""
        episode, _, step = self._find(item)
        return episode, step

    def _find(self, item: int) -> tuple[Episode, Times, int]:
        item = range(len(self))[item]
        which = int(np.searchsorted(self._starts, item, side="right")) - 1
        episode, kept = _opened(self.paths[which], *self._keys[which])
        return episode, kept, int(kept[item - self._starts[which]])

    def __getitem__(self, item: int) -> Step:
        episode, kept, step = self._find(item)
        single = self._streams or (() if self._windows else episode.streams)
        sample = episode.steps.read(step, (name for name in single if name not in self._windows))
        for name, offsets in self._windows.items():
            sample |= _window(episode, kept, name, step, offsets)
        return sample
