"""Which episodes are audited, and which are reviewed twice."""

from collections import Counter
from types import SimpleNamespace

import pytest

from rig.web.review.sampling import gets_second_review, sample


def takes(count, per_day):
    """Two operators by turns, and three tasks of very different weight."""
    tasks = ["pick"] * 7 + ["pour"] * 3 + ["fold"]
    return [
        SimpleNamespace(
            id=f"take-{n}", rig="cell-1", imported_from=None, operator=f"op-{n % 2}",
            stated_task=tasks[n % 11], start_ns=n * 86_400 * 10**9 // per_day,
        )
        for n in range(count)
    ]  # fmt: skip


def test_the_sample_is_spread_and_only_grows():
    day = takes(2200, per_day=2200)
    chosen = sample(day, 15)
    picked = Counter((take.operator, take.stated_task) for take in day if take.id in chosen)
    for stratum, count in Counter((take.operator, take.stated_task) for take in day).items():
        assert abs(picked[stratum] - 0.15 * count) <= 1
    for count in range(0, 2200, 97):
        assert sample(day[:count], 15) == chosen & {take.id for take in day[:count]}
    stranger = [
        SimpleNamespace(**vars(take) | {"id": f"b{take.id}", "rig": "b"}) for take in day[:50]
    ]
    assert sample(stranger + day, 15) > chosen
    assert (len(sample(day, 0)), len(sample(day, 100))) == (0, 2200)


def test_shares_hold_even_where_each_operator_does_one_take_a_day():
    sparse = takes(6000, per_day=2)
    assert len(sample(sparse, 15)) == pytest.approx(900, abs=85)  # three standard deviations
    assert sum(gets_second_review(take.id, 20) for take in sparse) == pytest.approx(1200, abs=95)
