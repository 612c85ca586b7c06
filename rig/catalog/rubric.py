"""Why a reviewer may reject an episode, and what to change at the rig so that it stops."""

from typing import NamedTuple


class Reason(NamedTuple):
    title: str
    remedy: str


RUBRIC = {
    "incomplete": Reason(
        "Task not completed",
        "check that the objects are within reach, and let the operator practise the hard step",
    ),
    "wrong_task": Reason(
        "Wrong object, scene or task",
        "put the prompt where the operator sees it, and keep only this task's objects at the rig",
    ),
    "collision": Reason(
        "Collision, drop or unsafe motion",
        "clear the workspace, renew the gripper's pads, and lower the leader's gain",
    ),
    "hesitant": Reason(
        "Jerky, hesitant or idle",
        "shorten the blocks, support the operator's forearm, and tighten the leader's joints",
    ),
    "occluded": Reason(
        "Action hidden or out of view",
        "move or aim the camera, and tie back the cables that cross its view",
    ),
    "intrusion": Reason(
        "Person or stray object in the scene",
        "tape the cameras' view on the table, and reset the scene only after the stop",
    ),
    "picture": Reason(
        "Dark, blurred or flickering picture",
        "clean and focus the lens, add steady light, and fix the exposure",
    ),
    "data": Reason(
        "Lost, frozen or mistimed data",
        "reseat the cables, give each camera its own USB controller, and run `rig doctor`",
    ),
    "calibration": Reason(
        "Camera moved or calibration off",
        "tighten the camera's mount, then calibrate it again",
    ),
}
