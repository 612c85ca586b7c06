"""A real daemon, `rig init` and `rig doctor` on the real Foxglove server."""

import json
import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from foxglove.websocket import Capability

from rig.config import load_config
from rig.drivers.ros2 import Ros2
from rig.tap import Subscriber
from tests.support.foreign import imported
from tests.support.harness import numbered_frame, run_rig, wait_for
from tests.support.ros import ROS2, Bridge
from tests.support.ros_load import RosRobot

CONFIGS = Path(__file__).parents[2] / "configs"


@pytest.fixture
def bridge():
    with Bridge() as server:
        yield server


def arm_table(bridge, names=("pan", "lift"), keys=", rate_hz = 100"):
    stream = f'topic = "/joint_states", kind = "joints", names = {list(names)}, unit = "rad"{keys}'
    return f'[devices.arm]\ndriver = "ros2"\nurl = "{bridge.url}"\nstreams.state = {{ {stream} }}'


def test_three_cameras_and_fast_joints_are_recorded_exactly(make_rig, bridge):
    robot = RosRobot(bridge, 160, 120)
    robot.start()
    episode = make_rig(robot.devices()).take(3)
    robot.assert_recorded(episode)
    assert episode.verdict == "pass", episode.qa
    assert episode.streams["arm/state"].spec.time_source == "publisher"


def test_a_restarted_bridge_is_found_again_and_what_was_missed_is_counted(make_rig, bridge):
    sent = bridge.feed("/joint_states", 100, lambda n, t_ns: ROS2.joints(t_ns, pan=n, lift=0))
    rig = make_rig(arm_table(bridge))
    rig.begin()
    rig.record_until(0.3)
    bridge.stop()
    wait_for(lambda: "no foxglove_bridge" in (rig.alert("stream_down") or {}).get("remedy", ""))
    bridge.start()
    wait_for(lambda: not rig.alert("stream_down"))
    rig.record_until(rig.status()["take"]["elapsed_s"] + 0.3)
    state = rig.end().streams["arm/state"]
    numbers = state[:][:, 0].astype(int)
    assert state.t_ns.tolist() == [sent[number] for number in numbers]
    assert state.lost["device"] == numbers[-1] - numbers[0] + 1 - len(numbers) > 40


def test_the_real_kuka_bag_records_the_same_joints_as_its_import(
    make_rig, bridge, shared_data, tmp_path
):
    bag = shared_data / "rosbag/kuka_lbr_db3"
    wanted = imported(bag, tmp_path / "data")[1][0].streams["robot/joint_states"]
    with closing(sqlite3.connect(f"file:{next(bag.glob('*.db3'))}?immutable=1", uri=True)) as db:
        messages = db.execute(
            "SELECT timestamp, data FROM messages JOIN topics ON topics.id = topic_id "
            "WHERE name = '/joint_states' ORDER BY timestamp"
        ).fetchall()
    channel = bridge.advertise("/joint_states", "sensor_msgs/msg/JointState")
    rig = make_rig(arm_table(bridge, wanted.spec.names, ""), start=False).start()
    bridge.await_subscribers("/joint_states")
    rig.begin()
    rig.record_until(1)  # a stream without a rate holds no take back until its driver has connected
    shift_ns = time.time_ns() - messages[0][0]
    for received_ns, content in messages:
        time.sleep(max(0, received_ns + shift_ns - time.time_ns()) / 1e9)
        channel.log(content)
    with Subscriber(rig.config) as subscriber:
        wait_for(lambda: getattr(subscriber.latest("arm/state"), "seq", 0) == 2838, "the last one")
    state = rig.end().streams["arm/state"]
    assert state.column("seq").tolist() == list(range(2839))
    assert np.array_equal(state[:], wanted[:])
    assert np.array_equal(state.column("device_ns"), wanted.t_ns)  # its stamps are of 2023
    assert state.spec.time_source == "arrival"


