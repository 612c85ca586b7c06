"""End-effector poses, and actions relative to the state."""

import json
import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from rig.errors import RigError
from rig.streams import StreamSpec
from tests.exchange.test_export_actions import exported
from tests.support.exported import record

# A turntable at a height of 1 m, whose arm slides out from 0.5 m.
URDF = """<robot name="crane">
  <link name="base"/><link name="table"/><link name="tool"/>
  <joint name="pan" type="revolute">
    <parent link="base"/><child link="table"/><origin xyz="0 0 1"/><axis xyz="0 0 1"/>
    <limit lower="-4" upper="4"/>
  </joint>
  <joint name="reach" type="prismatic">
    <parent link="table"/><child link="tool"/><origin xyz="0.5 0 0"/><limit lower="0" upper="1"/>
  </joint>
</robot>"""
NAMES, UNITS = ["reach.pos", "pan.pos", "gripper.pos"], ["mm", "deg", "%"]
STATE, GOAL = [100, 90, 30], [500, 120, 80]
COS, SIN = math.cos(math.radians(30)), 0.5


def take(folder, state=STATE, goal=GOAL, devices=("arm",), command=(), **table):
    table = {"kind": "joints", "names": NAMES, "unit": UNITS, "rate_hz": 30} | table
    specs = {}
    for device in devices:
        specs[f"{device}/state"] = StreamSpec(**table, role="state")
        specs[f"{device}/command"] = StreamSpec(**table | dict(command), role="command")

    def value(spec, number):
        values = state if spec.role == "state" else goal
        return np.array(values(number) if callable(values) else values, float)

    record(folder / "data", 0, 0.3, specs, value=value)
    (folder / "crane.urdf").write_text(URDF)
    return {"urdf": str(folder / "crane.urdf"), "flanges": ("tool",)}


@pytest.mark.parametrize(
    ("rotation", "turned"),
    [
        (None, [0, 0, math.pi / 2]),
        ("quaternion", [0, 0, 0.5**0.5, 0.5**0.5]),
        ("6d", [0, -1, 0, 1, 0, 0]),
    ],
)
def test_poses_take_the_place_of_the_joints(tmp_path, rotation, turned):
    _, (table,) = exported(tmp_path, **take(tmp_path), rotation=rotation)
    assert table["observation.state"][0] == pytest.approx([0, 0.6, 1, *turned, 30], abs=1e-6)
    assert table["action"][0, [0, 1, 2, -1]] == pytest.approx([-SIN, COS, 1, 80])
    joints = table["extra.state_joints"][0].tolist(), table["extra.action_joints"][0].tolist()
    assert joints == (STATE, GOAL)
    action = json.loads((tmp_path / "out/meta/info.json").read_text())["features"]["action"]
    assert action["names"][:: len(turned) + 3] == ["ee.x", "ee.gripper_pos"]
    assert action["convention"].startswith("the pose of tool in the frame of base: x, y, z in met")


def test_each_of_two_arms_gets_a_pose(tmp_path):
    summary, (table,) = exported(tmp_path, **take(tmp_path, devices=("left", "right")))
    assert summary["layout"]["vectors"]["state"]["names"][::7] == ["left.ee.x", "right.ee.x"]
    assert table["action"][0] == pytest.approx([-SIN, COS, 1, 0, 0, math.pi * 2 / 3, 80] * 2)


def test_a_relative_pose_is_in_the_frame_of_the_flange(tmp_path):
    summary, (table,) = exported(tmp_path, **take(tmp_path), relative=True)
    wanted = [COS - 0.6, SIN, 0, 0, 0, math.pi / 6, 80]
    assert table["action"][0] == pytest.approx(wanted, abs=1e-6)
    assert "inverse(state) @ action" in summary["layout"]["vectors"]["action"]["convention"]


def test_relative_joints_are_matched_by_name_and_unit_and_lose_the_name_of_a_position(tmp_path):
    command = {"names": NAMES[::-1], "unit": ["%", "rad", "m"]}
    take(tmp_path, goal=[80, math.pi, 0.5], devices=("left", "right"), command=command)
    summary, (table,) = exported(tmp_path, relative=True)
    assert table["action"][0] == pytest.approx([0.4, math.pi / 2, 80] * 2)
    assert table["observation.state"][0].tolist() == STATE * 2
    names = summary["layout"]["vectors"]["action"]["names"]
    assert names[:3] == ["left.reach.delta", "left.pan.delta", "left.gripper.pos"]


def test_the_next_state_is_relative_to_this_one(tmp_path):
    urdf = take(tmp_path, state=lambda number: [10 * number, 0, number])
    _, (table,) = exported(tmp_path, **urdf, relative=True, action=("next-state",))
    assert np.abs(table["action"][:, :6] - [0.01, 0, 0, 0, 0, 0]).max() < 1e-6
    assert (table["extra.action_joints"] - table["extra.state_joints"] == [10, 0, 1]).all()


def test_a_recorded_pose_is_composed_and_not_subtracted(tmp_path):
    here, step = Rotation.from_rotvec([[0.3, -2, 1], [0.1, 0, -0.2]])
    state = [1, 2, 3, *here.as_quat()]
    goal = [*(here.apply([0.1, 0.2, 0]) + state[:3]), *-(here * step).as_quat()]
    names = ["x", "y", "z", "qx", "qy", "qz", "qw"]
    take(tmp_path, state, goal, kind="pose", names=names, unit=["m"] * 3 + [""] * 4)
    _, (table,) = exported(tmp_path, relative=True)
    assert table["action"][0] == pytest.approx([0.1, 0.2, 0, *step.as_quat()], abs=1e-6)


def test_a_rotation_that_jumps_is_pointed_out(tmp_path):
    urdf = take(tmp_path, state=lambda number: [0, 170.5 + number, 0])
    assert "passes half a turn 1 times" in " ".join(exported(tmp_path, **urdf)[0]["notes"])
    assert not exported(tmp_path, **urdf, rotation="6d", overwrite=True)[0]["rotation_jumps"]


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        ({}, {"flanges": ()}, "one of base, table, tool"),
        ({}, {"flanges": ("base",)}, "no joint moves base"),
        ({}, {"urdf": "absent.urdf"}, "cannot be read"),
        ({"names": ["a", "pan", "b"]}, {}, "the URDF needs pan, reach; map them with --rename"),
        ({"unit": "%"}, {}, "pan.pos in %, and a pose needs rad or deg"),
        ({"unit": ["mm", "rad", "%"]}, {}, "pan reaches 90.00 .* far beyond its limits"),
    ],
)
def test_poses_that_would_be_wrong_are_refused(tmp_path, table, options, cause):
    with pytest.raises(RigError, match=cause):
        exported(tmp_path, **take(tmp_path, **table) | options)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"command": {"unit": "deg/s"}}, "in deg/s and its state in mm"),
        ({"command": {"names": ["a", "b", "c"]}}, "no one state of that name"),
        ({"kind": "pose", "names": ["rx", "ry", "rz"]}, "rotation is of no known form"),
    ],
)
def test_relative_actions_that_would_be_wrong_are_refused(tmp_path, table, cause):
    take(tmp_path, **table)
    with pytest.raises(RigError, match=cause):
        exported(tmp_path, relative=True)
