"""Whether dropping by the score makes a better policy on Push-T.

uv pip install --no-deps gym-pusht && uv pip install gymnasium pygame-ce 'pymunk<7' shapely
python -m tools.curation.closed_loop [--tuning]
"""

import sys

import numpy as np
from scipy import stats

from tools.curation.data import FAULTS, load, spoil
from tools.curation.pusht import success_rate

EPISODES, DROPPED = 80, 16
GOALS = {"pusht": (256, 256, np.pi / 4), "pusht-356": (356, 356, np.pi / 4)}
RANDOM_DRAWS = 2


def trial(name, spoiled_share, seed, rollouts):
    """Returns the success rate after each way of dropping. All face the same starts."""
    random, demos = np.random.default_rng(seed), load(name)
    drawn = np.sort(random.choice(len(demos.episodes), EPISODES, replace=False))
    episodes = [demos.episodes[place] for place in drawn]
    faults = list(random.permutation(list(FAULTS)))
    episodes, is_spoiled = spoil(episodes, faults, spoiled_share, name, random)
    starts = random.integers(10**6, 10**9, rollouts)

    def without_lowest(merits, count=DROPPED):
        kept = np.sort(np.argsort(merits, kind="stable")[count:])
        return 100 * success_rate([episodes[place] for place in kept], GOALS[name], starts)

    rates = {
        "random": np.mean([without_lowest(random.random(EPISODES)) for _ in range(RANDOM_DRAWS)]),
        "the score": without_lowest([rank.score for rank in demos.ranks(episodes)]),
        "nothing": without_lowest(np.zeros(EPISODES), 0),
        "the longest": without_lowest([-len(state) for state, _ in episodes]),
    }
    if spoiled_share:
        rates["the true labels"] = without_lowest(~is_spoiled)
    return rates


def main(name, seeds, rollouts):
    for share in (0.2, 0):
        trials = [trial(name, share, seed, rollouts) for seed in seeds]
        rates = {way: np.array([one[way] for one in trials]) for way in trials[0]}
        at_random = rates.pop("random")
        print(f"{name}, {share:.0%} spoiled: {at_random.mean():.1f}% after dropping at random")
        for way, own in rates.items():
            gains = own - at_random
            reach = stats.t.ppf(0.975, len(gains) - 1) * stats.sem(gains)
            print(f"  dropping by {way:16} {gains.mean():+5.1f} ± {reach:.1f} points", flush=True)


if __name__ == "__main__":
    if "--tuning" in sys.argv:
        main("pusht-356", range(1000, 1016), 80)
    else:
        main("pusht", range(20), 100)
