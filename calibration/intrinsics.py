"""Estimates a camera's focal length, principal point and lens distortion."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Literal

import cv2
import numpy as np

from rig.calibration.bundle import Corners, adjust
from rig.calibration.camera import Intrinsics
from rig.calibration.detect import View
from rig.calibration.errors import CalibrationError
from rig.calibration.poses import Floats, floats, rms, rms_length
from rig.calibration.results import Fit, StoredIntrinsics

MIN_VIEWS = 6
MIN_TILT_DEG = 10.0
POOR_FOCAL_PERCENT, REFUSED_FOCAL_PERCENT = 1.0, 5.0
POOR_ERROR_PX = 1.0


def quality(problems: Sequence[str]) -> Literal["good", "poor"]:
    return "poor" if problems else "good"


def require_views(count: int) -> None:
    if count < MIN_VIEWS:
        raise CalibrationError(
            f"there are {count} usable views of the board, and {MIN_VIEWS} are the fewest that "
            "give an answer; take 15 or more"
        )


def typical(errors: Floats, floor: float) -> list[int]:
    """Returns the indices of the errors that are no outliers. Nothing under `floor` is one."""
    return np.flatnonzero(errors <= max(4 * float(np.median(errors)), floor)).tolist()


def tilt_range_deg(camera_from_board: Floats) -> float:
    """Returns the widest angle between two of the board's planes."""
    normals = camera_from_board[:, :3, 2]
    return float(np.degrees(np.arccos(np.clip((normals @ normals.T).min(), -1, 1))))


def fit_intrinsics(views: Mapping[str, View]) -> Fit[StoredIntrinsics]:
    """Raises CalibrationError where the views cannot determine the focal length."""
    require_views(len(views))
    names = list(views)
    for name, view in views.items():
        if view.size != views[names[0]].size:
            raise CalibrationError(
                f"{name} and {names[0]} differ in size; use one camera at one resolution"
            )
    _, errors_px, _ = _solve(list(views.values()), cv2.CALIB_FIX_K3)
    used = [names[i] for i in typical(errors_px, floor=0.5)]
    require_views(len(used))
    kept = [views[name] for name in used]
    plain, full = _solve(kept, cv2.CALIB_FIX_K3), _solve(kept, 0)
    # An unneeded k3 fits noise, and then swings wildly outside the part that the board covered.
    camera, errors_px, focal_percent = full if rms(full[1]) < 0.97 * rms(plain[1]) else plain
    remedy = "tilt the board by about 30 degrees in several directions, and fill more of the image"
    located = floats([camera.locate(view) for view in kept])
    if not focal_percent < REFUSED_FOCAL_PERCENT or tilt_range_deg(located) < MIN_TILT_DEG:
        raise CalibrationError(f"these views cannot determine the focal length: {remedy}")
    error_px, flaw_mm = rms(errors_px), None
    if (bent := _allow_for_flaws(kept, camera, located))[1] < 0.85 * error_px:
        camera, error_px, flaw_mm = bent
    problems = []
    if focal_percent > POOR_FOCAL_PERCENT:
        problems.append(f"the focal length is uncertain by {focal_percent:.1f}%: {remedy}")
    if error_px > POOR_ERROR_PX:
        problems.append(
            f"corners miss the camera model by {error_px:.1f} px: use a flat board, hold it "
            "still and turn autofocus off; fisheye lenses are not supported"
        )
    result = StoredIntrinsics(
        **asdict(camera),
        focal_uncertainty_percent=focal_percent,
        board_flaw_mm=flaw_mm,
        quality=quality(problems),
        error_px=error_px,
        board=str(kept[0].board),
    )
    return Fit(result, used, [name for name in names if name not in used], problems)


def _allow_for_flaws(
    views: Sequence[View], camera: Intrinsics, located: Floats
) -> tuple[Intrinsics, float, float]:
    """Fits again with the board free to bow, twist, stretch and shear, as home-made ones do.

    Half a millimetre of that moves the focal length by a percent. Returns the camera, the error
    in pixels and the largest flaw in millimetres.
    """
    corners, grid = Corners(views), views[0].board.grid
    u, v = (2 * grid / grid.max(axis=0) - 1)[np.concatenate([view.ids for view in views])].T

    def shape_m(step: Floats) -> Floats:
        stretch, shear, bow_u, bow_v, twist = step[8:]
        lift = bow_u * u * u + bow_v * v * v + twist * u * v
        return np.column_stack([stretch * u + shear * v, np.zeros_like(u), lift])

    def misses_px(step: Floats, boards: Floats) -> Floats:
        return corners.misses_px(camera.nudged(step[:8]), boards, shape_m(step))

    step, left_over_px = adjust(misses_px, 13, located, corners.view)
    flaw_mm = 1000 * float(np.linalg.norm(shape_m(step), axis=1).max())
    return camera.nudged(step[:8]), rms_length(left_over_px), flaw_mm


def _solve(views: Sequence[View], flags: int) -> tuple[Intrinsics, Floats, float]:
    """Returns the camera, each view's RMS error, and the focal length's deviation in percent."""
    width, height = views[0].size
    # OpenCV's own first guess fails on strong distortion with little tilt.
    start = Intrinsics(width, height, width, width, (width - 1) / 2, (height - 1) / 2)
    _, matrix, distortion, _, _, deviations, _, errors_px = cv2.calibrateCameraExtended(
        [view.points_m.astype(np.float32) for view in views],
        [view.pixels.astype(np.float32) for view in views],
        (width, height),
        start.matrix,
        np.zeros(5),
        flags=flags | cv2.CALIB_USE_INTRINSIC_GUESS,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-10),
    )
    camera = start.updated(floats(np.append(matrix[[0, 1, 0, 1], [0, 1, 2, 2]], distortion)))
    return camera, floats(errors_px).ravel(), float(100 * deviations.ravel()[0] / abs(camera.fx))
