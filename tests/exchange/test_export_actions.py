"""Each row's action is what the robot was sent, beside the state that it drives."""

import json
import math
import tarfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from rig.catalog.selection import Selection
from rig.drivers.feetech import SO_JOINTS
from rig.errors import RigError
from rig.streams import StreamSpec
from tests.exchange.test_export_formats import DEPTH, export
from tests.support.exported import CAMERA, JOINTS, RIG, record, value_of
from tests.support.stored import START_NS

COMMAND = RIG["arm/command"]
ON_CHANGE = COMMAND.model_copy(update={"rate_hz": None})
GRIPPER = StreamSpec(kind="gripper", rate_hz=100, role="state")
GRIP = StreamSpec(kind="gripper", role="command")
KEYS = [f"{joint}.pos" for joint in SO_JOINTS]


def exported(folder, form="lerobot-v3", **options):
    """Returns the summary, and the columns of each episode."""
    summary = export(folder / "data", folder / "out", form, **options)
    tables = [pq.read_table(path).to_pydict() for path in sorted(folder.glob("out/data/*/*"))]
    return summary, [{key: np.array(column) for key, column in own.items()} for own in tables]


def streams_of(summary):
    return [summary["layout"]["vectors"][key]["streams"] for key in ("state", "action")]


def test_the_order_of_declaration_does_not_matter(tmp_path):
    backwards = COMMAND.model_copy(update={"names": ["lift", "pan"]})
    specs = {
        "left/state": JOINTS.model_copy(),
        "right/state": JOINTS.model_copy(),
        "right_leader/command": COMMAND.model_copy(),
        "left_leader/command": backwards,
        "left_leader/state": JOINTS.model_copy(),
    }
    offsets = {id(spec): 100 * place for place, spec in enumerate(specs.values())}

    def value(spec, number):
        return np.array([offsets[id(spec)] + (name == "lift") for name in spec.names], float)

    record(tmp_path / "data", 0, 0.3, specs, value=value)
    record(tmp_path / "data", 1, 0.3, dict(reversed(specs.items())), value=value)
    summary, episodes = exported(tmp_path)
    assert streams_of(summary) == [
        ["right/state", "left/state"],
        ["right_leader/command", "left_leader/command"],
    ]
    assert len(episodes) == 2
    for own in episodes:
        assert (own["observation.state"] == [100, 101, 0, 1]).all()
        assert (own["action"] == [200, 201, 300, 301]).all()
        assert (own["extra.left_leader_state"] == [400, 401]).all()


@pytest.mark.parametrize(
    ("names", "options", "wanted"),
    [
        ("arm/leader arm/state arm/command", {}, [["arm/state"], ["arm/command"]]),
        ("arm/leader arm/state", {"action": ("arm/leader",)}, [["arm/state"], ["arm/leader"]]),
        ("leader/state arm/load arm/state", {"action": ("next-state",)}, [["arm/state"]] * 2),
        ("teleop/state teleop/command", {}, [["teleop/state"], ["teleop/command"]]),
        (
            "left/state right/state left/command right/command",
            {"state": ("right/state", "left/state")},
            [["right/state", "left/state"], ["right/command", "left/command"]],
        ),
        (
            "left/state right/state left_leader/command right_leader/command",
            {"streams": ("left", "right_leader")},
            [["right/state"], ["right_leader/command"]],
        ),
    ],
)
def test_the_state_is_the_robots_and_matches_the_action(tmp_path, names, options, wanted):
    specs = {name: COMMAND if "command" in name else JOINTS for name in names.split()}
    record(tmp_path / "data", seconds=0.3, specs=specs)
    assert streams_of(exported(tmp_path, **options)[0]) == wanted


def test_a_leader_alone_is_no_state(tmp_path):
    record(tmp_path / "data", 0, 0.3, {"leader/state": JOINTS, "leader/command": COMMAND})
    with pytest.raises(RigError, match="a leader's is none; name one with --state"):
        exported(tmp_path)


