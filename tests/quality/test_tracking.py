"""Commands in other terms than the state's, and good takes that look like faults."""

import numpy as np
import pytest

from tests.support.made_up_take import NAMES, T_S, causes, following, joints, made_up, path
from tests.support.simulated_take import play

STATE, COMMAND = path(T_S - 0.1), path()
SPEEDS = np.gradient(COMMAND, T_S, axis=0)


def arm(command, state=STATE, **table):
    return {"arm/state": joints(state), "arm/command": joints(command, **table)}


def stuck(joint):
    state = STATE.copy()
    state[:, joint] = state[0, joint]
    return state


TERMS = {
    "degrees": (np.degrees(COMMAND), {"unit": "deg"}),
    "another order of names": (COMMAND[:, ::-1], {"names": NAMES[::-1]}),
    "per cent of the range": (COMMAND * [30, 45, 20, 33, 28] + 5, {"unit": "%"}),
    "velocities": (SPEEDS, {"unit": "rad/s"}),
    "deltas that do not say so": (SPEEDS / 30, {}),
    "bare numbers": (COMMAND, {"kind": "vector", "names": [*"abcde"], "unit": "unknown"}),
}


@pytest.mark.parametrize("terms", TERMS)
def test_commands_in_other_terms_pass_and_still_show_a_dead_joint(tmp_path, terms):
    command, table = TERMS[terms]
    _, qa, live = play(made_up(arm(command, **table)), tmp_path)
    assert (qa.findings, live) == ([], {})
    (finding,) = play(made_up(arm(command, stuck(2), **table)), tmp_path).qa.findings
    assert (finding.cause, finding.severity) == ("joints", "fail") and "elbow" in finding.text


def test_commands_for_the_hand_are_unknown_beside_joints(tmp_path):
    pose = {"kind": "vector", "names": ["x", "y", "z", "pitch", "yaw"], "unit": "unknown"}
    hand = np.sin(COMMAND @ np.random.default_rng(1).normal(size=(5, 5))) * 0.3
    qa = play(made_up(arm(hand, **pose)), tmp_path).qa
    assert qa.verdict == "pass" and "tracking" in [unknown.check for unknown in qa.unknown]


def test_a_pose_is_held_against_its_own_command(tmp_path):
    def pose(xyz):
        return np.hstack([0.3 * xyz[:, :3], np.tile([0, 0, 0, 1], (len(xyz), 1))]), {"kind": "pose"}

    command = {"arm/pose_command": pose(COMMAND)}
    assert causes({"arm/pose": pose(STATE)} | command, tmp_path) == []
    assert causes({"arm/pose": pose(stuck(1))} | command, tmp_path) == [("joints", "fail")]


@pytest.mark.parametrize("rests", [False, True])
def test_two_arms_on_each_others_ports(tmp_path, rests):
    streams = following(0, "left") | following(1, "right")
    if rests:
        streams["left/state"] = streams["left/command"] = joints(np.tile(STATE[0], (180, 1)))
    assert causes(streams, tmp_path) == []
    streams["left/state"], streams["right/state"] = streams["right/state"], streams["left/state"]
    assert causes(streams, tmp_path) == [("arms", "fail")]


def test_commands_of_another_take(tmp_path):
    other = path(seed=5)
    assert causes(arm(other - other.mean(axis=0) + STATE.mean(axis=0)), tmp_path) == [
        ("astray", "review")
    ]


@pytest.mark.parametrize(("degrees", "expected"), [(10, []), (40, [("blocked", "review")])])
def test_pressing_on_the_table(tmp_path, degrees, expected):
    t_s = T_S - (T_S - 2).clip(0, 2)
    push = np.radians(degrees) * np.sin(np.pi * ((T_S - 2) / 2).clip(0, 1))
    streams = arm(path(t_s) + push[:, None] * [0, 1, 1, 0, 0], path(t_s - 0.01))
    _, qa, live = play(made_up(streams), tmp_path)
    assert [(finding.cause, finding.severity) for finding in qa.findings] == expected
    assert expected or not live


