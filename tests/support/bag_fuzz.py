"""Reads seeded mutations of small bags, under caps on memory and time.

`python -m tests.support.bag_fuzz CASES [FIRST_SEED]` fails on anything but a result or a RigError.
"""

import random
import resource
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path

import cv2

from rig.episode import h264
from rig.errors import RigError
from rig.exchange.imports import ros_bag
from tests.support.bags import UR, positions, time_of, write_mcap, write_ros1, write_rosbag2
from tests.support.harness import numbered_frame
from tests.support.ros import ROS1, ROS2

_MEMORY_BYTES, _CPU_S = 3 << 30, 10
_WORDS = [bytes(8), b"\xff" * 8, b"\xff\xff\xff\x7f", b"\0\0\xf8\x7f", b"\1", b"[]", b"[99999999]"]
_WORDS += [b"string", b"Header", b"uint8", b"\n", b"/", b"="]


def _entries(messages):
    picture, encoder = numbered_frame(1, 16, 4), h264.Encoder(16, 4, 30)
    lens = {"k" if messages is ROS2 else "K": [9, 0, 8, 0, 9, 2, 0, 0, 1], "width": 16, "height": 4}
    for n in range(7):
        t_ns = time_of(n)
        by_topic = {
            "/joint_states": messages.joints(t_ns, **dict(zip(UR, positions(n), strict=True))),
            "/commands": messages.new("std_msgs/Float64MultiArray", data=positions(n)[::-1]),
            "/plan": messages.trajectory(UR, (0, positions(n)), (10**7, positions(n))),
            "/status": messages.new("vendor_msgs/Status", t_ns),
            "/tf": messages.tf(t_ns, ("base", "tool", [0, 0, 1], [0, 0, 0, 1])),
            "/top/image": messages.image(t_ns, picture),
            "/top/camera_info": messages.new("sensor_msgs/CameraInfo", t_ns, **lens),
            "/depth": messages.image(t_ns, picture[..., 0].astype("f4"), "32FC1"),
            "/png": messages.compressed(t_ns, cv2.imencode(".png", picture)[1], "png"),
            "/video": messages.compressed(t_ns, encoder.encode(h264.to_i420(picture)), "h264"),
        }
        yield from ((topic, n, message) for topic, message in by_topic.items())


def _originals(folder):
    db3 = next(write_rosbag2(folder / "a", _entries(ROS2), "sqlite3").glob("*.db3"))
    paths = [
        db3,
        write_ros1(folder / "a.bag", _entries(ROS1)),
        write_ros1(folder / "lz4.bag", _entries(ROS1), "lz4"),
        write_mcap(folder / "a.mcap", _entries(ROS2), "none", enable_crcs=False),
        write_mcap(folder / "zstd.mcap", _entries(ROS2), chunk_size=2000),
    ]
    return [(path.suffix, path.read_bytes()) for path in paths]


def _mutated(original, rng):
    content = bytearray(original)
    for _ in range(rng.choice([1, 3, 30])):
        at = rng.randrange(rng.choice([200, len(content), len(content), len(content)]))
        patch = rng.choice(_WORDS) if rng.random() < 0.5 else rng.randbytes(1)
        content[at : at + len(patch)] = patch
    return content[: rng.randrange(len(content))] if rng.random() < 0.15 else content


def main(cases, first_seed=0):
    resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    outcomes = Counter()
    with tempfile.TemporaryDirectory() as folder:
        originals = _originals(Path(folder))
        for seed in range(first_seed, first_seed + cases):
            rng = random.Random(seed)
            suffix, original = rng.choice(originals)
            (path := Path(folder, f"case{suffix}")).write_bytes(_mutated(original, rng))
            print("seed", seed, file=sys.stderr)
            signal.setitimer(signal.ITIMER_PROF, _CPU_S)  # its default action ends the process
            try:
                with ros_bag.read(path, None, None) as take:
                    for track in take.tracks.values():
                        assert len(list(track.values)) == len(track.timing.t_ns)
                outcomes["read"] += 1
            except RigError:
                outcomes["refused"] += 1
    print(dict(outcomes))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
