"""Shuffles a dataset's items so that a decoded group of frames serves all that need it.

A frame can only be decoded after those before it in its group. So the dataset is cut into short
runs of steps, the runs are shuffled, and many are read side by side, an item from each in turn.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rig.catalog.items import EpisodeItems, Item
from rig.episode.h264 import GROUP_FRAMES, to_rgb
from rig.episode.layout import Times
from rig.episode.stream import Stream
from rig.errors import RigError
from rig.streams import StreamSpec

try:
    import torch
    from torch.utils.data import IterableDataset, get_worker_info
except ImportError:  # a trainer of another kind iterates by itself
    torch, IterableDataset, get_worker_info = None, object, lambda: None

# The cameras' groups do not begin together, so a run decodes about two frames that it does not use.
RUN_STEPS = 2 * GROUP_FRAMES
_MOST_OPEN_RUNS = 256
_MOST_WORKERS = 1024


class _Run:
    """The items of consecutive steps. A decoded frame is kept until its last use."""

    def __init__(self, items: EpisodeItems, steps: Times) -> None:
        self._items = items
        self._left = [(step, items.images(step)) for step in steps[::-1].tolist()]
        self._uses = Counter(
            (name, sample)
            for _, images in self._left
            for name, samples in images.items()
            for sample in set(samples)
        )
        self._frames: dict[tuple[str, int], NDArray[Any]] = {}

    def __bool__(self) -> bool:
        return bool(self._left)

    def pop(self) -> Item:
        return self._items.item(*self._left.pop(), self._read)

    def _read(self, stream: Stream, sample: int, out: NDArray[Any]) -> None:
        if stream.metadata.encoding != "h264":
            stream.read_into(sample, out)
            return
        if (key := (stream.name, sample)) not in self._frames:
            first = sample - sample % GROUP_FRAMES
            for index in range(first, first + GROUP_FRAMES):
                if self._uses[stream.name, index]:
                    self._frames[stream.name, index] = stream.i420(index)
        self._uses[key] -= 1
        to_rgb(self._frames[key] if self._uses[key] else self._frames.pop(key), out)


class Shuffled(IterableDataset):  # type: ignore[misc]
    """Every item of a dataset once, in another order each time that it is iterated.

    Each worker of a DataLoader reads a share of its own.
    """

    def __init__(
        self,
        episode_bounds: Times,
        steps_of: Callable[[int, int], tuple[EpisodeItems, Times]],
        colour_windows: list[tuple[StreamSpec, Times]],
        seed: int,
        buffer_mb: float,
    ) -> None:
        if not 0 < buffer_mb < math.inf:
            raise RigError(f"buffer_mb is {buffer_mb}; give the megabytes that a worker may hold")
        self._bounds, self._steps_of, self._seed = episode_bounds, steps_of, seed
        run_bytes = sum(
            # At most what lies between a window's ends, and the rest of the last one's group.
            min(int(np.ptp(offsets)) + GROUP_FRAMES, len(offsets) * RUN_STEPS)
            * (spec.width * spec.height * 3 // 2)
            for spec, offsets in colour_windows
        )
        self._run_steps = RUN_STEPS if run_bytes else 1
        self._open_runs = int(np.clip(buffer_mb * 1e6 // max(run_bytes, 1), 1, _MOST_OPEN_RUNS))
        # A loader starts its workers anew for each epoch, so they count epochs in shared memory.
        self._epochs = [0] if torch is None else torch.zeros(_MOST_WORKERS).long().share_memory_()

    def __len__(self) -> int:
        return int(self._bounds[-1])

    def _share(self, worker: int, workers: int) -> NDArray[np.int64]:
        """Returns a worker's runs, as first item and end. It is the same in every epoch, so that
        workers need not agree on which epoch it is."""
        firsts = [np.arange(*pair, self._run_steps) for pair in pairwise(self._bounds)]
        cuts = np.concatenate([*firsts, self._bounds[-1:]])
        runs = np.column_stack([cuts[:-1], cuts[1:]])
        return np.random.default_rng(self._seed).permutation(runs)[worker::workers]

    def __iter__(self) -> Iterator[Item]:
        info = get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        random = np.random.default_rng([self._seed, worker, int(self._epochs[worker])])
        self._epochs[worker] += 1
        return self._interleaved(random.permutation(self._share(worker, workers)), random)

    def _interleaved(self, runs: NDArray[np.int64], random: np.random.Generator) -> Iterator[Item]:
        # Runs that began together would all decode in the same batches. So the first ones begin
        # midway, and what they skip comes last.
        firsts, ends = runs[: self._open_runs].T
        cuts = random.integers(firsts, ends)
        runs = np.vstack([np.c_[cuts, ends], runs[self._open_runs :], np.c_[firsts, cuts]])
        waiting = (_Run(*self._steps_of(first, end)) for first, end in runs if first < end)
        reading: list[_Run] = []
        while reading := [*reading, *islice(waiting, self._open_runs - len(reading))]:
            for place in random.permutation(len(reading)):
                yield reading[place].pop()
            reading = list(filter(None, reading))
