"""Which state each command drives."""

import itertools

import pytest

from rig.config import load_config
from rig.errors import RigError

USUAL = 'kind = "joints", names = ["pan", "lift"], unit = "rad", rate_hz = 50'
GRIPPER = 'kind = "gripper"'


def load(tmp_path, streams):
    """`streams` are names, or pairs of a name and the keys of its table."""
    devices = {}
    for stream in streams:
        name, keys = (stream, USUAL) if isinstance(stream, str) else stream
        device, channel = name.split("/")
        devices.setdefault(device, []).append(f"streams.{channel} = {{ {keys} }}\n")
    tables = [f'[devices.{name}]\ndriver = "tap"\n{"".join(own)}' for name, own in devices.items()]
    (tmp_path / "rig.toml").write_text('[rig]\nid = "a"\ndata = "data"\n' + "".join(tables))
    specs = load_config(tmp_path / "rig.toml").streams
    return {name: spec.drives for name, spec in specs.items() if spec.role != "state"}


@pytest.mark.parametrize(
    ("others", "pairs"),
    [
        ([], {"left_leader/command": "left/state", "right_leader/command": "right/state"}),
        ([], {"leaderLeft/cmd": "follower-L/state", "leaderRight/cmd": "follower-R/state"}),
        (
            [],
            {"master_left/action": "puppet_left/qpos", "master_right/action": "puppet_right/qpos"},
        ),
        ([], {"leader1/command": "arm1/state", "leader2/command": "arm2/state"}),
        ([], {"arms/left_command": "arms/left_state", "arms/right_command": "arms/right_state"}),
        ([], {"a/command": "a/state", "b/command": "b/state"}),
        ([], {"leader/command": "arm/state", "leader_2/command": "arm_2/state"}),
        (["arm/leader"], {"arm/command": "arm/state"}),
        (["arm/leader_state"], {"arm/command": "arm/follower"}),
        (["leader/state"], {"leader/command": "arm/state"}),
        (["arm/load", "arm/velocity"], {"arm/command": "arm/state"}),
        (["arm/state"], {"arm/velocity_command": "arm/velocity"}),
        ([], {"arm/command": "arm/state", "arm/requested": "arm/state"}),
    ],
)
def test_names_decide_in_any_order(tmp_path, others, pairs):
    for order in itertools.permutations({*others, *pairs, *pairs.values()}):
        assert load(tmp_path, order) == pairs


def test_a_command_is_never_held_against_the_other_arm_or_the_leader(tmp_path):
    assert load(tmp_path, ["left/state", "right_leader/command"]) == {"right_leader/command": None}
    grippers = [("leader/gripper", GRIPPER), ("leader/gripper_command", GRIPPER)]
    assert load(tmp_path, ["arm/state", *grippers]) == {"leader/gripper_command": None}


def test_a_vector_needs_some_likeness(tmp_path):
    def vector(*names):
        return f'kind = "vector", names = {list(names)}'

    sensors = [("desk/button", vector("on")), ("air/state", vector("celsius", "humidity"))]
    assert load(tmp_path, [*sensors, ("base/cmd", vector("vx", "wz"))]) == {"base/cmd": None}


@pytest.mark.parametrize(
    "states", [["near/state", "far/state"], ["arm/state", "second_arm/state"], ["arm/a", "arm/b"]]
)
def test_what_names_cannot_tell_is_refused_until_drives_says_it(tmp_path, states):
    with pytest.raises(RigError, match=f"may drive {states[0]} or {states[1]}.*`drives`"):
        load(tmp_path, [*states, "leader/command"])
    said = "leader/command", f'{USUAL}, drives = "{states[1]}"'
    assert load(tmp_path, [*states, said]) == {"leader/command": states[1]}


@pytest.mark.parametrize(
    ("stream", "drives", "complaint"),
    [
        ("leader/command", "arm/stat", "did you mean 'arm/state'"),
        ("leader/command", "leader/command", "which is no state"),
        ("leader/joints", "arm/state", "is no command"),
    ],
)
def test_a_wrong_drives_is_explained(tmp_path, stream, drives, complaint):
    with pytest.raises(RigError, match=complaint):
        load(tmp_path, ["arm/state", (stream, f'{USUAL}, drives = "{drives}"')])


def test_a_sliding_joint_has_its_limits_in_the_streams_unit(tmp_path):
    (tmp_path / "arm.urdf").write_text(
        '<robot><joint name="pan" type="revolute"><limit lower="-1" upper="1"/></joint>'
        '<joint name="finger" type="prismatic"><limit lower="0" upper="0.04"/></joint></robot>'
    )
    (tmp_path / "rig.toml").write_text(
        '[rig]\nid = "a"\ndata = "data"\n[devices.arm]\ndriver = "tap"\nurdf = "arm.urdf"\n'
        'streams.state = { kind = "joints", names = ["pan", "finger"], unit = ["rad", "mm"] }'
    )
    limits = load_config(tmp_path / "rig.toml").streams["arm/state"].urdf_limits
    assert limits == {"pan": (-1, 1), "finger": (0, 40)}