def test_a_clutched_arm_and_one_that_is_given_goals_pass(tmp_path):
    t_s, sent = T_S - (T_S - 2).clip(0, 2.5), (T_S < 2) | (T_S > 4.5)
    clutched = (*joints(path(t_s)[sent], rate_hz=None), T_S[sent])
    assert causes({"arm/state": joints(path(t_s - 0.02)), "arm/command": clutched}, tmp_path) == []
    goals = COMMAND[[0, 60, 170]]
    state = np.array([np.interp(T_S, [0, 2.5, 3, 6], goal[[0, 1, 1, 2]]) for goal in goals.T]).T
    sparse = (*joints(goals[1:], rate_hz=None), np.array([0.0, 3.0]))
    assert causes({"arm/state": joints(state), "arm/command": sparse}, tmp_path) == []


def test_commands_that_stop_while_the_arm_moves_on_fail_live_and_stored(tmp_path):
    command = (*joints(COMMAND[:45], rate_hz=None), T_S[:45])
    _, qa, live = play(made_up({"arm/state": joints(STATE), "arm/command": command}), tmp_path)
    assert [finding.cause for finding in qa.findings] == ["stopped"] and qa.verdict == "fail"
    assert "stopped" in live["action", "fail"]


@pytest.mark.parametrize(("limit", "expected"), [(20, []), (3, [("degrees", "fail")])])
def test_a_joint_that_turns_on_is_judged_by_its_limits(tmp_path, limit, expected):
    turned, limits = np.array([0, 0, 0, 0, 15]), {"roll": (-limit, limit)}
    streams = {
        "arm/state": joints(STATE + turned, limits=limits),
        "arm/command": joints(COMMAND + turned, limits=limits),
    }
    assert causes(streams, tmp_path) == expected


def test_radians_given_as_degrees(tmp_path):
    streams = {"arm/state": joints(STATE, unit="deg"), "arm/command": joints(COMMAND, unit="deg")}
    assert causes(streams, tmp_path) == [("radians", "fail")]


@pytest.mark.parametrize(("kind", "width"), [("gripper", 1), ("pose", 7)])
def test_a_gripper_or_pose_that_is_all_nan(tmp_path, kind, width):
    broken = {f"arm/{kind}": (np.full((180, width), np.nan), {"kind": kind})}
    assert causes(following() | broken, tmp_path) == [("not_a_number", "fail")]


@pytest.mark.parametrize(("declared_hz", "expected"), [(60, [("slow", "review")]), (20, [])])
def test_an_arm_that_is_too_slow_for_its_steps(tmp_path, declared_hz, expected):
    state = (*joints(STATE[::2], rate_hz=declared_hz), T_S[::2])
    assert causes(following() | {"arm/state": state}, tmp_path) == expected


def test_a_gripper_that_opens_downward_may_hold_something(tmp_path):
    asked = -60 * (T_S < 2)[:, None].astype(float)
    opening = np.interp(T_S, [2, 2.3], [-60, -25])[:, None]
    gripper = {"kind": "gripper", "names": ["opening"], "unit": "deg"}
    take = made_up({"hand/state": (opening, gripper), "hand/command": (asked, gripper)})
    assert [finding.cause for finding in play(take, tmp_path).qa.findings] == ["stuck"]
    take.streams["hand/state"].info = {"opens_downward": ["opening"]}
    assert play(take, tmp_path).qa.findings == []


def test_a_policy_and_an_operator_may_take_turns(tmp_path):
    turns = {"policy": slice(90), "operator": slice(90, None)}
    streams = {
        f"{name}/command": (*joints(COMMAND[rows], rate_hz=None), T_S[rows])
        for name, rows in turns.items()
    }
    assert causes({"arm/state": joints(STATE)} | streams, tmp_path) == []
