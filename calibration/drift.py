"""The drift check, which tells whether a camera has moved since its baseline."""

import dataclasses
from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from rig.calibration.board_detection import BoardDetection, by_id, numbered_like
from rig.calibration.camera import Intrinsics
from rig.calibration.detect import View
from rig.calibration.poses import (
    Floats,
    angles_deg,
    displacements_mm,
    floats,
    from_vector,
    inverse,
    rms,
    transform,
)
from rig.calibration.results import CameraResult, Limits, Moved, Verdict, worst

# The noise floor in RMS errors: what noise alone hardly ever exceeds.
FLOOR_SIGMAS = 3.0
# Cameras this close together may share a mount, so their agreement does not clear them.
SAME_MOUNT_M = 0.25
DEFAULT_LIMITS = Limits()


class Drift(CameraResult):
    geometry: tuple[Floats, Floats, Floats] | None = None
    """camera_from_board at the baseline and now, and the board's points that were compared."""

    def stored(self) -> CameraResult:
        return CameraResult(*(getattr(self, name) for name in CameraResult.__struct_fields__))


def judge(value: float, floor: float, warn: float, fail: float) -> Verdict:
    """With a floor as high as `warn`, only what exceeds a limit by the whole floor counts."""
    noisy = floor >= warn
    sure = value - floor * noisy
    if sure >= warn:
        return "fail" if sure >= fail else "warn"
    return "inconclusive" if noisy else "pass"


def compare(
    camera: Intrinsics,
    baseline: BoardDetection,
    now: BoardDetection | None,
    limits: Limits = DEFAULT_LIMITS,
) -> Drift:
    if now is None:
        return Drift("inconclusive", "the board is not in view", "put it in its place, well lit")
    if (now.view.board, now.view.size) != (baseline.view.board, baseline.view.size):
        return Drift("inconclusive", "the baseline is of another board or resolution", "renew it")
    # The same corners on both sides, so that flaws of the print and the intrinsics cancel.
    pixels = by_id(numbered_like(now.view, baseline.view))[baseline.view.ids]
    shared = np.isfinite(pixels[:, 0])
    old, new = (
        baseline.view.only(shared),
        dataclasses.replace(baseline.view, pixels=pixels).only(shared),
    )
    if not old.fixes_a_pose():
        return Drift("inconclusive", "too little of the board is in view", "uncover it")
    before = camera.locate(old)
    after = camera.locate(new, before)
    moved_mm = float(displacements_mm(before, after, old.points_m))
    moved_deg = float(angles_deg(before, after))
    unexplained_px = camera.misses_px(new, after) - camera.misses_px(old, before)
    fit_mm, fit_deg = _pose_noise(camera, new, after, unexplained_px)
    floor_mm = FLOOR_SIGMAS * max(fit_mm, float(np.hypot(baseline.noise_mm, now.noise_mm)))
    floor_deg = FLOOR_SIGMAS * max(fit_deg, float(np.hypot(baseline.noise_deg, now.noise_deg)))
    verdict = worst(
        [
            judge(moved_mm, floor_mm, limits.warn_mm, limits.fail_mm),
            judge(moved_deg, floor_deg, limits.warn_deg, limits.fail_deg),
        ]
    )
    moved: Moved = "nothing"
    reason, remedy = "in place", ""
    if verdict == "inconclusive":
        reason = f"the noise floor is {floor_mm:.1f} mm and {floor_deg:.2f} degrees"
        remedy = (
            "bring the board closer or use a larger one, tilt it, light it well and keep it still"
        )
    elif verdict != "pass":
        moved = "camera or board"
        reason = f"the camera or the board moved by {moved_mm:.1f} mm and {moved_deg:.2f} degrees"
        remedy = "seat the board and check again, or calibrate the camera and renew its baseline"
    figures = moved_mm, moved_deg, floor_mm, floor_deg
    return Drift(verdict, reason, remedy, moved, *figures, (before, after, old.points_m))


def _pose_noise(
    camera: Intrinsics, view: View, located: Floats, unexplained_px: Floats
) -> tuple[float, float]:
    """Returns the pose error from changes in the corners that no rigid motion explains.

    A shadow or a change of focus is the same in every frame, so the frames' scatter misses it.
    """
    step = 1e-6
    nudged = located @ from_vector(step * np.eye(6))
    here_px = camera.misses_px(view, located)
    jacobian = floats([(camera.misses_px(view, at) - here_px).ravel() / step for at in nudged])
    variance = (unexplained_px**2).sum() / (unexplained_px.size - 6)
    covariance = variance * np.linalg.inv(jacobian @ jacobian.T)
    shifts = (transform(nudged, view.points_m) - transform(located, view.points_m)) / step
    squared_m2 = np.einsum("ipk,ij,jpk->", shifts, covariance, shifts) / len(view.ids)
    turn_rad = np.sqrt(np.trace(covariance[:3, :3]))
    return 1000 * float(np.sqrt(squared_m2)), float(np.degrees(turn_rad))


def attribute(drifts: Mapping[str, Drift], limits: Limits = DEFAULT_LIMITS) -> dict[str, Drift]:
    """Tells a moved board from a moved camera, among cameras that see one and the same board.

    A moved board moves alike for every camera, so cameras that agree are still in place relative
    to each other. They may also have moved together, so that is a warning and no pass.
    """
    result = dict(drifts)
    for name, drift in drifts.items():
        if drift.moved != "camera or board":
            continue
        others = {
            key: other
            for key, other in drifts.items()
            if key != name and other.verdict != "inconclusive"
        }
        agreeing = {key: other for key, other in others.items() if _agree(drift, other, limits)}
        if alike := [key for key, other in agreeing.items() if _far_apart(drift, other)]:
            result[name] = replace(
                drift,
                verdict="warn",
                moved="board",
                reason=f"the board moved, for {', '.join(alike)} saw the same motion (unless the "
                "cameras share a mount that moved)",
                remedy="seat the board and check again",
            )
        elif still := [
            key for key, other in others.items() if other.verdict == "pass" and key not in agreeing
        ]:
            result[name] = replace(
                drift,
                moved="camera",
                reason=f"the camera moved by {drift.displacement_mm:.1f} mm and "
                f"{drift.rotation_deg:.2f} degrees, for the board is in place for "
                f"{', '.join(still)}",
                remedy="tighten its mount, calibrate it and renew its baseline",
            )
    return result


def _far_apart(*pair: Drift) -> bool:
    first_m, second_m = (inverse(each.geometry[0])[:3, 3] for each in pair if each.geometry)
    return bool(np.linalg.norm(first_m - second_m) > SAME_MOUNT_M)


def _agree(first: Drift, second: Drift, limits: Limits) -> bool:
    """Tells whether two cameras saw the board make the same motion, in the board's own frame."""
    if first.geometry is None or second.geometry is None:
        return False
    (before, after, points_m), (other_before, other_after, _) = first.geometry, second.geometry
    motion, other = inverse(before) @ after, inverse(other_before) @ other_after
    apart_mm = displacements_mm(motion, other, points_m)
    # Each camera's intrinsics err by a little, and that grows with the motion.
    slack_mm = 0.05 * rms(displacements_mm(before, after, points_m))
    slack_deg = 0.05 * rms(angles_deg(before, after))
    return bool(
        apart_mm < limits.warn_mm / 2 + slack_mm
        and angles_deg(motion, other) < limits.warn_deg / 2 + slack_deg
    )
