"""The scores and the reasons of a task's episodes."""

import re

import numpy as np
import pytest

from rig.analysis.curation.landmarks import grasp_steps
from rig.quality.ranking.rank import Demonstration, rank_by_task
from tests.support.demonstrations import NAMES, RATE_HZ, fetch
from tools.curation import data, faults

SOUND = [fetch(seed) for seed in range(30)]
needs_data = pytest.mark.skipif(not data.DATA.exists(), reason="needs ../shared/data")


def ranked(episodes, names=NAMES, **each):
    trajectories = data.Demos(episodes, RATE_HZ, names).trajectories()
    demonstrations = [
        Demonstration(f"e{at}", one, **{key: values[at] for key, values in each.items()})
        for at, one in enumerate(trajectories)
    ]
    return list(rank_by_task(demonstrations))


def ranks_of(episodes, **each):
    (task,) = ranked(episodes, **each)
    return task.ranks


def kinds(rank):
    return [reason.kind for reason in rank.reasons]


def spoiled(kind):
    state, action = fetch(99)
    steps, noise = np.arange(len(state)), np.random.default_rng(0).standard_normal(state.shape)
    paused = np.repeat(steps, np.where(steps == 30, 4 * RATE_HZ, 1))
    return {
        "late": (state, action[(steps - 4).clip(min=0)]),
        "jerky": (state, action + 0.03 * noise),
        "hesitant": (action[paused][(np.arange(len(paused)) - 2).clip(min=0)], action[paused]),
        "cut short": (state[:85], action[:85]),
        "detour": fetch(99, via=[0.9, -0.4, 1.5]),
        "unlike the task": (state[::-1], action[::-1][(steps + 4).clip(max=steps[-1])]),
        "near duplicate": tuple(values + 0.001 * noise[0] for values in SOUND[7]),
    }[kind]


@pytest.mark.parametrize(
    ("kind", "says"),
    [
        ("late", r"its actions are (18|19|20|21)\d ms later"),
        ("jerky", "times the usual jerk"),
        ("hesitant", r"still for [34]\.\d s on the way, longest at 1\.[5-8]-5\.[4-7] s"),
        ("cut short", r"stops after 3\.\d s"),
        ("detour", r"is 1\.\d times as long"),
        ("unlike the task", "differs from the others|ends where others do not"),
        ("near duplicate", "repeats the motion of e7$"),
    ],
)
def test_a_spoiled_episode_is_the_worst_and_is_told_why(kind, says):
    *sound, last = ranks_of([*SOUND, spoiled(kind)])
    assert re.search(says, next(one.text for one in last.reasons if one.kind == kind))
    assert 0 <= last.score < min(rank.score for rank in sound) <= 1
    assert not any(rank.reasons for rank in sound)


def test_every_copy_is_found_when_the_whole_set_is_there_twice():
    ranks = ranks_of(SOUND * 2)
    assert [kinds(rank) for rank in ranks] == [[]] * 30 + [["near duplicate"]] * 30


def test_waiting_before_and_after_is_no_hesitation():
    padded = tuple(np.pad(values, ((100, 100), (0, 0)), "edge") for values in fetch(99))
    waited, prompt = (ranks_of([*SOUND, one])[-1] for one in (padded, fetch(99)))
    assert not waited.reasons
    assert waited.score == pytest.approx(prompt.score, abs=0.05)


@pytest.mark.parametrize("how", ["is_recovery", "scene"])
def test_recoveries_and_thin_scenes_are_not_ranked_away(how):
    episodes = [*SOUND, *(fetch(seed, via=[0.9, -0.4, 1.5]) for seed in (50, 51)), spoiled("jerky")]
    assert all("detour" in kinds(rank) for rank in ranks_of(episodes)[30:32])
    usual, rare = (False, True) if how == "is_recovery" else ("cup", "pen")
    *sound, first, second, jerky = ranks_of(episodes, **{how: [usual] * 30 + [rare] * 3})
    assert min(first.score, second.score) > np.median([rank.score for rank in sound])
    assert first.reasons == second.reasons == []
    assert kinds(jerky) == ["jerky"]


