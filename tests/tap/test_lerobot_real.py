"""LeRobot's own programs on emulated arms. `.ci/lerobot` runs this."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest

from rig.drivers.feetech import SO_JOINTS
from tests.emulators.servos import FeetechBus
from tests.support.harness import number_of, run_rig, wait_for

NEWEST, OLDEST = "RIG_LEROBOT_PYTHON", "RIG_LEROBOT_OLDEST_PYTHON"
ROOT = Path(__file__).parents[2]
MOTORS = {
    name: {"id": n, "drive_mode": 0, "homing_offset": -n, "range_min": 1048, "range_max": 3048}
    for n, name in enumerate(SO_JOINTS, 1)
}
JOINTS = f'{{ kind = "joints", names = {SO_JOINTS}, unit = {["deg"] * 5 + ["%"]}, rate_hz = 25 }}'
DEVICES = f"""
[devices.arm]
driver = "tap"
streams = {{ state = {JOINTS}, requested = {JOINTS}, command = {JOINTS} }}
[devices.top]
driver = "tap"
streams.color = {{ kind = "color", width = 160, height = 120, rate_hz = 25 }}
"""
DEG_PER_COUNT = 360 / 4095


# A webcam beneath OpenCV, whose pictures are those of `numbered_frame`.
WEBCAM = """
import time, cv2, numpy as np

