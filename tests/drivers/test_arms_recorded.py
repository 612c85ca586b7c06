"""The tables and the example driver of the docs, through the real daemon."""

import math
import re
import socket
import struct
import tomllib
from contextlib import ExitStack

import pytest
import serial

from tests.emulators.robotiq import RobotiqGripper
from tests.emulators.servos import DynamixelBus, FeetechBus
from tests.emulators.terminal import Terminal
from tests.emulators.ur import UrController
from tests.support.driven import at_100_hz
from tests.support.harness import wait_for
from tests.support.manual import code_blocks


def test_all_five_record_and_a_bus_is_given_up_for_good(make_rig, tmp_path):
    servos, ur, robotiq, lines = code_blocks("arms.md", "toml")
    tables = {
        FeetechBus: servos,
        DynamixelBus: servos.replace("leader", "gello").replace("feetech", "dynamixel"),
        RobotiqGripper: robotiq,
        Terminal: lines.replace('clock = "us"', ""),
    }
    with ExitStack() as stack:
        emulators = [stack.enter_context(cls(tmp_path / cls.__name__)) for cls in tables]
        leader, gello, gripper, board = emulators
        robot = stack.enter_context(UrController())
        leader.put(1, 56, 3072)
        gello.put(2, 132, 1024, 4)
        gripper.status[4] = 102
        robot.outputs["actual_q"] = [1, 2, 3, 4, 5, 6]
        config = ur.replace('"192.168.1.10"', f'"127.0.0.1"\nport = {robot.port}') + "".join(
            re.sub(r"/dev/serial/[^\"]*", str(emulator.port), table)
            for emulator, table in zip(emulators, tables.values(), strict=True)
        )
        stack.enter_context(at_100_hz(lambda _: board.say(b"0.42,1.5,1.7\n")))
        rig = make_rig(config)
        streams = rig.take(0.5).streams

        with serial.Serial(str(leader.port)):
            wait_for(lambda: "one master" in str(rig.status()), "the rig to give way")
        leader_polls, gello_polls = len(leader.requests), len(gello.requests)
        wait_for(lambda: len(gello.requests) > gello_polls + 75, "the other bus to go on")
        assert len(leader.requests) == leader_polls
        rig.stop()

    for name, expected in {
        "leader/state": [math.pi / 2, 0, 0],
        "gello/state": [0, -math.pi / 2, 0],
        "arm/state": [1, 2, 3, 4, 5, 6],
        "gripper/state": [0.6],
        "hand/force": [1.5, 1.7],
    }.items():
        assert len(streams[name]) > 5
        assert list(streams[name][-1]) == pytest.approx(expected)
    assert [emulator.writes for emulator in (*emulators, robot)] == [[]] * 5


def test_the_example_driver_records(make_rig, tmp_path):
    (module,) = code_blocks("writing-a-driver.md", "python")
    pyproject, table = code_blocks("writing-a-driver.md", "toml")
    ((group, points),) = tomllib.loads(pyproject)["project"]["entry-points"].items()
    # What `pip install` would leave.
    (tmp_path / "udp_force.py").write_text(module)
    (info := tmp_path / "udp_force-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: udp-force\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[{group}]\nudp_force = {points['udp_force']}\n")
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        address = probe.getsockname()

    with (
        socket.socket(type=socket.SOCK_DGRAM) as sensor,
        at_100_hz(lambda n: sensor.sendto(struct.pack("<I6f", n, n, 2, 3, 4, 5, 6), address)),
    ):
        rig = make_rig(table.replace("49152", str(address[1])), env={"PYTHONPATH": str(tmp_path)})
        wrench = rig.take(0.5).streams["wrist_force/wrench"][:]
    assert len(wrench) > 10
    assert wrench.tolist() == [[wrench[0, 0] + n, 2, 3, 4, 5, 6] for n in range(len(wrench))]
