"""`ARM JOINT_1 GRIPPER` holds LeRobot's OpenArm or YAM at that goal, on fake CAN libraries."""

import queue
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

from rig.lerobot_tap import attach


class DamiaoBus:
    """python-can's bus, with motors that are at their goal at once."""

    def __init__(self, **_):
        self._replies, self._positions = queue.Queue(), {}

    def send(self, message):
        motor, data = message.arbitration_id, bytes(message.data)
        if motor == 0x7FF:  # a request for the state
            motor = data[0]
        elif not data.startswith(b"\xff" * 7):  # a goal, rather than enabling or disabling
            self._positions[motor] = data[:2]
        reply = bytes([motor]) + self._positions.get(motor, b"\x80\x00") + bytes(5)
        self._replies.put(SimpleNamespace(arbitration_id=motor + 0x10, data=reply))

    def recv(self, timeout):
        return None if self._replies.empty() else self._replies.get()


class BridgedMotor(Mock):
    """A motor of motorbridge."""

    position = 0.0

    def send_mit(self, position, *_):
        self.position = position

    def get_state_snapshot(self):
        state = SimpleNamespace(pos=self.position, vel=0.0, torq=0.0, status_code=1)
        return SimpleNamespace(state=state, feedback_age_s=0)

    def get_register_u32(self, _):
        return 8000  # the CAN timeout


def openarm():
    from lerobot.motors.damiao import damiao
    from lerobot.robots.openarm_follower import OpenArmFollower, OpenArmFollowerConfig

    damiao.require_package = Mock()
    damiao.can = SimpleNamespace(interface=SimpleNamespace(Bus=DamiaoBus), Message=SimpleNamespace)
    robot = OpenArmFollower(OpenArmFollowerConfig("can0", side="left", calibration_dir=Path()))
    robot.bus.calibration = dict.fromkeys(robot.bus.motors, calibration(-90, 90))
    return robot


def yam(use_degrees):
    from lerobot.robots.yam_follower import YamFollowerRobotConfig, yam_follower

    yam_follower.require_package = yam_follower.Mode = Mock()
    yam_follower.MotorBridgeController = lambda channel: Mock(
        add_damiao_motor=lambda *_: BridgedMotor()
    )
    yam_follower.YamFollower._load_calibration = lambda robot, *_: robot.calibration.update(
        gripper=calibration(0, 300)
    )
    Path("arm.json").touch()
    settings = {"gravity_compensation": False, "use_degrees": use_degrees}
    config = YamFollowerRobotConfig("can0", id="arm", calibration_dir=Path(), **settings)
    return yam_follower.YamFollower(config)


def calibration(low, high):
    return SimpleNamespace(drive_mode=0, range_min=low, range_max=high)


if __name__ == "__main__":
    arm, joint_1, gripper = sys.argv[1:]
    robot = attach(openarm() if arm == "openarm" else yam(use_degrees=arm == "yam"))
    robot.connect()
    goal = dict.fromkeys(robot.action_features, 0.0)
    goal |= {"joint_1.pos": float(joint_1), "gripper.pos": float(gripper)}
    while True:
        robot.get_observation()
        robot.send_action(goal)
        time.sleep(0.02)
