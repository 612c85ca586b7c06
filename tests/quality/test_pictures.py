"""Cameras against their usual views, and pictures that stand still."""

import cv2
import numpy as np
import pytest

from rig.episode.qa import Baselines
from rig.quality.delivery import judge_together
from tests.support.made_up_take import T_S, camera, causes, following, joints, made_up, path, scene
from tests.support.simulated_take import play

TOP, SIDE = scene(0), scene(1)


def rig_of(top, side=SIDE):
    return following() | {"top/color": camera(top), "side/color": camera(side)}


def each(change):
    return np.array([change(frame) for frame in TOP])


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    summary = play(made_up(rig_of(TOP)), tmp_path_factory.mktemp("data")).assessment.summary
    return Baselines(views=summary.views)


CASES = {
    "swapped": lambda: rig_of(SIDE, TOP),
    "one_feed": lambda: rig_of(SIDE),
    "red_blue": lambda: rig_of(TOP[..., ::-1].copy()),
    "moved": lambda: rig_of(np.concatenate([TOP[:120], np.roll(TOP[120:], 20, axis=2)])),
    "covered": lambda: rig_of(TOP // 10 + 70),
    "washed_out": lambda: rig_of(np.minimum(TOP, 105) + 150),
    "blurred": lambda: rig_of(each(lambda frame: cv2.GaussianBlur(frame, (0, 0), 3))),
}


@pytest.mark.parametrize("cause", CASES)
def test_a_camera_is_held_against_its_usual_view(tmp_path, usual, cause):
    _, qa, live = play(made_up(CASES[cause](), baselines=usual), tmp_path)
    assert [finding.cause for finding in qa.findings] == [cause]
    assert cause in set().union(*live.values())


def test_other_things_on_the_table_and_other_light_are_normal(tmp_path, usual):
    changed = (TOP * 0.7).astype(np.uint8)
    changed[:, 30:100, 20:110] = scene(7)[:, 30:100, 20:110]
    assert causes(rig_of(changed), tmp_path, baselines=usual) == []


def test_in_a_delivery_the_odd_one_out_is_named(tmp_path):
    rigs = [rig_of(TOP[:, ::-1, ::-1].copy()), rig_of(TOP), rig_of(TOP[::-1].copy())]
    results = judge_together([play(made_up(one), tmp_path).assessment for one in rigs])
    assert [[finding.text for finding in qa.findings] for qa in results] == [
        ["top/color was turned by about 180 degrees"],
        [],
        [],
    ]


def test_a_rendered_camera_may_be_still_while_the_arm_is(tmp_path):
    t_s = T_S - (T_S - 2).clip(0, 0.8)
    rendered = {"top/color": camera(scene(t_s=t_s, noise=0))}
    resting = {"arm/state": joints(path(t_s - 0.01)), "arm/command": joints(path(t_s))}
    _, qa, live = play(made_up(resting | rendered), tmp_path)
    assert (qa.findings, live) == ([], {})
    assert causes(following() | rendered, tmp_path) == [("picture", "fail")]


def test_an_episode_without_previews_is_still_judged(tmp_path, monkeypatch):
    monkeypatch.setattr("rig.episode.writer.preview_record", lambda row, preview: b"")
    qa = play(made_up(rig_of(TOP) | {"arm/command": joints(path() * 0)}), tmp_path).qa
    assert [finding.cause for finding in qa.findings] == ["zero"]
    assert [one.reason for one in qa.unknown if one.check == "view"] == ["it has no previews"] * 2
