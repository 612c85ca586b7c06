"""The `ros2` driver's `read()`, against the real Foxglove server."""

import time
from collections import defaultdict
from contextlib import closing, contextmanager
from pathlib import Path

import cv2
import numpy as np
import pytest
from foxglove.websocket import Capability
from pydantic import ValidationError
from scipy.spatial.transform import RigidTransform, Rotation

from rig.driver import DeviceError, Facts, Reading
from rig.drivers.ros2 import Ros2
from rig.drivers.ros2.drops import DropCounter
from rig.episode import h264
from tests.support.harness import number_of, numbered_frame
from tests.support.ros import ROS2, Bridge

ARM = {"kind": "joints", "names": ["pan", "lift"], "unit": "rad"}
CAMERA = {"kind": "color", "width": 160, "height": 120}
MS = 10**6


def driver(url, latency_ms=0, **streams):
    return Ros2.from_table({"url": url, "latency_ms": latency_ms, "streams": streams}, Path.cwd())


class Run:
    def __init__(self, bridge, items):
        self.bridge, self._items = bridge, items
        self.readings, self.facts = defaultdict(list), defaultdict(dict)

    def until(self, condition):
        deadline_s = time.monotonic() + 20
        while not condition():
            assert time.monotonic() < deadline_s, self.facts
            match next(self._items):
                case Reading(channel) as reading:
                    self.readings[channel].append(reading)
                case Facts(channel, info):
                    self.facts[channel] |= info

    def send(self, topic, *messages, received_ns=None):
        self.bridge.advertise(topic, messages[0].__msgtype__)
        self.until(lambda: topic in self.bridge.subscribed)
        for message in messages:
            self.bridge.publish(topic, message, received_ns)

    def get(self, channel, count=1):
        self.until(lambda: len(self.readings[channel]) >= count)
        return self.readings[channel]

    def values(self, channel, count=1):
        return [reading.value.tolist() for reading in self.get(channel, count)]

    def fact(self, channel, key):
        self.until(lambda: self.facts[channel].get(key))
        return self.facts[channel][key]


@contextmanager
def running(server=None, **streams):
    with Bridge(**server or {}) as bridge, closing(driver(bridge.url, **streams).read()) as items:
        yield Run(bridge, items)


def test_joints_are_picked_by_name_among_several_publishers_and_keep_their_stamps():
    finger = {"kind": "gripper", "joints": ["finger"], "scale": 25}
    streams = {"state": ARM, "finger": finger, "effort": ARM | {"field": "effort", "unit": "N*m"}}
    with running(
        **{key: {"topic": "joint_states", **keys} for key, keys in streams.items()}
    ) as run:
        t_ns = time.time_ns()
        both = {"name": ["lift", "pan"], "position": [4, 3], "effort": [40, 30]}
        run.send(
            "/joint_states",
            ROS2.joints(t_ns, pan=0.1, wheel=9, lift=0.2),
            ROS2.joints(t_ns, pan=0.1, wheel=9, lift=0.2),  # the same measurement again
            ROS2.joints(t_ns + 1, finger=0.02),
            ROS2.new("sensor_msgs/JointState", t_ns + 2, **both),
        )
        assert run.values("state", 2) == [[0.1, 0.2], [3, 4]]
        assert [(r.t_ns - t_ns, r.device_seq) for r in run.get("state")] == [(0, 0), (2, 1)]
        assert run.values("finger") == [[0.5]]
        assert run.values("effort") == [[30, 40]]
        assert run.bridge.subscribed == ["/joint_states"]


