import json
import sqlite3
import struct
from contextlib import closing
from tempfile import mkdtemp

import av
import cv2
import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

import rig
from rig.ros.topics import measured_rate_hz
from tests.support.bags import UR, positions, take, time_of, write_mcap, write_ros1, write_rosbag2
from tests.support.foreign import checked, frame, imported, shown
from tests.support.harness import number_of, run_rig
from tests.support.ros import ROS1, ROS2

START_NS, PERIOD_NS = 1_700_000_000 * 10**9, 50_000_000
DEPTH = np.arange(48, dtype=np.uint16).reshape(6, 8) * 1300


def write_bag(path, form, numbers):
    store = get_typestore(Stores.ROS1_NOETIC if form == "ros1" else Stores.ROS2_HUMBLE)

    def new(kind, *fields):
        return store.types[kind.replace("/", "/msg/")](*fields)

    if form == "ros1":
        writer, serialize = rosbag1.Writer(path), store.serialize_ros1
    else:
        plugin = rosbag2.StoragePlugin[form.upper()]
        writer, serialize = (
            rosbag2.Writer(path, version=9, storage_plugin=plugin),
            store.serialize_cdr,
        )
    with writer:
        connections = {}
        for n in numbers:
            t_ns, none = START_NS + n * PERIOD_NS, np.zeros(0)
            stamp = new("builtin_interfaces/Time", *divmod(t_ns, 10**9))
            head = new("std_msgs/Header", *[n] * (form == "ros1"), stamp, "")
            order = slice(None, None, 1 if n % 2 else -1)
            arm = ["j2", "j10"][order], np.array([n, -n], float)[order].copy(), none, none
            bgr = frame(n)[..., ::-1]
            padded = np.pad(bgr.reshape(32, -1), ((0, 0), (0, 4))).ravel()
            jpeg, depth = cv2.imencode(".jpg", bgr)[1].ravel(), (DEPTH + n).astype(">u2")
            messages = [
                ("/joint_states", "JointState", *arm),
                ("/joint_states", "JointState", ["finger"], np.ones(1), none, none),
                ("/top/image_raw", "Image", 32, 64, "bgr8", 0, 196, padded),
                ("/wrist/image/compressed", "CompressedImage", "bgr8; jpeg compressed bgr8", jpeg),
                ("/top/depth/image", "Image", 6, 8, "16UC1", 1, 16, depth.ravel().view(np.uint8)),
            ]
            for topic, kind, *fields in messages:
                message = new(f"sensor_msgs/{kind}", head, *fields)
                typed = message.__msgtype__
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, typed, typestore=store)
                writer.write(connections[topic], t_ns + 3_000_000, serialize(message, typed))
    return path


@pytest.mark.parametrize("form", ["ros1", "sqlite3", "mcap"])
def test_a_bag_keeps_its_times_and_matches_joints_by_name(tmp_path, form):
    path = write_bag(tmp_path / ("a.bag" if form == "ros1" else "a"), form, range(12))
    summary, (episode,) = imported(path, tmp_path / "data")
    assert summary["episodes"][0]["notes"] == []
    assert shown(episode, "top/color") == shown(episode, "wrist/color") == list(range(12))
    assert np.array_equal(episode.streams["top/depth"][:], [DEPTH + n for n in range(12)])
    arm = episode.streams["robot/joint_states_j2"]
    assert (arm.spec.names, arm[:].tolist()) == (["j2", "j10"], [[n, -n] for n in range(12)])
    assert arm.t_ns.tolist() == [START_NS + n * PERIOD_NS for n in range(12)]
    assert set(arm.column("arrival_ns") - arm.t_ns) == {3_000_000}
    assert len(episode.streams["robot/joint_states_finger"]) == 12


def test_a_gap_in_a_bag_is_found_and_a_bag_cut_before_any_message_is_named(tmp_path):
    write_bag(tmp_path / "gap.bag", "ros1", [*range(15), *range(25, 40)])
    (tmp_path / "short.bag").write_bytes((tmp_path / "gap.bag").read_bytes()[:4200])
    gap, cut = checked(tmp_path)
    assert {it["value"] for it in gap["findings"] if it["cause"] == "gap"} == {550}
    assert (cut["id"], cut["verdict"]) == ("short.bag", "fail")


def only_episode(bag, tmp_path):
    summary, (episode,) = imported(bag, tmp_path / "data")
    return episode, "\n".join(summary["episodes"][0]["notes"])


