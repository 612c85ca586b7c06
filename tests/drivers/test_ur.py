import math
import struct
import time
from itertools import pairwise

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rig.drivers.ur import packet, quaternion, split_packets
from tests.emulators.ur import UrController
from tests.support.driven import Driven, assert_plays_back, device, first_error

seeded = settings(derandomize=True, deadline=None, database=None)


@pytest.fixture
def robot():
    with UrController() as emulator:
        yield emulator
    assert emulator.writes == []


def driver(robot, **keys):
    return device("ur", host="127.0.0.1", port=robot.port, **keys)


def test_reads_joints_pose_and_wrench(robot):
    robot.outputs |= {
        "actual_q": [1, 2, 3, 4, 5, 6],
        "target_q": [6, 5, 4, 3, 2, 1],
        "actual_TCP_pose": [0.1, 0.2, 0.3, 0, 0, math.pi / 2],
        "actual_TCP_force": [-1, -2, -3, -4, -5, -6],
    }
    with Driven(driver(robot)) as run:
        assert run.take() == {
            "state": robot.outputs["actual_q"],
            "target": robot.outputs["target_q"],
            "pose": pytest.approx([0.1, 0.2, 0.3, 0, 0, 0.5**0.5, 0.5**0.5]),
            "wrench": robot.outputs["actual_TCP_force"],
        }
    assert run.facts["state"]["controller"] == "5.17.0.0"


def test_a_backlog_keeps_the_times_of_its_samples(robot):
    with Driven(driver(robot, rate_hz=500)) as run:
        run.take(100)
        time.sleep(0.2)  # the stall under test
        resumed_ns = time.monotonic_ns()
        run.take(100)
    samples = run.readings["state"]
    assert [sample.device_seq for sample in samples] == list(range(200))
    assert all(a.mono_ns < b.mono_ns for a, b in pairwise(samples))
    assert samples[120].mono_ns < resumed_ns - 100e6


def test_skipped_and_bad_packets_are_counted_live_and_in_playback(robot, tmp_path):
    faults = [
        lambda _: b"",
        lambda data: packet(b"U", data[3:-8]),
        lambda data: data[:-8] + struct.pack(">d", math.nan),
        lambda data: packet(b"M", b"\x02hi\x02UR\x03") + data + data,
    ]
    robot.faults.extend([lambda data: data, *faults])
    with Driven(driver(robot, capture=tmp_path / "a.cap")) as run:
        run.take(4)
    assert [sample.device_seq for sample in run.readings["state"]] == [0, 4, 5, 6]
    assert run.facts["state"]["bad_packets"] == 3
    assert_plays_back(run, driver(robot, playback=tmp_path / "a.cap"))


def test_a_lost_connection_and_a_silent_one_are_errors(robot):
    with Driven(driver(robot)) as run:
        run.take()
        robot.hang_up.set()
        assert "closed the connection" in str(run.error())
    robot.faults.extend([lambda _: b""] * 10_000)
    assert "sends no RTDE data" in str(first_error(driver(robot)))


def test_an_absent_robot_is_diagnosed():
    with UrController() as robot:
        assert [found.level for found in driver(robot).diagnose()] == ["ok"]
    (found,) = driver(robot).diagnose()
    assert found.level == "problem" and "RTDE is enabled" in found.fix


def test_a_rate_that_the_controller_would_round_is_refused():
    with UrController(version=(3, 15, 0, 0)) as robot:
        assert "CB3" in str(first_error(driver(robot, rate_hz=100)))
        with pytest.raises(ValueError, match="choose 500"):
            driver(robot, rate_hz=30)
        del robot.outputs["target_q"]
        assert "NOT_FOUND" in str(first_error(driver(robot)))


@seeded
@given(st.lists(st.tuples(st.binary(min_size=1, max_size=1), st.binary())), st.integers(1, 50))
def test_packets_come_back_however_the_stream_is_cut(messages, step):
    data, rest, found = b"".join(packet(*message) for message in messages), b"", []
    for start in range(0, len(data), step):
        more, rest = split_packets(rest + data[start : start + step])
        found += more
    assert (found, rest) == (messages, b"")


@seeded
@given(st.lists(st.floats(-4, 4), min_size=3, max_size=3))
def test_the_quaternion_turns_as_the_rotation_vector_does(vector):
    *axis, w = quaternion(vector, [0, 0, 0, 1])
    turned = [v + 2 * np.cross(axis, np.cross(axis, v) + w * v) for v in np.eye(3)]
    assert np.transpose(turned) == pytest.approx(cv2.Rodrigues(np.array(vector))[0], abs=1e-7)


def test_the_quaternion_does_not_jump_where_the_vector_flips():
    before = quaternion([0, 3.14, 0], [0, 0, 0, 1])
    assert quaternion([0, -3.14, 0], before) == pytest.approx(before, abs=0.01)
