"""The programs of docs/own-program.md, run as they are printed."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from tests.support.harness import run_rig, wait_for

MANUAL = (Path(__file__).parents[2] / "docs/own-program.md").read_text()

# The base joint tells the time. The gripper is open for 1 s and then closes on something for 1 s.
GELLO = """
import sys, threading, time
from unittest.mock import Mock
import numpy as np

class Gripper(Mock):
    position = 0
    def move(self, goal, *_):
        self.position = min(self.position + np.clip(goal - self.position, -20, 20), 130)
    def get_current_position(self):
        return self.position

sys.modules["rtde_control"] = sys.modules["rtde_receive"] = Mock()
from gello.robots import robotiq_gripper, ur
from gello.zmq_core.robot_node import ZMQClientRobot, ZMQServerRobot

robotiq_gripper.RobotiqGripper = Gripper
robot = ur.URRobot()
robot.r_inter.getActualQ = lambda: [np.sin(time.time())] + [0.0] * 5
server = ZMQServerRobot(robot, port="*")
port = server._socket.last_endpoint.decode().rpartition(":")[2]
threading.Thread(target=server.serve, daemon=True).start()
env = RobotEnv(ZMQClientRobot(port))
while True:
    env.step(np.array([np.sin(time.time() + 0.05)] + [0.0] * 5 + [time.time() % 2 // 1]))
"""
FRANKY = """
import time
from types import SimpleNamespace

JointMotion = list

class Robot:
    def __init__(self, host):
        self.move([0.0] * 7, True)
    def move(self, motion, asynchronous):
        self.state = SimpleNamespace(q=motion, time=SimpleNamespace(to_msec=lambda: 5))

class Gripper:
    def __init__(self, host):
        self.move_async(0.08, 0)
    def move_async(self, width, speed):
        self._width = width
    width = property(lambda self: time.sleep(0.05) or self._width)
"""
FRANKA_LOOP = """
import time
while True:
    send([0.5] * 7)
    grip(0.03)
    time.sleep(0.02)
"""


@contextmanager
def recipe(heading, loop, make_rig, folder, libraries):
    """Gives a rig that the recipe publishes to."""
    section = MANUAL.partition(f"\n## {heading}\n")[2]
    code, table = (
        re.search(f"```{kind}\n(.*?)```", section, re.S)[1] for kind in ("python", "toml")
    )
    (folder / "rig_tap.py").write_text(run_rig("tap").stdout)
    (folder / "main.py").write_text(code + loop)
    rig = make_rig(table)
    env = os.environ | {"RIG_CONFIG": rig.config, "PYTHONPATH": libraries}
    with subprocess.Popen([sys.executable, folder / "main.py"], env=env) as program:
        try:
            wait_for(lambda: program.poll() or rig.status()["streams"]["arm/state"]["up"])
            assert program.poll() is None
            yield rig
        finally:
            program.kill()


@pytest.mark.skipif("RIG_GELLO" not in os.environ, reason="RIG_GELLO is not set")
def test_gello_grasps_pass_and_its_state_is_on_time(make_rig, tmp_path):
    with recipe("GELLO", GELLO, make_rig, tmp_path, os.environ["RIG_GELLO"]) as rig:
        rig.begin()
        rig.record_until(4.5)
        result = rig.ask("stop")
    assert result["verdict"] == "pass", result["findings"]
    state = rig.open(result).streams["arm/state"]
    assert set(state[:][:, 6].round(2)) >= {0, 0.51}
    t_s = state.t_ns / 1e9
    fast = abs(np.cos(t_s)) > 0.5
    late_ms = ((np.sin(t_s) - state[:][:, 0]) / np.cos(t_s))[fast] * 1e3
    assert abs(np.median(late_ms)) < 3


def test_a_franka_is_recorded(make_rig, tmp_path):
    (tmp_path / "franky.py").write_text(FRANKY)
    with recipe("A Franka without ROS", FRANKA_LOOP, make_rig, tmp_path, tmp_path) as rig:
        streams = rig.take(0.5).streams
    last = {name: stream[-1].tolist() for name, stream in streams.items()}
    assert last["arm/state"] == last["arm/command"] == [0.5] * 7
    assert last["hand/state"] == last["hand/command"] == [0.03]
    assert set(streams["arm/state"].column("device_ns")) == {5_000_000}
