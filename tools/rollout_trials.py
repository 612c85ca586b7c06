"""Simulates comparisons of two policies: the error rate, the intervals, and the trials saved.

python -m tools.rollout_trials [--runs 2000]
"""

import argparse
import functools
import itertools

import numpy as np
from scipy.stats import binom

from rig.analysis.rollouts.evaluation import exact_interval
from rig.analysis.rollouts.sequential import ERROR_RATE, more_pairs, p_value

POWER = 0.8
MOST_PAIRS = 1000


@functools.cache
def tells(wins: int, losses: int) -> bool:
    return p_value(wins, losses) <= ERROR_RATE


def stopping_chances(win: float, loss: float, pairs: int) -> np.ndarray:
    """Returns the exact chance that the test first tells at each pair."""
    counts = range(pairs + 1)
    told = np.array([[tells(wins, losses) for losses in counts] for wins in counts])
    going, chances = np.zeros((pairs + 1, pairs + 1)), []
    going[0, 0] = 1
    for _ in range(pairs):
        going = (1 - win - loss) * going + win * np.roll(going, 1, 0) + loss * np.roll(going, 1, 1)
        chances.append(going[told].sum())
        going[told] = 0
    return np.array(chances)


def fixed_pairs(first: float, second: float) -> int:
    """Returns the fixed number of pairs at which McNemar's exact test has the usual power."""
    win, loss = first * (1 - second), second * (1 - first)
    for pairs in itertools.count(1):
        untied = np.arange(pairs + 1)
        critical = binom.isf(ERROR_RATE / 2, untied, 0.5)
        told = binom.sf(critical, untied, win / (win + loss))
        if binom.pmf(untied, pairs, win + loss) @ told >= POWER:
            return pairs
    raise AssertionError


def run(rates: tuple[float, float], chance: np.random.Generator) -> tuple[int, bool, bool, float]:
    """Looks after every pair. Returns the pairs, whether it told, whether the first policy's
    interval covers, and the pairs that were left at the tenth over the estimate of them."""
    first, second = chance.random((2, MOST_PAIRS)) < np.array(rates)[:, None]
    wins, losses = np.cumsum(first > second).tolist(), np.cumsum(first < second).tolist()
    told = next((n for n in range(MOST_PAIRS) if tells(wins[n], losses[n])), None)
    pairs = MOST_PAIRS if told is None else told + 1
    low, high = exact_interval(int(first[:pairs].sum()), pairs)
    left = (pairs - 10) / more_pairs(wins[9], losses[9], 10) if pairs > 10 else np.nan
    return pairs, told is not None, low <= rates[0] <= high, left


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    runs, chance = parser.parse_args().runs, np.random.default_rng(0)
    for rate in (0.1, 0.5, 0.9):
        _, told, covers, _ = np.array([run((rate, rate), chance) for _ in range(runs)]).T
        print(f"both {rate:.0%}: called different {told.mean():.1%}, covered {covers.mean():.1%}")
    print(f"fixed pairs for 60% against 40%: {fixed_pairs(0.6, 0.4)}")
    for rates in ((0.6, 0.4), (0.7, 0.4), (0.8, 0.4), (0.9, 0.3), (0.9, 0.7)):
        pairs, _, covers, left = np.array([run(rates, chance) for _ in range(runs)]).T
        print(
            f"{rates[0]:.0%} against {rates[1]:.0%}: {pairs.mean():.0f} pairs on average, "
            f"{fixed_pairs(*rates)} fixed; covered at the stop {covers.mean():.1%}; "
            f"pairs left over the estimate, median {np.nanmedian(left):.2f}"
        )


if __name__ == "__main__":
    main()
