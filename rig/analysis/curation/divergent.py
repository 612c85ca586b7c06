"""Whether a batch acts otherwise than the others in the same states, and where in the task."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from rig.analysis.curation.comparison import Comparison, Places, Sides
from rig.quality.ranking.task import SAMPLES, Task, blocks, spread, squared_distances
from rig.quality.series import Floats

STAGES = 8
FALSE_ALARMS = 0.005
_MATTERS_FROM = 0.25
_ALWAYS_MATTERS_FROM = 0.5
_DRIFT_SPREADS = 3


class Divergence(Struct, frozen=True):
    gap: float
    """How much more its actions differ from the others' than each side's do among themselves,
    at the worst stage, as a share of the usual difference between two episodes."""
    usual_gap: float | None
    """That of ordinary batches."""
    is_divergent: bool
    stage: tuple[float, float]
    """Where the paths part, as shares of an episode's time in motion."""
    at_s: float
    """The same, as the median time into the batch's episodes."""


class Disagreements:
    """For each pair of some episodes, how their actions differ where their states are close."""

    def __init__(self, task: Task, episodes: Places) -> None:
        self._task, self._episodes, count = task, episodes, len(episodes)
        states, chunks = task.samples.state[episodes], task.samples.chunk[episodes]
        apart, differences = np.empty((2, count, SAMPLES, count), np.float32)
        by_sample = states.transpose(1, 0, 2).reshape(SAMPLES * count, -1)
        for block in blocks(count):
            distances = squared_distances(states[block].reshape(-1, states.shape[2]), by_sample)
            distances = distances.reshape(-1, SAMPLES, SAMPLES, count)
            apart[block] = np.sqrt(distances.min(axis=2))
            theirs = chunks[np.arange(count), distances.argmin(axis=2)]
            differences[block] = np.linalg.norm(chunks[block, :, None] - theirs, axis=3)
        apart[np.arange(count), :, np.arange(count)] = 1e3
        reach = max(float(np.quantile(apart[::2, ::4], 0.25)), 0.1)
        weights = np.exp(-((apart / reach) ** 2))
        # Nearer states have likelier actions, which must not make a tight batch seem a school.
        mean_apart, usual = (np.average(x, weights=weights + 1e-12) for x in (apart, differences))
        apart -= mean_apart
        slope = (weights * apart * differences).sum() / ((weights * apart**2).sum() + 1e-9)
        excess = (differences - usual - np.maximum(slope, 0) * apart) / np.maximum(usual, 0.05)
        self._weights, self._excess = (
            pairs.reshape(count, STAGES, -1, count).mean(axis=2).transpose(1, 0, 2).copy()
            for pairs in (weights, weights * excess)
        )

    def _gaps(self, masks: Sides) -> Floats:
        """Returns the energy distance of the two sides' actions, for each stage and row."""

        def means(side: NDArray[np.float32]) -> list[Floats]:
            weights, excess = side @ self._weights, side @ self._excess
            # A few pairs' worth of no difference, so that states that hardly meet say nothing.
            return [(excess * to).sum(axis=2) / ((weights * to).sum(axis=2) + 5) for to in masks]

        (within, across), (back, among_others) = map(means, masks)
        return np.asarray((across + back - within - among_others) / 2)

    def divergence(self, whole: Comparison) -> Divergence | None:
        comparison, count = whole.among(self._episodes), len(self._episodes)
        if not comparison.is_possible:
            return None
        gaps = self._gaps(comparison.masks([comparison.batch], count))[:, 0]
        gap, least, usual = float(gaps.max()), _MATTERS_FROM, None
        if comparison.runs:
            of_runs = self._gaps(comparison.masks(comparison.runs, count)).max(axis=0)
            usual = float(np.median(of_runs))
            drift = usual + _DRIFT_SPREADS * float(spread(of_runs))
            least = float(np.clip(drift, _MATTERS_FROM, _ALWAYS_MATTERS_FROM))
        is_divergent = gap > least and bool(
            (self._gaps(comparison.shuffled(count)).max(axis=0) >= gap).mean() < FALSE_ALARMS
        )
        stage = int(np.argmax(gaps >= min(gap, 0.6 * gap)))
        at_s = np.median(
            [
                self._task.seconds(
                    episode, (stage + 0.5) / STAGES * len(self._task.states[episode])
                )
                for episode in whole.batch.tolist()
            ]
        )
        shares = stage / STAGES, (stage + 1) / STAGES
        return Divergence(
            round(gap, 2), usual and round(usual, 2), is_divergent, shares, round(float(at_s), 1)
        )
