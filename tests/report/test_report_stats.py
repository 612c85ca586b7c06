"""The statistics, against examples worked by hand and against scikit-learn, SciPy and NumPy."""

import random

import numpy as np
import pytest
from pytest import approx
from scipy.stats import binomtest, linregress
from sklearn.metrics import cohen_kappa_score, jaccard_score

from rig.report.stats import cohens_kappa, common_slope, overlap, quantile, wilson_interval


def test_worked_examples():
    # They agree on 35 of 50. By chance they would on 0.5 * 0.6 + 0.5 * 0.4, which is half.
    pairs = [("y", "y")] * 20 + [("y", "n")] * 5 + [("n", "y")] * 10 + [("n", "n")] * 15
    assert cohens_kappa(pairs) == approx((0.7 - 0.5) / (1 - 0.5))
    assert cohens_kappa([("y", "n"), ("n", "y")]) == -1
    assert wilson_interval(10, 10) == approx((10 / (10 + 1.96**2), 1), abs=1e-4)
    # reach: 4 of 6; grasp: 4 of 6
    early, late = [("reach", 0, 4), ("grasp", 4, 10)], [("reach", 0, 6), ("grasp", 6, 10)]
    assert overlap(early, late) == approx(8 / 12)
    assert overlap([("reach", 0, 4)], [("grasp", 0, 4)]) == 0
    # Both groups rise by 2, though the later one lies lower.
    assert common_slope([[(0, 50), (1, 52), (2, 54)], [(8, 0), (9, 2)]]) == approx((2, 0))


def test_what_cannot_be_told_is_none():
    assert cohens_kappa([]) is None and cohens_kappa([("y", "y")] * 9) is None
    assert wilson_interval(0, 0) is None and overlap([], []) is None
    assert common_slope([[(0.1, 1), (0.1, 2), (0.1, 3)]]) is None
    assert common_slope([[(0, 1), (1, 2)]]) is None


@pytest.mark.parametrize("seed", range(20))
def test_against_other_libraries(seed):
    chance = random.Random(seed)
    count, answers = chance.randrange(12, 200), "abc"[: 2 + seed % 2]
    first = chance.choices(answers, k=count)
    second = [it if chance.random() < seed / 20 else chance.choice(answers) for it in first]
    pairs = list(zip(first, second, strict=True))
    assert cohens_kappa(pairs) == approx(cohen_kappa_score(first, second))

    for hits in (0, chance.randrange(count), count):
        expected = binomtest(hits, count).proportion_ci(method="wilson")
        assert wilson_interval(hits, count) == approx(tuple(expected))

    x, noise = np.random.default_rng(seed).normal(size=(2, count))
    y, group = 0.3 * x + noise + np.arange(count) % 3, np.arange(count) % 3
    for share in (0, 0.25, 0.5, 0.75, 1):
        assert quantile(sorted(y), share) == approx(np.quantile(y, share))
    points, line = np.c_[x, y], linregress(x, y)
    assert common_slope([points]) == approx((line.slope, line.stderr))
    design = np.c_[x, np.eye(3)[group]]
    fit, (squares,), *_ = np.linalg.lstsq(design, y)
    error = np.sqrt(squares / (count - 4) * np.linalg.inv(design.T @ design)[0, 0])
    assert common_slope([points[group == it] for it in range(3)]) == approx((fit[0], error))


@pytest.mark.parametrize("seed", range(10))
def test_the_overlap_of_phases_against_scikit_learn(seed):
    chance, sides, frames = random.Random(seed), [], []
    for _ in range(2):
        cuts = [0, *sorted(chance.sample(range(1, 100), 4)), 100]
        sides.append([(chance.choice("abc"), cuts[n], cuts[n + 1]) for n in range(5)])
        frames.append([name for name, start, end in sides[-1] for _ in range(start, end)])
    assert overlap(*sides) == approx(jaccard_score(*frames, average="micro"))