POSE = [1, 2, 3], [0, 0.6, 0, 0.8]
POSE_ROW = [*POSE[0], *POSE[1]]
STATUS = ROS2.new(
    "vendor_msgs/Status",
    mode=2,
    heat=[30, 31, 32],
    tool={"pose": POSE},
    desired=ROS2.joints(0, lift=2, pan=1),
)
NUMBERS = {
    "array": (ROS2.new("std_msgs/Float64MultiArray", data=[1, 2]), ARM, [1, 2]),
    "offset": (ROS2.new("std_msgs/Int32MultiArray", layout=[[], 1], data=[9, 1, 2]), ARM, [1, 2]),
    "scalar": (ROS2.new("std_msgs/Float32", data=0.5), {"kind": "gripper"}, [0.5]),
    "trajectory": (ROS2.trajectory(["lift", "pan"], (10**8, [2, 1])), ARM, [1, 2]),
    "group": (ROS2.new("vendor_msgs/GroupCommand", name="arm", cmd=[1, 2]), ARM, [1, 2]),
    "pose": (ROS2.new("geometry_msgs/PoseStamped", pose=POSE), {"kind": "pose"}, POSE_ROW),
    "odometry": (ROS2.new("nav_msgs/Odometry", pose=[POSE]), {"kind": "pose"}, POSE_ROW),
    "wrench": (
        ROS2.new("geometry_msgs/WrenchStamped", wrench=[[1, 2, 3], [4, 5, 6]]),
        {"kind": "wrench"},
        [1, 2, 3, 4, 5, 6],
    ),
    "imu": (
        ROS2.new("sensor_msgs/Imu", linear_acceleration=[1, 2, 3], angular_velocity=[4, 5, 6]),
        {"kind": "imu"},
        [1, 2, 3, 4, 5, 6],
    ),
    "twist": (
        ROS2.new("geometry_msgs/TwistStamped", twist=[[1, 2, 3], [4, 5, 6]]),
        {"kind": "vector", "names": ["angular.z", "linear.x"]},
        [6, 1],
    ),
    "nested_joints": (STATUS, ARM | {"field": "desired"}, [1, 2]),
    "nested_pose": (STATUS, {"kind": "pose", "field": "tool"}, POSE_ROW),
    "paths": (
        STATUS,
        {
            "kind": "vector",
            "names": list("abc"),
            "field": ["mode", "heat[2]", "tool.pose.position.y"],
        },
        [2, 32, 2],
    ),
}


def test_each_kind_of_numbers_and_any_field_by_its_path():
    with running(**{key: {"topic": f"/{key}", **row[1]} for key, row in NUMBERS.items()}) as run:
        for key, (message, _, expected) in NUMBERS.items():
            run.send(f"/{key}", message, received_ns=(received_ns := time.time_ns()))
            assert run.values(key) == [expected], key
            assert run.get(key)[0].t_ns == received_ns  # for none of them has a stamp
            assert run.fact(key, "time_source") == "arrival"


def test_a_trajectorys_points_come_when_due_until_another_replaces_it():
    with running(command={"topic": "/plan", **ARM}) as run:
        run.send("/plan", ROS2.trajectory(["pan", "lift"]))
        t_ns, names = time.time_ns(), ["pan", "lift"]
        plan = [(0, [0, 0]), (10 * MS, [1, 1]), (3000 * MS, [2, 2])]
        run.send("/plan", ROS2.trajectory(names, *plan, t_ns=t_ns))
        run.send(
            "/plan", ROS2.trajectory(names, (MS, [3, 3]), (MS * 9, [4, 4]), t_ns=t_ns + 20 * MS)
        )
        assert run.values("command", 4) == [[0, 0], [1, 1], [3, 3], [4, 4]]
        assert [(reading.t_ns - t_ns) / MS for reading in run.get("command")] == [0, 10, 20, 29]


def test_a_frame_is_followed_through_the_moving_and_the_static_links_of_tf():
    rng = np.random.default_rng(0)
    tree = [("world", "base"), ("base", "arm"), ("arm", "tool"), ("/world", "camera")]
    poses = [(rng.normal(size=3), Rotation.random(rng=rng)) for _ in tree]
    links = [(*ends, list(p), list(r.as_quat())) for ends, (p, r) in zip(tree, poses, strict=True)]
    base, arm, tool, camera = (RigidTransform.from_components(*pose) for pose in poses)
    keys = {"topic": "/tf", "kind": "pose", "frame": "tool", "parent_frame": "camera"}
    with running(tool=keys, typo=keys | {"frame": "toll", "rate_hz": 10}) as run:
        run.send("/tf_static", ROS2.tf(1, links[0], *links[2:]))
        t_ns = time.time_ns()
        run.send("/tf", ROS2.tf(t_ns, links[1]), ROS2.tf(t_ns + 1, ("base", "wheel", *POSE)))
        run.send("/tf", ROS2.tf(t_ns - MS, links[0]))
        assert run.fact("typo", "warning") == "/tf has no frame 'toll'"
        assert run.fact("typo", "remedy") == "did you mean 'tool'?"
        (reading,) = run.get("tool")
    got = RigidTransform.from_components(reading.value[:3], Rotation.from_quat(reading.value[3:]))
    np.testing.assert_allclose(got.as_matrix(), (camera.inv() * base * arm * tool).as_matrix())
    assert reading.t_ns == t_ns