def structure(episode):
    findings = episode.qa.findings
    return "\n".join(finding.text for finding in findings if finding.check == "structure")


def arm(n, order=UR):
    by_name = dict(zip(UR, positions(n), strict=True))
    return ROS2.joints(time_of(n), **{name: by_name[name] for name in order})


@pytest.mark.parametrize("rate_hz", [7.5, 30, 100, 500])
def test_a_rate_is_the_publishers_whatever_is_late_lost_or_bunched(rate_hz):
    rng, beats = np.random.default_rng(0), np.arange(1100.0)
    for periods in (
        beats + 0.9 * (beats % 11 == 10),
        beats + 0.5 * (beats % 7 == 0),
        beats + rng.uniform(0, 0.9, 1100),
        beats[rng.random(1100) > 0.1] + 0.02,
        np.r_[beats[:500], beats[700:]],
        beats // 4 * 4 + beats % 4 * 0.01,
    ):
        assert measured_rate_hz(periods * 1e9 / rate_hz) == pytest.approx(rate_hz, rel=0.005)


def test_an_array_of_commands_in_another_order_is_named_and_the_state_follows_it(tmp_path):
    def entries(command):
        for n in range(100):
            yield "/joint_states", n, arm(n, [UR[-1], *UR[:-1]])
            yield "/controller/commands", n, ROS2.new("std_msgs/Float64MultiArray", data=command(n))

    episode, _ = only_episode(
        write_mcap(tmp_path / "a.mcap", entries(lambda n: positions(n + 3))), tmp_path
    )
    state, command = episode.streams["robot/joint_states"], episode.streams["controller/commands"]
    assert state.spec.names == command.spec.names == UR
    assert command.spec.drives == "robot/joint_states"
    assert np.array_equal(state[3:], command[:-3])
    assert "pan, lift, elbow, wrist_1, wrist_2, in another order" in structure(episode)
    velocities = entries(lambda n: 50 * (positions(n + 1) - positions(n)))
    episode, notes = only_episode(write_mcap(tmp_path / "b.mcap", velocities), tmp_path)
    assert episode.streams["controller/commands"].spec.names[0] == "j0"
    assert "their order is unknown" in notes


