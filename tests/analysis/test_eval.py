"""`rig eval`, and the report's section on rollouts."""

import itertools
import json

import numpy as np
import pytest
from scipy.stats import binom, binomtest

from rig.analysis.rollouts.comparison import best_of, compare
from rig.analysis.rollouts.evaluation import exact_interval
from rig.analysis.rollouts.sequential import p_value
from rig.analysis.rollouts.trials import Trial
from rig.episode.labels import new_label
from rig.report.page import to_html
from rig.report.terminal import to_text
from tests.support.collection import MONDAY_NS, write_episode
from tests.support.harness import run_rig
from tests.support.reports import LOST, built
from tools.rollout_trials import stopping_chances

S = 10**9


@pytest.fixture
def rollout(tmp_path):
    starts_ns = itertools.count(MONDAY_NS, 100 * S)

    def write(name, outcome, seconds=30, marks=(), labels=(), tags=None, **attrs):
        start_ns = next(starts_ns)
        said = [new_label(*label, "op-1") for label in labels]
        said += [new_label("outcome", outcome, "op-1")] if outcome else []
        said += [new_label("mark", mark, "op-1", t_ns=start_ns + at_s * S) for mark, at_s in marks]
        tags = ({"checkpoint": name} if name else {}) | (tags or {})
        write_episode(tmp_path, start_ns, seconds, said, tags=tags, **{"source": "policy"} | attrs)

    return write


def evaluated(folder, *options):
    return json.loads(run_rig("eval", folder, "--json", *options).stdout)


def test_what_counts_as_a_trial_and_as_a_success(rollout, tmp_path):
    phases = {"phases": ["reach", "grasp", "lift", "place"]}
    taken_over = [("reach", 0), ("grasp", 2), ("intervention", 3), ("lift", 4), ("place", 6)]
    rollout("100k", "success", 10)
    rollout("100K", "success", 20, qa=LOST)
    rollout("100k", "success", marks=taken_over, tags={"scene": "far"}, **phases)
    rollout("100k", None, marks=[("intervention", 1), ("intervention_end", 2)])
    rollout("100k", "failure", labels=[("grade", 0.75)], qa=LOST, tags={"scene": "far"})
    rollout("100k", None)
    rollout("100k", "failure", labels=[("discarded", True)])
    rollout("100k", "success", source="teleoperation")
    rollout("80k", None)
    rollout(None, "success")
    result = evaluated(tmp_path, "--by", "Checkpoint")
    early, late = result["groups"]
    assert (early["name"], early["trials"], early["interval"]) == ("80k", 0, [0, 1])
    assert late.pop("interval") == pytest.approx(binomtest(2, 5).proportion_ci())
    assert late == {
        "name": "100k",
        "successes": 2,
        "trials": 5,
        "rate": 0.4,
        "progress": (1 + 1 + 0.25 + 0 + 0.75) / 5,
        "time_to_success_s": 15,
        "interventions": 2,
        "interventions_per_minute": 1,
        "failing_scenes": [
            {"task": "pick", "scene": "far", "failures": 2, "trials": 2},
            {"task": "pick", "scene": None, "failures": 1, "trials": 3},
        ],
        "discarded": 1,
        "without_outcome": 1,
    }
    assert result["untagged"] == 1 and result["comparisons"][0]["pairs"] == 0


def test_five_trials_show_no_difference_and_more_do(rollout, tmp_path):
    def five_each():
        for name, successes in (("<b>40k", 2), ("80k", 4)):
            for number in range(5):
                rollout(name, "success" if number < successes else "failure")

    five_each()
    (comparison,) = evaluated(tmp_path)["comparisons"]
    assert not comparison["different"] and 10 < comparison["more_trials"] < 50
    assert "more trials of each would tell" in run_rig("eval", tmp_path).stdout
    for _ in range(3):
        five_each()
    assert evaluated(tmp_path)["best"] == "80k"
    for options in ({}, {"source": "policy"}):
        report = built(tmp_path, **options)
        page = to_html(report)
        assert "80k is better than &lt;b&gt;40k" in page and "<b>40k" not in page
        assert "practise" not in page + to_text(report) and not report.lost_hours


def test_an_easier_task_makes_no_policy_better(rollout, tmp_path):
    for name, easy in (("a", 18), ("b", 2)):
        for number in range(20):
            task, outcome = ("easy", "success") if number < easy else ("hard", "failure")
            rollout(name, outcome, task=task)
    (comparison,) = evaluated(tmp_path)["comparisons"]
    assert (comparison["pairs"], comparison["different"]) == (4, False)


def test_a_missing_tag_or_rollout_is_named(rollout, tmp_path):
    rollout("80k", "success", source="teleoperation")
    assert "is a rollout" in run_rig("eval", tmp_path, check=False).stderr
    assert evaluated(tmp_path, "--source", "teleoperation")["groups"][0]["successes"] == 1
    rollout("80k", "success")
    assert "one of checkpoint" in run_rig("eval", tmp_path, "--by", "ckpt", check=False).stderr


@pytest.mark.parametrize("trials", [1, 5, 20, 100])
def test_intervals_cover_at_every_rate(trials):
    counts, rates = np.arange(trials + 1)[:, None], np.linspace(0.001, 0.999, 999)
    low, high = np.array([exact_interval(count, trials) for count in range(trials + 1)]).T
    inside = (low[:, None] <= rates) & (rates <= high[:, None])
    assert (binom.pmf(counts, trials, rates) * inside).sum(0).min() >= 0.95


def test_equal_policies_are_seldom_called_different_however_often_one_looks():
    assert 0.02 < stopping_chances(0.25, 0.25, 500).sum() <= 0.05
    assert stopping_chances(0.64, 0.04, 50).sum() > 0.99
    assert (p_value(8, 0), p_value(3, 3)) == (pytest.approx(9 / 2**8), 1)


def test_each_comparison_of_several_needs_more_evidence():
    good, bad = [Trial(True)] * 8, [Trial(False)] * 8
    assert best_of("ab", compare({"a": bad, "b": good})) == "b"
    assert not any(pair.different for pair in compare({"a": bad, "b": good, "c": bad}))
    assert best_of("abc", compare({"a": bad * 2, "b": good * 2, "c": bad * 2})) == "b"
    assert best_of("abc", compare({"a": bad * 2, "b": good * 2, "c": good * 2})) is None
