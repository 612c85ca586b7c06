"""The pose of one camera in another, from views of a board that both saw at the same moment."""

from collections.abc import Mapping

import numpy as np

from rig.calibration.bundle import Corners, adjust
from rig.calibration.camera import Intrinsics
from rig.calibration.detect import View
from rig.calibration.errors import CalibrationError
from rig.calibration.intrinsics import POOR_ERROR_PX, quality, require_views, typical
from rig.calibration.poses import (
    Floats,
    displacements_mm,
    floats,
    from_vector,
    inverse,
    rms,
    rms_length,
    to_quaternion,
)
from rig.calibration.results import Fit, Stereo


def epipolar_misses_px(
    pair: tuple[View, View], left: Intrinsics, right: Intrinsics, left_from_right: Floats
) -> Floats:
    """Returns how far each corner that both saw lies from its epipolar line in the left image."""
    _, in_left, in_right = np.intersect1d(pair[0].ids, pair[1].ids, return_indices=True)
    if not len(in_left):
        return np.zeros(0)
    turned = right.rays(pair[1].pixels[in_right]) @ left_from_right[:3, :3].T
    lines = np.cross(left_from_right[:3, 3], turned)
    off = (lines * left.rays(pair[0].pixels[in_left])).sum(axis=1)
    return floats(off / np.hypot(lines[:, 0] / left.fx, lines[:, 1] / left.fy))


def epipolar_error_px(
    pair: tuple[View, View], left: Intrinsics, right: Intrinsics, left_from_right: Floats
) -> float | None:
    """Returns the RMS for one pair of views, or None where they share no corner."""
    misses_px = (
        epipolar_misses_px((pair[0], view), left, right, left_from_right)
        for view in pair[1].lookalikes()
    )
    return min((rms(each) for each in misses_px if len(each)), default=None)


def fit_stereo(
    pairs: Mapping[str, tuple[View, View]], left: Intrinsics, right: Intrinsics
) -> Fit[Stereo]:
    require_views(len(pairs))
    names, views = list(pairs), list(pairs.values())
    in_left = floats([left.locate(view) for view, _ in views])
    options = [view.lookalikes() for _, view in views]
    in_right = floats([[right.locate(view) for view in each] for each in options])
    points_m = views[0][0].board.points_m

    def misses_mm(guess: Floats) -> Floats:
        return displacements_mm(in_left[:, None], guess @ in_right, points_m)

    guesses = (in_left[:, None] @ inverse(in_right)).reshape(-1, 4, 4)
    start = min(guesses, key=lambda guess: float(np.median(misses_mm(guess).min(axis=1))))
    apart_mm = misses_mm(start)
    if np.median(apart_mm.min(axis=1)) > 50 * np.median(in_left[:, 2, 3]):  # 5% of the distance
        raise CalibrationError(
            "the pairs disagree about where the cameras are; check that both images of each pair "
            "show the same moment, and that neither camera moved"
        )
    if np.linalg.norm(start[:3, 3]) < 1e-4:
        raise CalibrationError("left and right are the same images; give each camera's own")
    keep = typical(apart_mm.min(axis=1), floor=5.0)
    require_views(len(keep))
    kept = [(views[i][0], options[i][apart_mm[i].argmin()]) for i in keep]

    lefts, rights = (Corners(side) for side in zip(*kept, strict=True))

    def misses_px(step: Floats, boards: Floats) -> Floats:
        in_other = inverse(start @ from_vector(step)) @ boards
        return np.concatenate([lefts.misses_px(left, boards), rights.misses_px(right, in_other)])

    step, left_over_px = adjust(misses_px, 6, in_left[keep], np.append(lefts.view, rights.view))
    placed = start @ from_vector(step)
    lines_px = np.concatenate([epipolar_misses_px(pair, left, right, placed) for pair in kept])
    if not len(lines_px):
        raise CalibrationError("no corner was seen by both cameras; show both the whole board")
    error_px, used = rms_length(left_over_px), [names[i] for i in keep]
    problems = []
    if (worst_px := max(error_px, rms(lines_px))) > POOR_ERROR_PX:
        problems.append(
            f"the two cameras disagree by {worst_px:.1f} px: hold the board still for each pair"
        )
    result = Stereo(
        *to_quaternion(placed),
        frame="left",
        baseline_mm=1000 * float(np.linalg.norm(placed[:3, 3])),
        epipolar_px=rms(lines_px),
        left=left.stored(),
        right=right.stored(),
        quality=quality(problems),
        error_px=error_px,
        board=str(views[0][0].board),
    )
    return Fit(result, used, [name for name in names if name not in used], problems)