def test_an_ambiguous_pairing_is_refused_with_a_way_out(tmp_path):
    specs = {"a/state": JOINTS, "b/state": JOINTS, "x/command": COMMAND, "y/command": COMMAND}
    record(tmp_path / "data", seconds=0.3, specs=specs)
    with pytest.raises(RigError, match=r"x/command drives a/state or b/state.*--state.*`drives`"):
        exported(tmp_path)
    state, action = ("b/state", "a/state"), ("x/command", "y/command")
    with pytest.raises(RigError, match="--action"):
        exported(tmp_path, state=state)
    assert streams_of(exported(tmp_path, state=state, action=action)[0]) == [[*state], [*action]]


def test_two_arms_that_the_first_release_stored_are_paired_by_their_names(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "golden/format-1-folder.tar.gz") as archive:
        archive.extractall(tmp_path / "data", filter="data")
    state, action = streams_of(exported(tmp_path, selection=Selection(all=True))[0])
    assert sorted(state) == ["left/state", "right/state"]
    assert [name.split("_")[0] for name in action] == [name.split("/")[0] for name in state]


def swinging(spec, number):
    return np.full(2, 30 * math.sin(number / 40) if spec.rate_hz else 0.0)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"stamp": lambda t_ns: t_ns // 1000}, "not in nanoseconds"),
        ({"stamp": lambda t_ns: t_ns - START_NS + 10**12}, "another clock"),
        ({"noted": {"arm/command": {"lost_at_end": [0, 0, 90, 0]}}}, "rejected or lost"),
        ({}, "silent while arm/state moves"),
        ({"events": {"arm/command": [0, 0.1, 0.5]}}, r"silent .* from 0\.5 s on"),
        ({"events": {}}, "silent while arm/state moves"),
    ],
)
def test_a_command_that_did_not_arrive_is_no_action_whatever_the_verdict(tmp_path, fault, cause):
    specs = {"arm/state": JOINTS, "arm/command": ON_CHANGE}
    fault = {"events": {"arm/command": [-0.1]}} | fault
    assert record(tmp_path / "data", 0, 3, specs, value=swinging, **fault).usable
    with pytest.raises(RigError, match=f"arm/command .*{cause}"):
        exported(tmp_path)


def test_a_clutched_command_stays_in_force(tmp_path):
    specs = {"arm/state": JOINTS, "arm/command": ON_CHANGE}

    def settling(spec, number):
        return np.full(2, max(0, 200 - number) / 4 if spec.rate_hz else 0.0)

    record(tmp_path / "data", 0, 3, specs, value=settling, events={"arm/command": [-60]})
    summary, _ = exported(tmp_path)
    assert (summary["rows"], summary["repeated_rows"]) == (90, 0)


def test_a_paced_command_is_marked_where_it_pauses(tmp_path):
    specs = {"arm/state": JOINTS, "arm/command": COMMAND}
    record(tmp_path / "data", 0, 2, specs, drops={"arm/command": range(70, 120)})
    _, (own,) = exported(tmp_path)
    assert np.flatnonzero(own["capture.repeated"]).tolist() == [*range(15, 31)]


def test_a_gripper_has_its_measured_opening_as_action_until_its_first_command(tmp_path):
    specs = RIG | {"hand/state": GRIPPER, "hand/command": GRIP}
    record(tmp_path / "data", seconds=5, specs=specs, events={"hand/command": [4.01]})
    summary, (own,) = exported(tmp_path)
    assert [summary[key] for key in ("rows", "cut_steps", "measured_action_rows")] == [150, 0, 120]
    assert own["action"][:, 2].tolist() == [*own["observation.state"][:120, 2], *[0.5] * 30]
    assert own["capture.repeated"].tolist() == [True] * 120 + [False] * 30
    assert own["capture.stream_sample"][:, -1].tolist() == [-1] * 120 + [0] * 30
    assert (own["capture.stream_t_ns"][:120, -1] == own["capture.stream_t_ns"][:120, -2]).all()


def test_the_next_state_of_a_slow_arm_is_its_next_sample(tmp_path):
    specs = {"top/color": CAMERA, "arm/state": JOINTS.model_copy(update={"rate_hz": 10})}
    record(tmp_path / "data", seconds=3, specs=specs)
    summary, (own,) = exported(tmp_path, action=("next-state",))
    state, action, marked = own["observation.state"], own["action"], own["capture.repeated"]
    assert (action == state + 1).all()
    assert (marked[:-1] == (action[:-1] != state[1:]).any(axis=1)).all()
    assert marked.mean() == pytest.approx(2 / 3, abs=0.02)
    assert any("--rate 10" in note for note in summary["notes"])