def test_init_drafts_a_config_that_doctor_accepts_and_lists_the_other_topics(bridge, tmp_path):
    def arm(number, t_ns):
        joints = {"finger": 0.01} if number % 2 else {"pan": 0.1, "lift": 0.2}
        return ROS2.joints(t_ns, **joints)

    depth = np.ones((6, 8), np.uint16)
    array = ROS2.new("std_msgs/Float64MultiArray", data=[0.21, 0.1])
    bridge.feed("/joint_states", 100, arm)
    bridge.feed("/controller/commands", 20, lambda n, t_ns: array)
    bridge.feed("/top/color/image_raw", 15, lambda n, t_ns: ROS2.image(t_ns, numbered_frame(n)))
    bridge.feed("/top/depth/image_raw", 15, lambda n, t_ns: ROS2.image(t_ns, depth, "16UC1"))
    bridge.feed("/status", 10, lambda n, t_ns: ROS2.new("vendor_msgs/Status", t_ns))
    bridge.advertise("/top/color/image_raw/compressed", "sensor_msgs/msg/CompressedImage")
    bridge.advertise("/arm_controller/joint_trajectory", "trajectory_msgs/msg/JointTrajectory")
    bridge.advertise("/scan", "sensor_msgs/msg/LaserScan")
    path, env = tmp_path / "rig.toml", os.environ | {"RIG_ROS2_PORT": str(bridge.port)}
    listing = run_rig("init", "--config", path, env=env).stdout
    left_to_the_user = "/status", "/arm_controller/joint_trajectory"
    assert all(topic in listing for topic in ("/joint_states", "/scan", *left_to_the_user))
    assert all(f'# topic = "{topic}"' in path.read_text() for topic in left_to_the_user)
    streams = load_config(path).streams
    command = streams.pop("controller/command")
    assert (command.names, command.drives) == (["lift", "pan"], "robot/state")
    assert streams["robot/state"].names == ["lift", "pan"]
    assert {name: (spec.shape, spec.rate_hz) for name, spec in streams.items()} == {
        "robot/state": ((2,), 50),
        "robot/state_2": ((1,), 50),
        "top/color": ((120, 160, 3), 15),
        "top/depth": ((6, 8), 15),
    }
    assert not {"/scan", "/top/color/image_raw/compressed"} & set(bridge.subscribed)
    lines = json.loads(run_rig("doctor", "--config", path, "--json", check=False).stdout)
    assert {line["level"] for line in lines if line["check"] == "devices"} == {"ok"}


def test_doctor_names_each_topic_that_is_missing_silent_or_unlike_its_stream():
    arm = {"kind": "joints", "names": ["pan", "lift"], "unit": "rad", "rate_hz": 50}
    streams = {
        "missing": arm | {"topic": "/joint_state"},
        "silent": arm | {"topic": "/quiet"},
        "joint": arm | {"topic": "/joint_states", "names": ["pan", "lfit"]},
        "rate": arm | {"topic": "/joint_states", "rate_hz": 100},
        "field": arm | {"topic": "/joint_states", "field": "efort"},
        "size": {"topic": "/image", "kind": "color", "width": 640, "height": 480},
        "simulated": arm | {"topic": "/sim"},
    }
    with Bridge(capabilities=[Capability.ClientPublish], supported_encodings=["cdr"]) as bridge:
        bridge.advertise("/quiet", "sensor_msgs/msg/JointState")
        bridge.feed("/joint_states", 50, lambda n, t_ns: ROS2.joints(t_ns, pan=0, lift=0))
        bridge.feed("/sim", 50, lambda n, t_ns: ROS2.joints(1 + n * 2 * 10**7, pan=0, lift=0))
        bridge.feed("/image", 10, lambda n, t_ns: ROS2.image(t_ns, numbered_frame(n)))
        driver = Ros2.from_table({"url": bridge.url, "streams": streams}, Path.cwd())
        said = "\n".join(": ".join(line) for line in driver.diagnose())
    for words in (
        "warning: the bridge lets any client command the robot (clientPublish)",
        "problem: /joint_state is missing from the bridge's topics: did you mean '/joint_states'?",
        "problem: /quiet is silent",
        "problem: /joint_states has no joint 'lfit': did you mean 'lift'?",
        "warning: /joint_states arrives at 50 Hz, not 100",
        "problem: /joint_states has no field 'efort': did you mean 'effort'?",
        "problem: /image sends 160x120 colour, not 640x480 colour",
        "warning: /sim is stamped in simulated time",
    ):
        assert words in said
    ((level, text, _),) = driver.diagnose()
    assert (level, text) == (
        "problem",
        f"no foxglove_bridge at {bridge.url} (nothing listens there)",
    )


@pytest.mark.parametrize("robot", ["franka", "xarm", "piper", "aloha"])
def test_each_example_pairs_its_commands_with_states_of_the_same_columns(robot):
    streams = load_config(CONFIGS / f"ros2-{robot}.toml").streams
    for name, spec in streams.items():
        if spec.is_command:
            assert spec.drives == name.replace("command", "state")
            assert (spec.names, spec.units) == (
                streams[spec.drives].names,
                streams[spec.drives].units,
            )