def test_colour_in_any_encoding_becomes_rgb_with_its_intrinsics():
    t_ns, rgb = time.time_ns(), numbered_frame(5)
    bgr, encoder = rgb[..., ::-1], h264.Encoder(160, 120, 30)
    packets = [encoder.encode(h264.to_i420(numbered_frame(n))) for n in range(3, 10)]
    stills = [
        ROS2.image(t_ns, rgb),
        ROS2.image(t_ns + 1, bgr, "bgr8"),
        ROS2.image(t_ns + 2, cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_YUYV), "yuv422_yuy2"),
    ]
    compressed = [
        ROS2.compressed(t_ns, cv2.imencode(".jpg", bgr)[1], "rgb8; jpeg compressed bgr8"),
        ROS2.compressed(t_ns + 1, cv2.imencode(".png", bgr)[1], "png"),
        ROS2.compressed(t_ns + 2, cv2.imencode(".png", rgb)[1], "rgb8; png compressed rgb8"),
    ]
    topics = {"raw": "/top/image_raw", "jpeg": "/top/image_raw/compressed", "video": "/side/h264"}
    with running(**{key: {"topic": topic, **CAMERA} for key, topic in topics.items()}) as run:
        run.send(topics["raw"], *stills)
        run.send(topics["jpeg"], *compressed)
        # Joined in mid-stream, so that pictures begin with the next key frame.
        run.send(
            "/side/h264", *(ROS2.compressed(t_ns + n, packets[n], "h264") for n in range(2, 7))
        )
        lens = {"k": [150, 0, 80, 0, 151, 60, 0, 0, 1], "d": [0.1, 0, 0, 0, 0], "height": 120}
        info = ROS2.new("sensor_msgs/CameraInfo", **lens, width=160, distortion_model="plumb_bob")
        run.send("/top/camera_info", info)
        assert np.array_equal(run.get("raw", 3)[1].value, rgb)
        for reading in run.get("raw") + run.get("jpeg", 3):
            assert np.abs(reading.value[:50].astype(int) - rgb[:50]).max() < 5
            assert number_of(reading.value) == 5
        assert [(r.t_ns - t_ns, number_of(r.value)) for r in run.get("video", 2)] == [
            (5, 8),
            (6, 9),
        ]
        size = {"width": 160, "height": 120, "model": "brown_conrady", "coeffs": lens["d"]}
        assert run.fact("jpeg", "intrinsics") == {"fx": 150, "fy": 151, "cx": 80, "cy": 60, **size}


def test_depth_in_millimetres_in_metres_and_compressed():
    depth_mm = np.array([[0, 500], [1234, 9000]], np.uint16)
    depth_m = np.where(depth_mm, depth_mm / 1000, np.nan).astype(np.float32)
    # As compressed_depth_image_transport quantises the inverse, for 100 m and at most 10 m.
    a, b = 100 * 101, 1 - 100 * 101 / 10
    inverse = np.nan_to_num(np.rint(a / depth_m + b)).astype(np.uint16)
    head = np.array([0, a, b], "<f4").tobytes()
    png, inverse_png = (cv2.imencode(".png", counts)[1].tobytes() for counts in (depth_mm, inverse))
    keys = {"kind": "depth", "width": 2, "height": 2}
    fine = {"topic": "/raw", **keys, "scale_m": 0.0001}
    with running(raw={"topic": "/raw", **keys}, png={"topic": "/png", **keys}, fine=fine) as run:
        run.send("/raw", ROS2.image(0, depth_m, "32FC1"), ROS2.image(0, depth_mm, "16UC1"))
        run.send(
            "/png",
            ROS2.compressed(0, head + png, "16UC1; compressedDepth png"),
            ROS2.compressed(0, head + inverse_png, "32FC1; compressedDepth"),
        )
        assert run.values("raw", 2) == [depth_mm.tolist()] * 2
        assert run.values("fine")[0] == [[0, 5000], [12340, 0]]
        assert run.values("png", 2)[0] == depth_mm.tolist()
        np.testing.assert_allclose(run.values("png")[1], depth_mm, rtol=1e-3)


@pytest.mark.parametrize(
    ("server", "stamp_ns", "clock"),
    [
        ({}, 12 * 10**9, "simulated"),
        ({"capabilities": [Capability.Time]}, 1_700_000_000 * 10**9, "simulated"),
        ({}, 1_700_000_000 * 10**9, "other"),
    ],
)
def test_stamps_of_another_clock_are_kept_beside_the_arrival(server, stamp_ns, clock):
    with running(server, state={"topic": "/q", **ARM}) as run:
        before_ns = time.time_ns()
        run.send("/q", ROS2.joints(stamp_ns, pan=1, lift=2), received_ns=stamp_ns)
        (reading,) = run.get("state")
        assert before_ns < reading.t_ns < time.time_ns()
        assert reading.device_ns == stamp_ns
        assert "simulated time" in run.fact("state", "warning")
        assert (run.fact("state", "clock"), run.fact("state", "time_source")) == (clock, "arrival")