class Webcam(dict):
    def __init__(self, *_):
        self.began_s = time.monotonic()

    def read(self):
        time.sleep(0.04 - (time.monotonic() - self.began_s) % 0.04)
        number = round((time.monotonic() - self.began_s) / 0.04)
        frame = np.zeros((120, 160, 3), np.uint8)
        frame[:60] = (30, 30, 220)
        frame[60:] = (40 + 180 * (number >> np.arange(160) // 10 & 1))[:, None]
        return True, frame

    def set(self, key, value):
        self[key] = value
        return True

    get = lambda self, key: dict.get(self, key, 0)
    isOpened = release = __bool__ = lambda self: True

cv2.VideoCapture = Webcam
"""
CAMERAS = {"top": {"type": "opencv", "index_or_path": 0, "width": 160, "height": 120, "fps": 25}}


def python_of(variable):
    return os.environ.get(variable) or pytest.skip(f"{variable} is not set")


@contextmanager
def running(command, rig, folder, pythonpath="", **pipes):
    (folder / "sitecustomize.py").write_text(WEBCAM)
    env = {"RIG_CONFIG": rig.config, "HF_HUB_OFFLINE": "1", "PYTHONPATH": f"{folder}:{pythonpath}"}
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "cwd": folder}
    with subprocess.Popen(command, env=os.environ | env, **options | pipes) as program:
        try:
            yield program
        finally:
            program.kill()


@contextmanager
def teleoperation(command, rig, folder, leader_motors=MOTORS, **options):
    """Gives the program, and a function that moves the leader and waits for the follower."""
    with ExitStack() as stack:
        follower, leader = (stack.enter_context(FeetechBus(folder / name)) for name in "fl")
        arms = ("robot", "follower", follower, MOTORS), ("teleop", "leader", leader, leader_motors)
        for role, kind, bus, motors in arms:
            bus.calibrate(motors)
            (folder / f"{kind}.json").write_text(json.dumps(motors))
            keys = f"type=so101_{kind} port={bus.port} id={kind} calibration_dir={folder}"
            command += [f"--{role}.{key}" for key in keys.split()]
        command += ["--fps=25", f"--robot.cameras={json.dumps(CAMERAS)}"]
        program = stack.enter_context(running(command, rig, folder, **options))

        def lead_to(count):
            def arrived():
                assert program.poll() is None
                reached = int.from_bytes(follower.registers[1][56:58], "little")
                return abs(reached - min(count, 3048)) <= 1

            leader.put(1, 56, count)
            wait_for(arrived, "the follower to arrive", 120)

        yield program, lead_to


def rig_lerobot(variable):
    return [sys.executable, "-m", "rig", "lerobot", "--python", python_of(variable)]


@pytest.mark.parametrize(
    ("version", "form"),
    [(NEWEST, "command"), (NEWEST, "module"), (NEWEST, "files"), (OLDEST, "command")],
)
def test_teleoperation_is_recorded_and_outlives_the_daemon(make_rig, tmp_path, version, form):
    command, degrees = rig_lerobot(version), "true"
    if form == "module":
        command = [python_of(version), "-m", "rig.lerobot_tap"]
    elif form == "files":
        (tmp_path / "rig_tap.py").write_text(run_rig("tap").stdout)
        (tmp_path / "rig_lerobot.py").write_text(run_rig("tap", "--lerobot").stdout)
        # The other forms check LeRobot's degrees; this one, that its percentages become them.
        command, degrees = [python_of(version), "rig_lerobot.py"], "false"
    command += [f"--robot.use_degrees={degrees}", f"--teleop.use_degrees={degrees}"]
    if version == NEWEST:  # the oldest crashes on its own option
        command += ["--robot.max_relative_target=5.0"]
    rig = make_rig(DEVICES, "rate_hz = 20")
    pythonpath = ROOT if form == "module" else ""

    with teleoperation(command, rig, tmp_path, pythonpath=pythonpath) as (program, lead_to):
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
    assert np.diff(requested[:, 0]).max() > 60
    assert version == OLDEST or 4 < np.diff(sent[:, 0]).max() < 5.1
    numbers = [number_of(frame) for frame in streams["top/color"][:]]
    assert len(numbers) > 10 and numbers == sorted(set(numbers))
    assert streams["top/color"][0][0, 0, 0] > 200  # red stays red


def test_a_leader_at_rest_beyond_the_followers_range_breaks_no_limit(make_rig, tmp_path):
    wider = {name: motor | {"range_min": 1010, "range_max": 3086} for name, motor in MOTORS.items()}
    command = rig_lerobot(NEWEST)
    rig = make_rig(DEVICES, "rate_hz = 20")
    with teleoperation(command, rig, tmp_path, wider) as (_, lead_to):
        lead_to(2900)
        rig.begin()
        for count in range(2900, 3087, 6):
            lead_to(count)
        rig.record_until(3)
        result = rig.ask("stop")
    streams = rig.open(result).streams
    beyond_deg = streams["arm/command"][-1][0] - streams["arm/state"][-1][0]
    assert beyond_deg == pytest.approx(3.3, abs=0.1)
    assert not [finding for finding in result["findings"] if finding["check"] == "joint_limits"]


@pytest.mark.parametrize(
    ("arm", "joints", "gripper_unit", "goal", "expected"),
    [
        ("openarm", 7, "deg", [30, -50], [np.radians(30), -50]),
        ("yam", 6, "%", [5, 80], [np.radians(5), 80]),
        ("yam-radians", 6, "%", [0.1, 0.8], [0.1, 80]),
    ],
)
def test_a_can_arm_is_recorded(make_rig, tmp_path, arm, joints, gripper_unit, goal, expected):
    command = [python_of(NEWEST), "-m", "tests.tap.lerobot_can_arms", arm, *map(str, goal)]
    names = [f"joint_{number + 1}" for number in range(joints)] + ["gripper"]
    spec = f'{{ kind = "joints", names = {names}, unit = {["rad"] * joints + [gripper_unit]} }}'
    rig = make_rig(
        f'[devices.arm]\ndriver = "tap"\nstreams = {{ state = {spec}, command = {spec} }}'
    )

    with running(command, rig, tmp_path, ROOT) as program:

        def has_settled():
            assert program.poll() is None
            return rig.status()["streams"]["arm/state"]["received"] > 100

        wait_for(has_settled, timeout_s=120)
        streams = rig.take(0.3).streams
    for stream in streams.values():
        assert stream[-1][[0, -1]] == pytest.approx(expected, rel=0.01)
    info = streams["arm/state"].attrs["info"]
    assert info["lerobot_keys"] == [f"{name}.pos" for name in names]
    assert info["opens_downward"] == ["gripper"] * (arm == "openarm")
    stored = np.array(goal) * np.take(info["lerobot_scales"], [0, -1])
    assert stored == pytest.approx(expected)