def test_vendors_messages_are_read_by_the_definitions_in_the_bag(tmp_path):
    def entries():
        for n in range(30):
            group = {"name": "arm", "cmd": positions(n)[:4]}
            status = {"mode": n, "heat": [1, 2, 3], "desired": arm(n, UR[:2][:: n % 2 or -1])}
            yield "/joint_states", n, arm(n)
            yield "/arm/group", n, ROS2.new("vendor_msgs/GroupCommand", **group)
            yield "/arm/aloha", n, ROS2.new("interbotix_xs_msgs/JointGroupCommand", **group)
            yield "/arm/status", n, ROS2.new("vendor_msgs/Status", time_of(n // 2), **status)

    bag = write_rosbag2(tmp_path / "a", entries(), "sqlite3")
    episode, _ = only_episode(bag, tmp_path)
    command, status = episode.streams["arm/group"], episode.streams["arm/status"]
    assert (command.spec.kind, command.spec.role, command.spec.names) == (
        "vector",
        "command",
        UR[:4],
    )
    assert np.array_equal(command[:], np.float32([positions(n)[:4] for n in range(30)]))
    columns = dict(zip(status.spec.names, status[:].T.tolist(), strict=True))
    assert (columns["mode"], columns["heat[2]"]) == (list(range(30)), [3] * 30)
    assert columns["desired.position[lift]"] == [positions(n)[1] for n in range(30)]
    assert episode.verdict == "pass", episode.qa  # though the status repeats its stamps
    with closing(sqlite3.connect(next(bag.glob("*.db3")), isolation_level=None)) as db:
        db.execute("DROP TABLE message_definitions")  # as in Humble
    episode, notes = only_episode(bag, tmp_path)
    assert set(episode.streams) == {"robot/joint_states", "arm/aloha"}
    assert "vendor_msgs/msg/GroupCommand, whose definition was not recorded" in notes


def test_trajectories_tf_float_depth_and_camera_info(tmp_path):
    lens = {"k": [50, 0, 32, 0, 51, 16, 0, 0, 1], "width": 64, "height": 32}
    depth_m = np.tile(np.float32([0.5, np.nan, 1.2344, np.inf]), (2, 1))
    plan = [(0, [0, 10]), (10**8, [1, 11]), (10**9, [2, 12])]
    entries = [
        *take(range(20)),
        ("/top/camera_info", 0, ROS2.new("sensor_msgs/CameraInfo", **lens)),
        ("/top/depth/image", 0, ROS2.image(time_of(0), depth_m, "32FC1")),
        ("/plan", 1, ROS2.trajectory(["pan", "lift"], *plan, t_ns=time_of(1))),
        ("/plan", 10, ROS2.trajectory(["lift", "pan"], (10**8, [13, 3]), t_ns=time_of(10))),
        *(
            ("/tf", n, ROS2.tf(time_of(n), ("base", "arm/tool", [n, 0, 0], [0, 0, 0, 1])))
            for n in range(20)
        ),
    ]
    episode, notes = only_episode(write_mcap(tmp_path / "a.mcap", entries), tmp_path)
    streams = episode.streams
    assert streams["top/color"].metadata.info["intrinsics"]["fy"] == 51
    assert "intrinsics" not in streams["top/depth"].metadata.info
    assert (streams["top/depth"][0][0].tolist(), streams["top/depth"].spec.scale_m) == (
        [500, 0, 1234, 0],
        0.001,
    )
    assert "/top/depth/image is rounded to 0.001 m" in notes
    assert (streams["robot/plan"].spec.role, streams["robot/plan"].spec.names) == (
        "command",
        ["lift", "pan"],
    )
    assert streams["robot/plan"][:].tolist() == [[10, 0], [11, 1], [13, 3]]
    assert streams["robot/plan"].t_ns.tolist() == [time_of(1), time_of(6), time_of(10)]
    tool = streams["tf/arm_tool"]
    assert (tool.spec.kind, tool.spec.rate_hz, tool[19].tolist()) == (
        "pose",
        50,
        [19, 0, 0, 0, 0, 0, 1],
    )
    assert tool.metadata.info["parent_frame"] == "base"


@pytest.mark.parametrize("b_frames", [0, 2])
def test_h264_is_decoded_from_its_first_key_frame(tmp_path, b_frames):
    codec = av.CodecContext.create("libx264", "w")
    codec.width, codec.height, codec.pix_fmt, codec.framerate = 64, 32, "yuv420p", 50
    codec.options = {"x264-params": f"keyint=10:scenecut=0:bframes={b_frames}:b-adapt=0:qp=10"}
    packets = []
    for n in range(40):
        picture = av.VideoFrame.from_ndarray(frame(n), format="rgb24")
        picture.pts = n
        packets += codec.encode(picture)
    entries = []
    for n, packet in list(enumerate(packets + codec.encode()))[4:]:
        fields = {"timestamp": divmod(time_of(packet.pts), 10**9), "data": list(bytes(packet))}
        entries += [
            ("/top/h264", n, ROS2.new("foxglove_msgs/CompressedVideo", format="h264", **fields))
        ]
    episode, notes = only_episode(write_mcap(tmp_path / "a.mcap", entries), tmp_path)
    assert shown(episode, "top/color") == list(range(10, 40))
    assert episode.streams["top/color"].t_ns.tolist() == list(map(time_of, range(10, 40)))
    assert "6 messages of /top/h264 give no picture" in notes


def test_an_unreadable_message_or_topic_costs_only_itself(tmp_path):
    jpegs = [cv2.imencode(".jpg", frame(n)[..., ::-1])[1] for n in range(20)]
    jpegs[0], jpegs[7] = b"\xff\xd8", jpegs[7][:300]
    entries = [
        *take(range(20)),
        ("/joint_states", 5, ("sensor_msgs/msg/JointState", b"\0\1\0\0 cut off")),
        ("/thermal", 0, ROS2.image(time_of(0), frame(0), "bayer_rggb16")),
        *(
            ("/side/compressed", n, ROS2.compressed(time_of(n), jpegs[n], "jpeg"))
            for n in range(20)
        ),
    ]
    episode, notes = only_episode(write_mcap(tmp_path / "a.mcap", entries), tmp_path)
    side = episode.streams["side/color"]
    assert [number_of(side[n]) for n in range(len(side))] == [*range(1, 7), *range(8, 20)]
    assert (len(episode.streams["robot/joint_states"]), side.lost["rejected"]) == (20, 2)
    assert "1 of the messages of /joint_states are lost" in structure(episode)
    assert "/thermal is left out: it has the encoding 'bayer_rggb16'" in notes


@pytest.mark.parametrize(
    ("option_m", "trailing_m"), [(0.0001, None), (0.001, 0.0001), (None, 0.0001)]
)
def test_the_realsense_sdks_depth_has_its_own_unit(tmp_path, option_m, trailing_m):
    def serialize(message, name):
        tail = struct.pack("<f", trailing_m) if trailing_m and "Image" in name else b""
        return bytes(ROS1.store.serialize_ros1(message, name)) + tail

    sensor, depth = "/device_0/sensor_0", np.full((6, 8), 500, np.uint16)
    entries = [
        (f"{sensor}/Depth_0/image/data", n, ROS1.image(time_of(n), depth, "mono16"))
        for n in range(6)
    ]
    if option_m:
        entries += [
            (f"{sensor}/option/Depth Units/value", 0, ROS1.new("std_msgs/Float32", data=option_m))
        ]
    episode, notes = only_episode(
        write_ros1(tmp_path / "a.bag", entries, serialize=serialize), tmp_path
    )
    (stream,) = episode.streams.values()
    assert (stream.name, stream.spec.scale_m, notes) == ("device_0/depth", 0.0001, "")
    assert np.array_equal(stream[:], [depth] * 6)


def test_the_realsense_sdks_db3_gives_its_settings_as_text(tmp_path):
    sensor, depth = "/device_0/sensor_0", np.full((6, 8), 500, np.uint16)
    lens = "width=8;height=6;fx=5.5;ppx=4;fy=5;ppy=3;model=Brown Conrady;coeffs=0.1,0,0,0,0"
    entries = [
        (f"{sensor}/option/Depth_Units/value", 0, ROS2.new("std_msgs/String", data="0.000100")),
        (f"{sensor}/Depth_0/camera_info", 0, ROS2.new("std_msgs/String", data=lens)),
        (f"{sensor}/Depth_0/image/data", 0, ROS2.image(time_of(0), depth, "16UC1")),
    ]
    episode, _ = only_episode(
        write_rosbag2(tmp_path / "a", entries, "sqlite3", "message"), tmp_path
    )
    stream = episode.streams["device_0/depth"]
    lens = stream.metadata.info["intrinsics"]
    assert (stream.spec.scale_m, lens["fx"], lens["model"]) == (0.0001, 5.5, "brown_conrady")


def test_the_user_says_which_topic_is_the_state_and_which_the_command(tmp_path):
    def entries():
        for n in range(60):
            yield "/a/joint_states", n, arm(n)
            yield (
                "/b/joint_states",
                n,
                ROS2.joints(time_of(n), **dict(zip(UR, positions(n + 3), strict=True))),
            )
            yield "/status", n, ROS2.new("vendor_msgs/Status", time_of(n), desired=arm(n + 2))
            yield "/cmd_vel", n, ROS2.new("geometry_msgs/Twist")
            yield "/tf", n, ROS2.tf(time_of(n), ("base", "arm", [n, 0, 0], [0, 0, 0, 1]))
        yield "/tf_static", 0, ROS2.tf(1, ("arm", "tool", [0, 1, 0], [0, 0, 0, 1]))

    bag = write_mcap(tmp_path / "a.mcap", sorted(entries(), key=lambda entry: entry[1]))

    def streams(*options):
        done = run_rig("import", bag, "--data", mkdtemp(dir=tmp_path), "--json", *options)
        return rig.open_episode(json.loads(done.stdout)["episodes"][0]["path"]).streams

    for command, lead in ("b/joint_states", 3), ("/status:desired", 2):
        got = streams("--state", "/a/joint_states", "--command", command)
        assert [name for name, stream in got.items() if stream.spec.is_command] == ["robot/command"]
        assert {name for name, stream in got.items() if stream.spec.kind == "joints"} == {
            "robot/state",
            "robot/command",
        }
        assert got["robot/command"].spec.drives == "robot/state"
        assert np.array_equal(got["robot/state"][lead:], got["robot/command"][:-lead])
    assert streams("--state", "/tf:base:tool")["robot/state"][-1][:3].tolist() == [59, 1, 0]
    for option, words in (
        ("/a/joint_state", "did you mean '/a/joint_states'"),
        ("/status:desird", "did you mean 'desired'"),
    ):
        assert (
            words
            in run_rig(
                "import", bag, "--data", tmp_path / "data", "--state", option, check=False
            ).stderr
        )
