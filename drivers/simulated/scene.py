"""What the simulated cameras look at: a table, and an arm and a block made of boxes."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from rig.drivers.simulated import arm
from rig.drivers.simulated.arm import Floats, rigid

TABLE_M = 2.4
"""The side of the square texture, which is centred on the arm's base and mirrored beyond."""
TABLE_PX = 1200

BLOCK_RGB = (215, 40, 35)
_SHELL, _MOTOR, _FINGER = (235, 236, 240), (52, 55, 62), (250, 190, 40)
_MAT, _MAT_LINE = (48, 104, 92), (150, 190, 175)

# A camera's z looks ahead, its x points right in the picture and its y down.
_UPRIGHT = rigid(yaw=-math.pi / 2)
BASE_FROM_OVERHEAD = rigid(math.radians(205), math.radians(127), (0.64, 0.22, 0.52)) @ _UPRIGHT
FLANGE_FROM_WRIST = rigid(math.pi, math.radians(-27), (-0.058, 0, -0.002)) @ _UPRIGHT


class Box(NamedTuple):
    frame: Floats
    centre_m: tuple[float, float, float]
    size_m: tuple[float, float, float]
    rgb: tuple[int, int, int]


def gripper_boxes(state: arm.ArmState, flange: Floats) -> list[Box]:
    """Returns the boxes of the fingers and the block."""
    block = arm.held_block(flange) if state.block is None else state.block
    aside_m = state.opening * arm.OPENING_M / 2 + 0.004
    return [
        Box(block, (0, 0, 0), (arm.BLOCK_M,) * 3, BLOCK_RGB),
        *(Box(flange, (0, y, 0.054), (0.018, 0.008, 0.06), _FINGER) for y in (aside_m, -aside_m)),
    ]


def arm_boxes(frames: list[Floats]) -> list[Box]:
    turret, upper, fore, wrist, flange = frames
    return [
        Box(turret, (0, 0, 0.015), (0.11, 0.11, 0.03), _MOTOR),
        Box(turret, (0, 0, 0.065), (0.06, 0.066, 0.07), _SHELL),
        Box(upper, (0, 0, 0.005), (0.05, 0.056, 0.05), _MOTOR),
        Box(upper, (0, 0, 0.103), (0.036, 0.04, 0.146), _SHELL),
        Box(fore, (0, 0, 0), (0.048, 0.054, 0.048), _MOTOR),
        Box(fore, (0, 0, 0.092), (0.03, 0.034, 0.136), _SHELL),
        Box(wrist, (0, 0, 0.015), (0.038, 0.044, 0.07), _MOTOR),
        Box(flange, (0, 0, 0.012), (0.03, 0.09, 0.024), _SHELL),
    ]


def table_texture(seed: int) -> NDArray[np.uint8]:
    """Paints wood under a ruled, spotted mat. Columns run along x, and rows along y."""
    rng = np.random.default_rng([seed, 1])
    grain = rng.integers(0, 36, (300, 12, 1), np.uint8) + np.array([180, 145, 100], np.uint8)
    table = np.asarray(cv2.resize(grain, (TABLE_PX, TABLE_PX)), np.uint8)

    def pixel(x_m: float, y_m: float) -> tuple[int, int]:
        return round((x_m / TABLE_M + 0.5) * TABLE_PX), round((y_m / TABLE_M + 0.5) * TABLE_PX)

    cv2.rectangle(table, pixel(0.07, -0.29), pixel(0.41, 0.29), _MAT, cv2.FILLED)
    for x_m in np.linspace(0.08, 0.40, 9):
        cv2.line(table, pixel(x_m, -0.28), pixel(x_m, 0.28), _MAT_LINE)
    for y_m in np.linspace(-0.28, 0.28, 15):
        cv2.line(table, pixel(0.08, y_m), pixel(0.40, y_m), _MAT_LINE)
    for _ in range(70):
        centre = pixel(rng.uniform(0.09, 0.39), rng.uniform(-0.27, 0.27))
        paint = rng.integers((30, 90, 110), (110, 170, 200)).tolist()
        cv2.circle(table, centre, int(rng.integers(2, 5)), paint, cv2.FILLED, cv2.LINE_AA)
    return table
