"""LeRobot's own teleoperation program on emulated SO-101 arms. `.ci/lerobot` runs this."""

import base64
import json
import os
import signal
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import cv2
import numpy as np
import pytest
import zmq

from rig.drivers.feetech import SO_JOINTS
from tests.emulators.servos import FeetechBus
from tests.support.driven import at_100_hz
from tests.support.harness import number_of, numbered_frame, run_rig, wait_for

PYTHON = os.environ.get("RIG_LEROBOT_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="RIG_LEROBOT_PYTHON is not set")

MOTORS = {
    name: {"id": n, "drive_mode": 0, "homing_offset": -n, "range_min": 1048, "range_max": 3048}
    for n, name in enumerate(SO_JOINTS, 1)
}
JOINTS = f'{{ kind = "joints", names = {SO_JOINTS}, unit = {["deg"] * 5 + ["%"]}, rate_hz = 60 }}'
DEVICES = f"""
[devices.arm]
driver = "tap"
streams = {{ state = {JOINTS}, requested = {JOINTS}, command = {JOINTS} }}
[devices.top]
driver = "tap"
streams.color = {{ kind = "color", width = 160, height = 120, rate_hz = 25 }}
"""
DEG_PER_COUNT = 360 / 4095


def serve_camera(stack):
    """Frames for LeRobot's network camera. Returns its entry of --robot.cameras."""
    socket = stack.enter_context(stack.enter_context(zmq.Context()).socket(zmq.PUB))
    socket.linger, port = 0, socket.bind_to_random_port("tcp://127.0.0.1")

    def send(tick):
        if tick % 4 == 0:
            jpeg = base64.b64encode(cv2.imencode(".jpg", numbered_frame(tick // 4))[1]).decode()
            socket.send_json({"timestamps": {"top": time.time()}, "images": {"top": jpeg}})

    stack.enter_context(at_100_hz(send))
    place = {"server_address": "127.0.0.1", "port": port, "camera_name": "top"}
    return {"top": {"type": "zmq", "width": 160, "height": 120, "fps": 25, **place}}


@pytest.mark.parametrize("form", ["module", "files"])
def test_teleoperation_is_recorded_and_outlives_the_daemon(make_rig, tmp_path, form):
    rig = make_rig(DEVICES, "rate_hz = 20")
    env = os.environ | {"RIG_CONFIG": str(rig.config), "HF_HUB_OFFLINE": "1"}
    if form == "module":
        command = [PYTHON, "-m", "rig.lerobot_tap"]
        env["PYTHONPATH"] = str(Path(__file__).parents[2])
    else:
        (tmp_path / "rig_tap.py").write_text(run_rig("tap").stdout)
        (tmp_path / "rig_lerobot.py").write_text(run_rig("tap", "--lerobot").stdout)
        # The other form checks LeRobot's degrees; this one, that its percentages become them.
        command = [
            PYTHON,
            "rig_lerobot.py",
            "--robot.use_degrees=false",
            "--teleop.use_degrees=false",
        ]
    (tmp_path / "arm.json").write_text(json.dumps(MOTORS))

    with ExitStack() as stack:
        follower, leader = (stack.enter_context(FeetechBus(tmp_path / n)) for n in ("f", "l"))
        for role, kind, bus in [("robot", "follower", follower), ("teleop", "leader", leader)]:
            bus.calibrate(MOTORS)
            keys = f"type=so101_{kind} port={bus.port} id=arm calibration_dir={tmp_path}"
            command += [f"--{role}.{key}" for key in keys.split()]
        cameras = json.dumps(serve_camera(stack))
        command += ["--robot.max_relative_target=5.0", f"--robot.cameras={cameras}"]
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
        program = stack.enter_context(subprocess.Popen(command, env=env, cwd=tmp_path, **options))
        stack.callback(program.kill)

        def lead_to(count):
            def arrived():
                assert program.poll() is None
                return abs(int.from_bytes(follower.registers[1][56:58], "little") - count) <= 1

            leader.put(1, 56, count)
            wait_for(arrived, "the follower to arrive", 120)

        lead_to(2148)
        rig.begin()
        lead_to(2848)
        rig.record_until(1.5)
        streams = rig.end().streams

        rig.begin()
        rig.stop(kill=True)
        lead_to(1248)
        rig.start()
        assert rig.take(0.5).streams["arm/state"][-1][0] == pytest.approx(-70.3, abs=0.2)
        program.send_signal(signal.SIGINT)
        assert program.wait(60) == 0

    state, requested, sent = (
        streams[f"arm/{name}"][:] for name in ("state", "requested", "command")
    )
    for values in (state, requested, sent):
        assert list(values[-1]) == pytest.approx([800 * DEG_PER_COUNT, 0, 0, 0, 0, 50], abs=0.2)
    assert state[:, 0].min() < 101 * DEG_PER_COUNT
    assert np.diff(requested[:, 0]).max() > 60 and 4 < np.diff(sent[:, 0]).max() < 5.1
    numbers = [number_of(frame) for frame in streams["top/color"][:]]
    assert len(numbers) > 10 and numbers == sorted(set(numbers))
