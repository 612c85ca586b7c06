import cv2
import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from tests.support.foreign import checked, frame, imported, shown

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
