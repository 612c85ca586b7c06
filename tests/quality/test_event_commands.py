"""Commands without a rate, through a real daemon. No gap shows that they are lost."""

import time

import pytest

from rig.tap import Tap
from tests.support import standard
from tests.support.harness import Rig, wait_for

DEVICES = """
[devices.arm]
driver = "tap"
streams.state = { kind = "joints", names = ["pan", "lift"], unit = "rad", rate_hz = 100 }
streams.gripper = { kind = "gripper", rate_hz = 20 }

[devices.teleop]
driver = "tap"
streams.gripper_command = { kind = "gripper" }
"""


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    rig = Rig(tmp_path_factory.mktemp("rig"), DEVICES).start()
    rig.feed("arm/state", 100, standard.state)
    rig.feed("arm/gripper", 20, lambda _: [1.0])
    yield rig
    rig.close()


@pytest.fixture
def tap(rig):
    tap = Tap("teleop", rig.config)
    rig.begin()
    rig.record_until(0.3)
    yield tap
    tap.close()


def wait_for_fault(rig, check):
    def faults():
        return {one["check"] for one in rig.status()["alerts"] if one["severity"] == "fault"}

    wait_for(lambda: check in faults(), f"a fault of {check}")


def failures(episode):
    return [finding.cause for finding in episode.findings if finding.severity == "fail"]


def test_a_gripper_that_is_commanded_once_passes(rig, tap):
    tap.publish("gripper_command", [1.0])
    rig.record_until(2)
    episode = rig.end()
    assert len(episode.streams["teleop/gripper_command"]) and not failures(episode)
    assert not {"action", "gripper"} & {finding.check for finding in episode.findings}


def test_a_publisher_that_is_gone(rig, tap):
    tap.publish("gripper_command", [1.0])
    rig.record_until(0.6)
    tap.close()
    wait_for_fault(rig, "action")
    assert failures(rig.end()) == ["gone"]


def test_commands_that_are_all_rejected(rig, tap):
    for _ in range(3):
        tap.publish("gripper_command", [1.0, 2.0])
    wait_for_fault(rig, "action")
    assert failures(rig.end()) == ["rejected"]


@pytest.mark.parametrize("clock", [lambda: time.time_ns() // 1000, time.monotonic_ns])
def test_timestamps_of_another_clock(rig, tap, clock):
    tap.publish("gripper_command", [1.0], clock())
    wait_for_fault(rig, "desync")
    rig.record_until(1)
    assert failures(rig.end()) == ["wild"]
