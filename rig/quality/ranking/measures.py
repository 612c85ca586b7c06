"""Plain measures of each episode of a task, in units that a person can check."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rig.quality.ranking.task import PHASES, Task, blocks, principal, spread, squared_distances
from rig.quality.ranking.trajectory import RATE_HZ
from rig.quality.series import Floats, resample, runs

_MOST_LAG_STEPS = 10
_LEAST_CORRELATION = 0.4
_SHORTEST_PAUSE_STEPS = 5
_PAUSE_SHARE = 0.04  # of the task's usual speed
_DUPLICATE_SHARE = 0.1
_MOST_VOUCHING = 2.5  # in log odds
_MIDWAY = np.array([0.3, 0.45, 0.6, 0.75])


class Pauses(NamedTuple):
    total_s: float
    longest: tuple[int, int]
    """Its first and last step."""


def _lagged_products(sent: Floats, moved: Floats) -> Floats:
    """Returns the sum of `sent[t] * moved[t + lag]` for each lag."""
    padded = np.pad(moved, ((_MOST_LAG_STEPS, _MOST_LAG_STEPS), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, len(sent), axis=0)
    return np.asarray(np.einsum("lct,tc->l", windows, sent))


def lags_s(task: Task) -> Floats:
    """Returns how long each episode's motion follows its actions, or NaN where it does not."""
    is_position = task.commanded.any(axis=0)
    moved = [np.diff(state, axis=0) for state in task.states]
    sent = [np.where(is_position, np.diff(action, axis=0), action[1:]) for action in task.actions]
    # Each action goes with the state whose motion it explains best, at once or a little later.
    all_sent, all_moved = (
        np.concatenate([one[i] for i in task.references]) for one in (sent, moved)
    )
    all_sent = (all_sent - all_sent.mean(axis=0)) / (all_sent.std(axis=0) + 1e-9)
    all_moved = all_moved / (all_moved.std(axis=0) + 1e-9)
    soon = np.mean([np.roll(all_moved, -lag, axis=0) for lag in (0, 1, 2)], axis=0)
    fits = all_sent.T @ soon / len(all_sent)
    driven = np.abs(fits).argmax(axis=1)
    fit = fits[np.arange(len(driven)), driven]
    weights = np.sign(fit) * (np.abs(fit) > _LEAST_CORRELATION)
    # A gripper that closes on something stops short of its command, and so seems early.
    weights *= [not column.is_gripper for column in task.trajectories[0].actions]
    lags = np.full(len(task), np.nan)
    for episode, (own_sent, own_moved) in enumerate(zip(sent, moved, strict=True)):
        own_sent, own_moved = own_sent * weights, own_moved[:, driven] * np.abs(weights)
        products = _lagged_products(own_sent, own_moved)
        best = int(products[1:-1].argmax()) + 1
        before, at, after = products[best - 1 : best + 2]
        if at > _LEAST_CORRELATION * np.linalg.norm(own_sent) * np.linalg.norm(own_moved):
            between = np.clip((after - before) / max(2 * (2 * at - before - after), 1e-12), -1, 1)
            lags[episode] = (best - _MOST_LAG_STEPS + between) / RATE_HZ
    return lags


