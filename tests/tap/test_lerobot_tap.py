"""The hook on a stand-in for LeRobot's robot. test_lerobot_real.py runs LeRobot itself."""

import inspect
import math
import sys
import sysconfig
import venv
from pathlib import Path
from types import SimpleNamespace

import pytest

from rig import lerobot_tap
from rig.tap import Subscriber
from tests.support.harness import run_rig, wait_for

SCRIPT = """
import sys
from types import SimpleNamespace

make_robot_from_config, teleop_loop = Robot, None

def main():
    make_robot_from_config("DEGREES").get_observation()
    print(sys.argv[1:])
"""


class Robot:
    """A joint in `mode`, whose range is 180 degrees, and a gripper whose range is 90."""

    def __init__(self, mode="DEGREES"):
        self.observation_features = self.action_features = {"pan.pos": float, "gripper.pos": float}
        self.bus = SimpleNamespace(motors={}, calibration={}, resolution=lambda model: 361)
        for name, norm, span in [("pan", mode, 180), ("gripper", "RANGE_0_100", 90)]:
            self.bus.motors[name] = SimpleNamespace(norm_mode=SimpleNamespace(name=norm), model="")
            self.bus.calibration[name] = SimpleNamespace(range_min=10, range_max=10 + span)

    def get_observation(self):
        return {"gripper.pos": 100.0, "pan.pos": 45.0}

    def send_action(self, action):
        action["pan.pos"] = min(action["pan.pos"], 50)
        return action


def joints(channel, names, unit):
    return f'streams.{channel} = {{ kind = "joints", names = {names}, unit = {unit!r} }}\n'


@pytest.mark.parametrize(
    ("mode", "names", "unit", "expected"),
    [
        ("DEGREES", ["pan", "gripper"], ["deg", "%"], [45, 100]),
        ("DEGREES", ["gripper.pos", "pan"], "rad", [math.pi / 4, math.pi / 4]),
        ("DEGREES", ["base", "gripper"], "percent", [50, 100]),
        ("RANGE_M100_100", ["pan"], "Degrees", [40.5]),
    ],
)
def test_joints_take_the_declared_order_and_units(mode, names, unit, expected):
    robot = Robot(mode)
    columns = lerobot_tap._columns(robot, "state", {"names": names, "unit": unit})
    row = lerobot_tap._Row(lambda: columns, robot.get_observation())
    assert row.tolist() == pytest.approx(expected)
    if "gripper" in names:  # it is fully open
        assert columns[1].limits[1] == pytest.approx(expected[1])


def test_two_arms_keep_their_own_units():
    features = {"left_pan.pos": float, "right_pan.pos": float}
    arms = {"left_arm": Robot(), "right_arm": Robot("RANGE_M100_100")}
    robot = SimpleNamespace(action_features=features, **arms)
    columns = lerobot_tap._columns(robot, "command", {"unit": "deg"})
    assert lerobot_tap._Row(lambda: columns, dict.fromkeys(features, 10)).tolist() == [10, 9]


def test_the_rig_gets_both_actions_and_hears_of_wrong_names(make_rig, monkeypatch):
    rig = make_rig(
        '[devices.arm]\ndriver = "tap"\n'
        + joints("state", ["gripper", "base"], "deg")
        + joints("requested", ["pan"], "deg")
        + joints("command", ["pan"], "deg")
    )
    monkeypatch.setenv("RIG_CONFIG", str(rig.config))
    robot = lerobot_tap.attach(Robot())

    def step():
        assert robot.get_observation() == Robot().get_observation()
        assert robot.send_action({"pan.pos": 80}) == {"pan.pos": 50}

    with Subscriber() as view:
        for stream, value in {"arm/requested": 80, "arm/command": 50}.items():
            assert wait_for(lambda s=stream: step() or view.latest(s)).data.tolist() == [value]
        wait_for(lambda: step() or "names: pan, gripper" in str(rig.status()))
        assert view.latest("arm/state") is None


def test_no_fault_of_the_hook_reaches_the_loop(tmp_path, monkeypatch, caplog):
    (tmp_path / "rig.toml").write_text("not toml")
    monkeypatch.setenv("RIG_CONFIG", str(tmp_path / "rig.toml"))
    monkeypatch.setattr(lerobot_tap, "_reported", set())
    monkeypatch.setattr(lerobot_tap.Tap, "publish", lambda *_, **__: 1 / 0)
    robot = lerobot_tap.attach(Robot())
    for _ in range(3):
        assert robot.send_action({"pan.pos": 1}) == {"pan.pos": 1}
    assert caplog.text.count("command is not published") == 1
    assert "without the config" in caplog.text
    with pytest.raises(KeyError):  # the robot's own errors are LeRobot's to handle
        robot.send_action({})


def test_an_older_bus_has_a_table_of_resolutions():
    robot = Robot("RANGE_M100_100")
    del robot.bus.resolution
    robot.bus.model_resolution_table = {"": 361}
    (column,) = lerobot_tap._columns(robot, "state", {"names": ["pan"], "unit": "deg"})
    assert (column.scale, column.limits) == (0.9, (-90, 90))


def test_a_can_arm_has_no_range_of_steps(caplog):
    robot = Robot()
    robot.bus.can_interface = "socketcan"
    columns = lerobot_tap._columns(robot, "state", {"unit": "rad"})
    row = lerobot_tap._Row(lambda: columns, robot.get_observation())
    assert row.tolist() == pytest.approx([math.pi / 4, 100])
    assert [(column.unit, column.limits) for column in columns] == [("rad", None), ("%", None)]
    assert "gripper.pos cannot be given in rad" in caplog.text


def test_without_lerobot_it_says_so():
    done = run_rig("lerobot", "--python", sys.executable, "--fps=30", check=False)
    assert done.returncode == 1
    assert done.stderr.endswith("run this with the Python that has LeRobot\n")
    assert "--python" in run_rig("lerobot", check=False, env={"PATH": "/nowhere"}).stderr


def test_the_command_needs_nothing_installed_beside_lerobot(make_rig, tmp_path):
    venv.create(environment := tmp_path / "lerobot", symlinks=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": environment}))
    (info := site / "lerobot-0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: lerobot\nVersion: 0\n")
    (info / "entry_points.txt").write_text("[console_scripts]\nlerobot-teleoperate = script:main")
    (site / "script.py").write_text(inspect.getsource(Robot) + SCRIPT)
    (environment / "bin/lerobot-teleoperate").touch(0o755)
    rig = make_rig('[devices.arm]\ndriver = "tap"\n' + joints("state", ["pan"], "deg"))
    arguments = ["--robot.type=so101_follower", "--robot.cameras={a: 1}", "--fps", "30"]
    done = run_rig("lerobot", "--config", rig.config, *arguments, env={"PATH": environment / "bin"})
    assert done.stdout == f"{arguments}\n"
    wait_for(lambda: rig.status()["streams"]["arm/state"]["received"] == 1)
