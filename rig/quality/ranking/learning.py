"""What an episode teaches: how predictable its actions are, and whom they help."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rig.quality.ranking.task import SAMPLES, Task, blocks, evenly, squared_distances
from rig.quality.ranking.trajectory import RATE_HZ
from rig.quality.series import Floats, Mask

_NEIGHBOURS = 5
_FEATURES = 128
_RIDGE = 0.016
_MOST_TRUSTED = 48


def against(
    count: int, references: NDArray[np.intp]
) -> Iterator[tuple[slice, tuple[NDArray[np.intp], ...]]]:
    """Yields blocks of episodes, each with the index of the pairs of an episode and itself.

    The index is for an array of the block's episodes, their samples, and the references.
    """
    for block in blocks(count):
        yield block, np.nonzero(np.arange(count)[block, None] == references)


def _flat(points: Floats) -> Floats:
    return points.reshape(-1, points.shape[-1])


def _without_own(pairs: Floats, own: tuple[NDArray[np.intp], ...], fill: float) -> Floats:
    pairs.reshape(len(pairs) // SAMPLES, SAMPLES, -1, SAMPLES)[own[0], :, own[1]] = fill
    return pairs


def _kth(distances: Floats, k: int) -> Floats:
    """Returns the k-th smallest of each row, and leaves the rows in another order."""
    distances.partition(k - 1, axis=1)
    return distances[:, k - 1, None]


class Neighbourhood(NamedTuple):
    """Means along each episode, of what the nearest samples of other episodes show."""

    information: Floats
    """Its share in the mutual information of states and actions, in nats."""
    novelty: Floats
    """The log of the distance to their states."""
    extra_s: Floats
    """How much longer it takes from here to the end than they do."""


def neighbourhood(task: Task) -> Neighbourhood:
    """The mutual information is by the estimator of Kraskov, Stögbauer and Grassberger."""
    states, chunks, references = task.samples.state, task.samples.chunk, task.references
    known_states, known_chunks = _flat(states[references]), _flat(chunks[references])
    left_s = task.durations_s[:, None] - task.samples.step / RATE_HZ
    found = np.empty((3, len(task)))
    for block, own in against(len(task), references):
        by_state = _without_own(squared_distances(_flat(states[block]), known_states), own, np.inf)
        by_chunk = _without_own(squared_distances(_flat(chunks[block]), known_chunks), own, np.inf)
        radius = _kth(np.maximum(by_state, by_chunk), _NEIGHBOURS)
        counts = [np.count_nonzero(near <= radius, axis=1) for near in (by_state, by_chunk)]
        nats = np.log(_NEIGHBOURS * len(known_states) / counts[0] / counts[1])
        reach = _kth(by_state.copy(), 2 * _NEIGHBOURS)
        is_near = (by_state <= reach).astype(np.float32)
        their_s = is_near @ left_s[references].ravel().astype(np.float32) / is_near.sum(axis=1)
        each = nats, np.log(reach[:, 0] + 1e-4) / 2, left_s[block].ravel() - their_s
        found[:, block] = np.reshape(each, (3, -1, SAMPLES)).mean(axis=2)
    return Neighbourhood(*found)


class Probe:
    """A small policy: ridge regression on random features, from state and velocity to a chunk."""

    def __init__(self, task: Task) -> None:
        samples, random = task.samples, np.random.default_rng(0)
        seen = np.concatenate([samples.state, 0.5 * samples.velocity], axis=2)
        weights = 1.5 * random.standard_normal((seen.shape[2], _FEATURES), np.float32)
        phases = random.uniform(0, 2 * np.pi, _FEATURES).astype(np.float32)
        waves = np.cos(seen @ weights + phases) * np.float32((2 / _FEATURES) ** 0.5)
        self.features = np.concatenate([waves, seen, np.ones_like(seen[..., :1])], axis=2)
        self.chunks = samples.chunk

    def sums(self, episodes: NDArray[np.intp]) -> Floats:
        """Returns the normal equations of some episodes. Those of several sets add up."""
        features = _flat(self.features[episodes])
        both = np.hstack([features, _flat(self.chunks[episodes])])
        return np.asarray(features.T @ both, np.float64)

    def fit(self, sums: Floats) -> Floats:
        size = len(sums)
        ridge = np.eye(size) * _RIDGE * sums[-1, size - 1] ** 0.5  # that is the samples' count
        weights: Floats = np.linalg.solve(sums[:, :size] + ridge, sums[:, size:]).astype(np.float32)
        return weights

    def residuals(self, weights: Floats, episodes: NDArray[np.intp] | slice) -> Floats:
        return np.asarray(self.chunks[episodes] - self.features[episodes] @ weights)


def _directions(points: Floats) -> Floats:
    return np.asarray(points / (np.linalg.norm(points, axis=-1, keepdims=True) + 1e-9))


def influence(task: Task, probe: Probe, trusted: Mask) -> Floats:
    """Returns how well each episode's gradients agree with those of the trusted episodes.

    Each sample counts with the validation sample that it helps most, never one of its own episode.
    """
    validation = np.flatnonzero(trusted)[evenly(int(trusted.sum()), _MOST_TRUSTED)]
    residuals = _directions(probe.residuals(probe.fit(probe.sums(task.references)), slice(None)))
    features = _directions(probe.features - probe.features.mean(axis=(0, 1)))
    known_features, known_residuals = _flat(features[validation]), _flat(residuals[validation])
    means = np.empty(len(task))
    for block, own in against(len(task), validation):
        # A linear policy's gradient is the outer product of the two, so their cosines multiply.
        cosines = _flat(features[block]) @ known_features.T
        cosines *= _flat(residuals[block]) @ known_residuals.T
        means[block] = _without_own(cosines, own, 0).max(axis=1).reshape(-1, SAMPLES).mean(axis=1)
    return means