def roughness(task: Task) -> Floats:
    """Returns the usual size of the actions' third difference, as a share of their spread.

    A median in time, since a skilled operator moves in bursts too, but is smooth between them.
    """
    sizes = np.zeros(len(task))
    for episode, (action, speed) in enumerate(zip(task.actions, task.speeds, strict=True)):
        jerk = np.linalg.norm(np.diff(action, 3, axis=0), axis=1)[~task.is_still(speed[2:-1])]
        sizes[episode] = np.sort(jerk)[len(jerk) // 3] if len(jerk) else 0
    return sizes


def pauses(task: Task) -> list[Pauses]:
    found = []
    for speed in task.speeds:
        firsts, lasts = runs(speed < _PAUSE_SHARE * task.usual_speed)
        kept = lasts - firsts + 1 >= _SHORTEST_PAUSE_STEPS
        # The speed is taken over some steps, so a pause shows shorter than it is.
        firsts, lasts = firsts[kept] - 1, lasts[kept] + 2
        lengths = lasts - firsts
        longest = (firsts[lengths.argmax()], lasts[lengths.argmax()]) if kept.any() else (0, 0)
        found.append(Pauses(lengths.sum() / RATE_HZ, longest))
    return found


def _surprise(values: Floats, sample: Floats, least_spread: Floats) -> Floats:
    """Returns minus the log density of each value under a Student's t that fits the sample."""
    middle, width = np.median(sample, axis=0), np.maximum(spread(sample), least_spread)
    return np.asarray(np.log(width) + 2.5 * np.log1p(((values - middle) / width) ** 2 / 4))


def unfinished(task: Task) -> Floats:
    """Returns the log odds that each episode's end is like the middle of others, not their ends.

    It weighs the state, how far that is from the start, the time and the way so far.
    """

    def at(episode: int, steps: NDArray[np.intp]) -> Floats:
        state = task.states[episode]
        so_far = np.log([(steps + 1) / RATE_HZ, task.travelled[episode][steps] + 0.1]).T
        return np.hstack([state[steps], state[steps] - state[0], so_far])

    ends = np.concatenate([at(i, np.array([len(s) - 1])) for i, s in enumerate(task.states)])
    middles = np.concatenate(
        [at(i, (_MIDWAY * len(task.states[i])).astype(np.intp)) for i in task.references]
    )
    least_spread = np.append(np.full(ends.shape[1] - 2, 0.03), [0.1, 0.1])
    odds = _surprise(ends, ends, least_spread) - _surprise(ends, middles, least_spread)
    # No column vouches for the rest: a gripper may be done long before the arm is.
    odds = odds.clip(min=-_MOST_VOUCHING)
    # The columns move together, so they count as two witnesses, each by how well it tells.
    telling = np.maximum(-np.median(odds[:, :-2], axis=0), 0) ** 2
    by_state = odds[:, :-2] @ telling / (telling.sum() + 1e-9)
    return np.asarray(2 * by_state + odds[:, -2:].sum(axis=1))


def start_rarity(task: Task) -> Floats:
    """Returns the log of the distance from each start to the few that are nearest."""
    starts = task.paths[:, 0]
    distances = np.sort(squared_distances(starts, starts[task.references]), axis=1)
    return np.asarray(np.log(distances[:, 1:6].mean(axis=1) + 0.01) / 2)


def path_lengths(task: Task) -> Floats:
    return np.array([way[-1] for way in task.travelled])


def _radii(task: Task) -> Floats:
    return np.asarray(np.sqrt(task.paths.var(axis=1).sum(axis=1)) + 1e-6)


def detours(task: Task) -> Floats:
    """Returns the log of how much longer each path is than usual, unless it reaches farther."""
    lengths = np.log([path_lengths(task), path_lengths(task) / _radii(task)])
    return np.asarray((lengths - np.median(lengths, axis=1, keepdims=True)).min(axis=0))


def warped_costs(a: Floats, b: Floats) -> Floats:
    """Returns the mean squared distance of each path of `a` to each of `b`, after time warping."""
    flat_b = b.transpose(1, 0, 2).reshape(-1, b.shape[2])
    total = np.full((len(a), PHASES + 2, len(b)), np.inf, np.float32)
    for phase in range(PHASES):
        cost = squared_distances(a[:, phase], flat_b).reshape(len(a), PHASES, len(b))
        if phase == 0:
            total[:, 2:4] = cost[:, :2]
        else:  # the other path stays, or goes on by one phase or two
            total[:, 2:] = cost + np.minimum(
                np.minimum(total[:, 2:], total[:, 1:-1]), total[:, :-2]
            )
    return np.asarray(total[:, -1] / PHASES)


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9))


def strangeness(task: Task) -> Floats:
    """Returns how far the shape of each path is from those of the likest quarter of the others.

    Place and size are taken out first, so that a rare start or a far object is not strange.
    """
    moves = np.gradient(task.paths, axis=1)
    centred = task.paths - task.paths.mean(axis=1, keepdims=True)
    headings = _unit(np.sign(moves) * np.sqrt(np.abs(moves)))  # so that small joints count too
    shapes = principal(np.concatenate([headings, centred / _radii(task)[:, None, None]], axis=2))
    costs = np.concatenate(
        [warped_costs(shapes[block], shapes[task.references]) for block in blocks(len(task))]
    )
    costs[task.references, np.arange(len(task.references))] = np.inf
    return np.asarray(np.sort(costs, axis=1)[:, len(task.references) // 4])


def twins(task: Task) -> dict[int, int]:
    """Returns for each near duplicate the earlier episode that it repeats."""
    shares = np.linspace(0, 1, PHASES)
    paths = [resample((np.linspace(0, 1, len(state)), state), shares) for state in task.states]
    flat = principal(np.array(paths), most=6).reshape(len(task), -1).astype(np.float64)
    to_references = np.sort(squared_distances(flat[task.references], flat[task.references]), axis=1)
    # Not to the very nearest, which may be a duplicate for every episode.
    usual = max(float(np.median(to_references[:, 4])), 1e-4 * PHASES)
    found = {}
    for block in blocks(len(task)):
        distances = squared_distances(flat[block], flat[: block.stop])
        ratios = task.durations_s[block, None] / task.durations_s[: block.stop]
        is_earlier = np.arange(block.stop) < np.arange(len(task))[block, None]
        distances[~is_earlier | (np.abs(np.log(ratios)) > 0.1)] = np.inf
        for episode, own in enumerate(distances, block.start):
            if own.min() < _DUPLICATE_SHARE**2 * usual:
                found[episode] = int(own.argmin())
    return found
