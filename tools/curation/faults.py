"""How well the score finds spoiled episodes: python -m tools.curation.faults [--tuning]"""

import sys
from collections import Counter

import numpy as np

from tools.curation.data import FAULTS, load, spoil

SPOILED_SHARE = 0.15


def auroc(scores, is_spoiled):
    """Returns how often a spoiled episode scores below an untouched one."""
    spoiled, untouched = scores[is_spoiled, None], scores[~is_spoiled]
    return (spoiled < untouched).mean() + (spoiled == untouched).mean() / 2


def trial(name, fault, seed):
    """Returns the AUROC, and the share of the spoiled episodes that were given a reason."""
    random = np.random.default_rng(seed)
    episodes, is_spoiled = spoil(load(name).episodes, [fault], SPOILED_SHARE, name, random)
    ranks = load(name).ranks(episodes)
    has_reason = np.array([bool(rank.reasons) for rank in ranks])
    return auroc(np.array([rank.score for rank in ranks]), is_spoiled), has_reason[
        is_spoiled
    ].mean()


def rare_starts(name, ranks):
    """Returns the share of the tenth with the loneliest starts that is in the worst fifth."""
    starts = np.array([state[0] for state, _ in load(name).episodes])
    starts = starts / (starts.std(axis=0) + 1e-9)
    loneliness = np.sort(np.linalg.norm(starts[:, None] - starts, axis=2), axis=1)[:, 5]
    scores = np.array([rank.score for rank in ranks])
    return (scores[loneliness > np.quantile(loneliness, 0.9)] < np.quantile(scores, 0.2)).mean()


def main(names, seeds):
    print("AUROC, and the share given a reason:", ", ".join(FAULTS))
    for name in names:
        found = [np.mean([trial(name, fault, seed) for seed in seeds], axis=0) for fault in FAULTS]
        print(f"{name:10}", "  ".join(f"{area:.3f} {share:4.0%}" for area, share in found))
        ranks = load(name).ranks()
        kinds = Counter(reason.kind for rank in ranks for reason in rank.reasons)
        given = sum(bool(rank.reasons) for rank in ranks)
        print(f"{'':10} untouched: {given} of {len(ranks)} have a reason {dict(kinds)}")
        print(f"{'':10} rare starts in the worst fifth: {rare_starts(name, ranks):.0%}")


if __name__ == "__main__":
    if "--tuning" in sys.argv:
        main(["pusht-356", "cr5", "g1-first"], range(1000, 1003))
    else:
        main(["pusht", "g1-last", "g1"], range(5))