def test_a_backlog_keeps_its_stamps_and_a_latency_is_taken_off():
    with running(latency_ms=2, state={"topic": "/q", **ARM, "latency_ms": 1}) as run:
        t_ns = time.time_ns()
        run.send("/q", ROS2.joints(t_ns, pan=1, lift=2))
        run.send("/q", ROS2.joints(t_ns - 5000 * MS, pan=1, lift=2), received_ns=t_ns - 4999 * MS)
        run.send("/q", ROS2.joints(t_ns - 4000 * MS, pan=1, lift=2))  # the node itself stalled
        assert [(r.t_ns - t_ns) / MS for r in run.get("state", 3)] == [-3, -5003, -4003]
        waited_ns = [reading.mono_ns - reading.sent_mono_ns for reading in run.get("state")]
        assert waited_ns[1] >= 4999 * MS > waited_ns[2]


def test_what_the_servers_full_backlog_drops_is_counted():
    frame, count = numbered_frame(0, 640, 480), 120
    keys = {"topic": "/image", "kind": "color", "width": 640, "height": 480, "rate_hz": 30}
    with running({"message_backlog_size": 8}, color=keys) as run:
        messages = (ROS2.image(10**9 + round(n * 1e9 / 30), frame) for n in range(count))
        for message in [next(messages) for _ in range(5)]:
            run.send("/image", message)
        run.get("color", 5)
        run.send("/image", *messages)  # while the driver does not read
        run.until(lambda: run.readings["color"][-1].device_seq == count - 1)
        got = run.readings["color"]
    assert len(got) < count / 2
    assert [r.device_seq for r in got] == [round((r.device_ns - 10**9) * 30 / 1e9) for r in got]


def sequence_numbers(stamps_ms, rate_hz):
    counter, reading = DropCounter(rate_hz), Reading("state", None, 0)
    got = [due for ms in stamps_ms for due in counter.add(reading, round((ms + 1000) * MS))]
    return [reading.device_seq for reading in got + counter.overdue()]


def test_losses_are_counted_where_they_were_and_lateness_is_no_loss():
    rng, numbers = np.random.default_rng(0), np.arange(2000)
    kept = np.flatnonzero((rng.random(2000) > 0.05) | (numbers < 9) | (numbers > 1990))
    for rate_hz, jitter_ms in (500, 0.05), (30, 5):
        stamps_ms = kept * 1e3 / rate_hz + rng.uniform(0, jitter_ms, len(kept))
        assert sequence_numbers(stamps_ms, rate_hz) == kept.tolist()
    late = numbers * 10 + 9 * (numbers % 11 == 10)
    stalled = np.maximum(numbers * 2, (numbers > 100) * (280 + numbers * 0.01))
    uneven = numbers * 2 + rng.uniform(0, 1.9, 2000)
    for stamps_ms, rate_hz in (late, 100), (stalled, 500), (uneven, 500), (numbers * 67, 30):
        assert sequence_numbers(stamps_ms, rate_hz) == numbers.tolist()


def test_a_topic_may_come_and_go_and_a_bad_message_costs_only_itself():
    with running(state={"topic": "/joint_states", **ARM}) as run:
        run.bridge.advertise("/arm/joint_states", "sensor_msgs/msg/JointState")
        assert run.fact("state", "remedy") == "did you mean '/arm/joint_states'?"
        run.send("/joint_states", ROS2.joints(0, pan=1, lift=2))
        run.get("state")
        run.bridge.unadvertise("/joint_states")
        channel = run.bridge.advertise("/joint_states", "sensor_msgs/msg/JointState")
        run.until(lambda: len(run.bridge.subscribed) == 2)
        channel.log(b"\0\1\0\0 cut off")
        run.send("/joint_states", ROS2.joints(0, pan=3, lift=4))
        assert [reading.device_seq for reading in run.get("state", 2)] == [0, 2]
        run.until(lambda: run.facts["state"]["warning"] is None)
        run.bridge.stop()
        with pytest.raises(DeviceError, match="closed the connection"):
            run.until(lambda: False)


@pytest.mark.parametrize(
    ("url", "keys", "words"),
    [
        ("127.0.0.1:8765", {"topic": "/q", **ARM}, "ws://HOST:8765"),
        ("ws://robot", ARM, "topic"),
        ("ws://robot", {"topic": "/tf", "kind": "pose"}, "frame and parent_frame"),
        ("ws://robot", {"topic": "/q", **ARM, "joints": ["a"]}, "for each of the 2 names"),
        ("ws://robot", {"topic": "/i", **CAMERA, "field": "data"}, "color stream has no field"),
    ],
)
def test_a_wrong_table_is_explained(url, keys, words):
    with pytest.raises(ValidationError, match=words):
        driver(url, state=keys)
