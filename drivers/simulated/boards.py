"""The calibration boards of the simulated rig: one on the table, and a tag on the gripper."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from rig.calibration.board import parse_board
from rig.calibration.camera import Intrinsics
from rig.calibration.detect import Image
from rig.calibration.poses import Floats, floats, from_vector, transform
from rig.calibration.render import render
from rig.drivers.simulated import scene
from rig.drivers.simulated.arm import rigid

TABLE_BOARD = parse_board("charuco:5x7:30:22:4X4_50")
GRIPPER_TAG = parse_board("charuco:5x5:4:3:5X5_50")
# A board's z points into the paper. The large one leans towards the camera.
BASE_FROM_BOARD = rigid(math.radians(20), math.radians(212), (0.03, 0.125, 0.008))
FLANGE_FROM_TAG = scene.FLANGE_FROM_WRIST @ from_vector([0.35, 0.3, 0, 0.02, 0.009, 0.064])
_MARGIN = 0.4  # of a square


class Patch(NamedTuple):
    """A board as a camera sees it."""

    window: tuple[slice, slice]
    mask: Image
    color: Image
    plane: list[float]
    """On the board's plane, 1 / z = a u + b v + c."""


def patch(
    on_wrist: bool, matrix: Floats, size: tuple[int, int], holder_from_camera: Floats
) -> Patch | None:
    """Renders the board that a camera sees, or returns None if a bump has turned it away."""
    board, placed = (GRIPPER_TAG, FLANGE_FROM_TAG) if on_wrist else (TABLE_BOARD, BASE_FROM_BOARD)
    seen = floats(np.linalg.inv(holder_from_camera) @ placed)
    intrinsics = Intrinsics(*size, *matrix[[0, 1, 0, 1], [0, 1, 2, 2]])
    low = -_MARGIN * board.square_mm
    right, bottom = floats(board.size_mm) - low
    outline_mm = floats([[low, low, 0], [right, low, 0], [right, bottom, 0], [low, bottom, 0]])
    corners_m, mask = transform(seen, outline_mm / 1000), np.zeros(size[::-1], np.uint8)
    if corners_m[:, 2].min() > 0.01:
        cv2.fillConvexPoly(mask, np.rint(intrinsics.project(corners_m)).astype(np.int32), (255,))
    left, top, width, height = cv2.boundingRect(mask)
    if min(width, height) < 5:
        return None
    window = slice(top, top + height), slice(left, left + width)
    grey = np.rint(render(board, intrinsics, seen, blur_px=0.6)[window]).astype(np.uint8)
    plane = seen[:3, 2] @ np.linalg.inv(matrix) / (seen[:3, 2] @ seen[:3, 3])
    return Patch(window, mask[window].copy(), np.dstack([grey] * 3), plane.tolist())