def test_a_scene_that_is_slower_for_everybody_keeps_its_share():
    slow = [fetch(seed, slowness=2) for seed in range(40, 60)]
    scores = [rank.score for rank in ranks_of(SOUND + slow, scene=["near"] * 30 + ["far"] * 20)]
    assert 6 <= (np.array(scores[30:]) > np.median(scores)).sum() <= 14


def test_a_low_score_without_a_reason_names_its_weakness():
    *sound, slow = ranks_of([*SOUND, fetch(99, slowness=1.5)])
    assert slow.score < np.median([rank.score for rank in sound])
    assert (slow.reasons, slow.weakness) == ([], "slower than others from the same states")


def test_a_far_object_is_no_fault():
    assert not ranks_of([*SOUND, fetch(99, far=0.5)])[-1].reasons


def test_trust_lifts_the_episodes_that_are_like_the_trusted():
    episodes = [fetch(seed, side=1 if seed % 2 else -1) for seed in range(40)]
    for side in (0, 1):
        ranks = ranks_of(episodes, is_trusted=[at < 12 and at % 2 == side for at in range(40)])
        scores = np.array([rank.score for rank in ranks[12:]])
        assert scores[side::2].mean() > scores[1 - side :: 2].mean() + 0.02


def test_units_and_the_order_of_joints_change_no_rank():
    episodes = [*SOUND, spoiled("hesitant")]
    (turned,) = ranked([(s[:, ::-1] * 100, a[:, ::-1] * 100) for s, a in episodes], NAMES[::-1])
    scores = [[rank.score for rank in ranks] for ranks in (turned.ranks, ranks_of(episodes))]
    assert scores[0] == pytest.approx(scores[1], abs=0.01)


@pytest.mark.parametrize("names", [NAMES, None])
@pytest.mark.parametrize("closed", [0, 1])
def test_the_grasp_is_where_a_switched_gripper_first_closes(names, closed):
    episodes, expected_s = [], []
    for state, action in SOUND:
        is_closed = action[:, 3] < 0.5
        is_closed[-20:] = False
        episodes.append((state, np.c_[action[:, :3], is_closed == closed]))
        expected_s.append(is_closed.argmax() / RATE_HZ)
    task = ranked(episodes, names)[0].task
    found_s = [task.seconds(*grasp) for grasp in grasp_steps(task).items()]
    assert found_s == pytest.approx(expected_s, abs=0.11)


def test_too_little_is_not_judged():
    still = [tuple(np.ones((50, 4)) for _ in range(2))] * 10
    degrees = [(state * 57, action * 57) for state, action in SOUND[:4]]
    notes = [task.note for task in (*ranked(SOUND[:7]), *ranked(still), *ranked(SOUND + degrees))]
    assert [note and note.split(":")[0] for note in notes] == [
        "too little data to judge",
        "there is too little motion to judge by",
        None,
        "too little data to judge",
    ]


def test_odd_episodes_spoil_no_other_score():
    state, action = fetch(99)
    holes = np.where(np.arange(len(state))[:, None] % 9 == 4, np.nan, state)
    odd = [(state[:1], action[:1]), (state[:5], action[:5]), (state[:1].repeat(99, 0),) * 2]
    *sound, with_holes, one, few, still = ranks_of([*SOUND, (holes, action), *odd])
    assert max(one.score, few.score, still.score) < min(rank.score for rank in sound)
    assert not any(rank.reasons for rank in (*sound, with_holes))


@needs_data
@pytest.mark.parametrize("name", ["pusht", "g1"])
def test_real_demonstrations(name):
    least = {"late": 0.95, "noisy": 0.95, "hesitant": 0.95, "cut_short": 0.9, "another_task": 0.85}
    found = {fault: faults.trial(name, fault, seed=0)[0] for fault in least}
    assert all(found[fault] >= least[fault] for fault in least), found
    assert np.mean([bool(rank.reasons) for rank in data.load(name).ranks()]) <= 0.05
