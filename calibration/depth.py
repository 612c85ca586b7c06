"""Checks a depth camera against the plane of a board that its colour camera has located."""

from collections.abc import Sequence

import numpy as np

from rig.calibration.camera import Intrinsics
from rig.calibration.detect import Image, View
from rig.calibration.drift import judge
from rig.calibration.poses import Floats, floats, transform
from rig.calibration.results import DepthResult

# Stereo depth cameras are commonly specified to 2% of the distance.
WARN_PERCENT, FAIL_PERCENT = 2.0, 4.0


def check_depth(
    frames: Sequence[Image],
    scale_m: float,
    depth_camera: Intrinsics,
    depth_from_board: Floats,
    view: View,
) -> DepthResult:
    """`depth_from_board` is the colour camera's pose of the board, if depth is aligned to it.

    Only the surroundings of the corners in `view` count, as the rest may be hidden by the arm.
    """
    around_m = np.mgrid[-2:3, -2:3, :1].reshape(3, -1).T * view.board.square_mm / 8000
    grid_m = (view.points_m[:, None] + around_m).reshape(-1, 3)
    pixels = np.rint(depth_camera.project(transform(depth_from_board, grid_m)))
    size = depth_camera.width, depth_camera.height
    pixels = pixels[((pixels >= 0) & (pixels < size)).all(axis=1)]
    if any(frame.shape[::-1] != size for frame in frames):
        return DepthResult("inconclusive", "the depth frames differ in size from their intrinsics")
    if not len(pixels) or not len(frames):
        return DepthResult("inconclusive", "no depth frame shows the board")
    normal, origin_m = depth_from_board[:3, 2], depth_from_board[:3, 3]
    expected_m = normal @ origin_m / (depth_camera.rays(pixels) @ normal)
    columns, rows = pixels.astype(int).T
    measured_m = scale_m * floats([frame[rows, columns] for frame in frames])
    valid = measured_m > 0
    share = float(valid.mean())
    if share < 0.3:
        reason = f"only {share:.0%} of the board has depth"
        return DepthResult("inconclusive", reason, "move it into range, out of glare", share)
    errors_mm = 1000 * (measured_m - expected_m)[valid]
    offset_mm, distance_mm = float(np.median(errors_mm)), 1000 * float(np.median(expected_m))
    scatter_mm = 1.4826 * float(np.median(np.abs(errors_mm - offset_mm)))
    offset, scatter = 100 * abs(offset_mm) / distance_mm, 100 * scatter_mm / distance_mm
    verdict = judge(offset, scatter, WARN_PERCENT, FAIL_PERCENT)
    reason = f"depth is {offset_mm:+.1f} mm from the board's plane, scattered by {scatter_mm:.1f}"
    remedy = "check the depth scale and the board's size, then calibrate the depth sensor"
    return DepthResult(verdict, reason, remedy * (verdict != "pass"), share, offset_mm, scatter_mm)