def test_depth_that_comes_with_a_named_device_is_said_to_be_left_out(tmp_path):
    record(tmp_path / "data", seconds=0.3, specs=RIG | {"top/depth": DEPTH})
    notes = exported(tmp_path, streams=("top", "arm"))[0]["notes"]
    assert [note.split()[0] for note in notes if "is left out" in note] == ["top/depth"]


def test_unknown_units_are_judged_by_their_values(tmp_path):
    specs = {n: RIG[n].model_copy(update={"unit": "unknown"}) for n in ("arm/state", "arm/command")}
    record(tmp_path / "data", 0, 0.3, specs)
    record(tmp_path / "data", 1, 0.3, {name: RIG[name] for name in specs})
    assert export(tmp_path / "data", tmp_path / "alike", "lerobot-v3")["exported"] == 2
    record(tmp_path / "data", 2, 0.3, specs, value=lambda *sample: np.radians(value_of(*sample)))
    with pytest.raises(RigError, match=r"pan \[deg\].*against.*pan \[rad"):
        exported(tmp_path)


SENT = np.array([10.0, 20, 30, 40, 50, 75])  # as LeRobot has them
IN_RAD = np.array([*np.radians(SENT[:5]), 0.5])  # the gripper's range is 2 rad
RELEASED_HOOK = {"lerobot_keys": KEYS, "limits": {"gripper": [-1, 1]}}
HOOK = {
    "lerobot_keys": KEYS,
    "lerobot_own_units": ["deg"] * 5 + ["%"],
    "lerobot_scales": [math.pi / 180] * 5 + [0.02],
    "lerobot_offsets": [0] * 5 + [-1],
}


def record_so101(data, devices, unit, stored, info, robot, names=SO_JOINTS):
    joints = StreamSpec(kind="joints", names=names, unit=unit, rate_hz=30)
    specs = {
        f"{device}/{role}": joints.model_copy(update={"role": role})
        for device in devices
        for role in ("state", "command")
    }
    info = dict.fromkeys(specs, info)
    record(data, 0, 0.3, specs, info=info, value=lambda *_: stored, robot=robot)


@pytest.mark.parametrize(
    ("unit", "stored", "info", "robot", "names"),
    [
        ("rad", IN_RAD, HOOK, None, list("abcdef")),
        ("rad", IN_RAD, RELEASED_HOOK, None, SO_JOINTS),
        ("rad", IN_RAD, {"limits": {"gripper": [-1, 1]}}, "so101_follower", SO_JOINTS),
        (["%"] + ["deg"] * 5, SENT[::-1].copy(), {}, "so101", SO_JOINTS[::-1]),
    ],
)
def test_a_lerobot_robot_has_lerobots_names_and_units(tmp_path, unit, stored, info, robot, names):
    record_so101(tmp_path / "data", ["arm"], unit, stored, info, robot, names)
    _, (own,) = exported(tmp_path)
    features = json.loads((tmp_path / "out/meta/info.json").read_text())["features"]
    for key in ("observation.state", "action"):
        assert (features[key]["names"], features[key]["units"]) == (KEYS, ["deg"] * 5 + ["%"])
        assert own[key][0] == pytest.approx(SENT)
    as_stored = export(tmp_path / "data", tmp_path / "aloha", "aloha-hdf5")["layout"]["vectors"]
    assert as_stored["action"]["names"] == names


def test_two_lerobot_arms_are_named_as_a_pair(tmp_path):
    record_so101(tmp_path / "data", ["right_arm", "left_arm"], "rad", IN_RAD, HOOK, None)
    vectors = exported(tmp_path)[0]["layout"]["vectors"]
    pair = [f"{side}_{key}" for side in ("left", "right") for key in KEYS]
    assert vectors["state"]["names"] == vectors["action"]["names"] == pair


def test_radians_that_cannot_be_converted_never_get_lerobots_names(tmp_path):
    record_so101(tmp_path / "data", ["arm"], "rad", IN_RAD, {}, "so101_follower")
    summary, _ = exported(tmp_path)
    assert summary["layout"]["vectors"]["action"]["names"] == SO_JOINTS
    assert any("lerobot-replay would leave the robot still" in note for note in summary["notes"])
