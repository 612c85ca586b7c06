"""A batch beside the episodes that it is judged against, and what chance and drift would give."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rig.quality.ranking.task import evenly

LEAST_OF_A_BATCH = 5
_SHUFFLES = 600
_RUN_EPISODES, _MOST_RUNS = 10, 24

Places = NDArray[np.intp]
Sides = tuple[NDArray[np.float32], NDArray[np.float32]]
"""For some batches, a row of zeros and ones each; and one for the episodes that each is against."""


@dataclass(frozen=True)
class Comparison:
    """Both hold places in a task, in the order of recording."""

    batch: Places
    others: Places

    def among(self, places: Places) -> Self:
        """Returns it for those of the sorted places that it has, numbered as they are."""
        return type(self)(
            *(np.flatnonzero(np.isin(places, own)) for own in (self.batch, self.others))
        )

    @property
    def is_possible(self) -> bool:
        return min(len(self.batch), len(self.others)) >= LEAST_OF_A_BATCH

    @property
    def interleaved(self) -> int:
        """How many of the others were recorded among the bulk of the batch."""
        return int(np.ptp(np.searchsorted(self.others, np.quantile(self.batch, [0.1, 0.9]))))

    @cached_property
    def runs(self) -> list[Places]:
        """Batches of the others that each span as short a time as this one does.

        They differ as ordinary batches do, by drift as well as by chance.
        """
        size = min(_RUN_EPISODES, len(self.batch), len(self.others) // 3)
        if size < LEAST_OF_A_BATCH:
            return []
        span = min(size + self.interleaved, len(self.others))
        firsts = evenly(len(self.others) - size + 1, min(_MOST_RUNS, 2 * len(self.others) // size))
        firsts = firsts * (len(self.others) - span) // (len(self.others) - size)
        random = np.random.default_rng(0)
        return [np.sort(random.choice(self.others[at : at + span], size, False)) for at in firsts]

    def masks(self, batches: list[Places], count: int) -> Sides:
        """Each batch is set against the others without it."""
        inside, outside = np.zeros((2, len(batches), count), np.float32)
        outside[:, self.others] = 1
        for row, places in enumerate(batches):
            inside[row, places], outside[row, places] = 1, 0
        return inside, outside

    def shuffled(self, count: int, size: int | None = None) -> Sides:
        """Returns those of batches that are drawn at random from both sides."""
        both, size = np.concatenate([self.batch, self.others]), size or len(self.batch)
        keys = np.random.default_rng(0).random((_SHUFFLES, len(both)), np.float32)
        inside, outside = np.zeros((2, _SHUFFLES, count), np.float32)
        inside[:, both] = keys <= np.partition(keys, size - 1, axis=1)[:, size - 1, None]
        outside[:, both] = 1 - inside[:, both]
        return inside, outside
