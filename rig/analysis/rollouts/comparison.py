"""Whether policies differ. `rig eval` and the blind comparison both decide it here."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations

from msgspec import Struct

from rig.analysis.rollouts.sequential import ERROR_RATE, more_pairs, p_value
from rig.analysis.rollouts.trials import Trial, paired


class Comparison(Struct, frozen=True):
    first: str
    second: str
    pairs: int
    only_first: int
    """The pairs in which the first succeeded and the second did not."""
    only_second: int
    p_value: float
    """It is valid whenever it is looked at, and corrected for the number of comparisons."""
    different: bool
    better: str | None
    more_trials: int | None
    """About how many more of each would tell, if they differ as seen; None if it is told."""


def compare(trials: Mapping[str, Sequence[Trial]]) -> list[Comparison]:
    """Compares each two policies. The chance of calling any equal ones different is ERROR_RATE."""
    tests, comparisons = math.comb(len(trials), 2), []
    for first, second in combinations(trials, 2):
        pairs, wins, losses = paired(trials[first], trials[second])
        p = p_value(wins, losses, tests)
        better = (first if wins > losses else second) if p <= ERROR_RATE else None
        more = None if better else more_pairs(wins, losses, pairs, tests)
        comparisons.append(
            Comparison(first, second, pairs, wins, losses, p, bool(better), better, more)
        )
    return comparisons


def best_of(policies: Sequence[str], comparisons: Sequence[Comparison]) -> str | None:
    """Returns the policy that is better than each of the others, if one is."""
    winners = [comparison.better for comparison in comparisons]
    return next((name for name in policies if 0 < winners.count(name) == len(policies) - 1), None)
