"""Where a camera sits on the flange (`wrist`) or in the robot's base frame (`fixed`)."""

from collections.abc import Mapping

import numpy as np

from rig.calibration.camera import Intrinsics
from rig.calibration.chain import (
    Chain,
    closed_form,
    consensus,
    links_of,
    refuse_mistakes,
    require_motion,
)
from rig.calibration.detect import View
from rig.calibration.intrinsics import fit_intrinsics, quality, require_views, typical
from rig.calibration.poses import (
    Floats,
    angles_deg,
    difference,
    displacements_mm,
    floats,
    inverse,
    mean_pose,
    rms,
    rms_length,
    to_quaternion,
)
from rig.calibration.refinement import HandEyeSolver
from rig.calibration.results import Fit, HandEye, Mount, Pose

POOR_SPREAD_MM = 5.0
POOR_UNCERTAINTY_MM, POOR_UNCERTAINTY_DEG = 5.0, 0.5
FOLDS = 10


def fit_hand_eye(
    views: Mapping[str, View],
    base_from_flange: Mapping[str, Floats],
    mount: Mount,
    intrinsics: Intrinsics | None = None,
) -> Fit[HandEye]:
    """Solves from the views, each with the flange pose of the same name.

    Raises CalibrationError for input that is mistaken or cannot determine the answer. An answer
    that exists but should not be trusted comes back with `problems`.
    """
    names = list(views)
    require_views(len(names))
    flanges = floats([base_from_flange[name] for name in names])
    require_motion(flanges)
    estimated, camera = None, intrinsics
    if camera is None:
        estimated = fit_intrinsics(views)
        camera = Intrinsics.of(estimated.result)
    seen = _number_alike(list(views.values()), flanges, camera)
    board, located = seen[0].board, floats([camera.locate(view) for view in seen])
    refuse_mistakes(flanges, located, board, mount)
    links = links_of(flanges, mount)
    keep = typical(consensus(links, located, board)[1], floor=2.0)
    require_views(len(keep))
    require_motion(flanges[keep])
    seen = [seen[i] for i in keep]
    flanges, links, located = flanges[keep], links[keep], located[keep]

    solver = HandEyeSolver(seen, flanges, mount)
    chain, refined = closed_form(links, located), camera
    noise_px = max(rms(solver.corners.misses_px(camera, located)), 0.01)
    # The arm helps to fit the intrinsics, unless that undoes the allowance for a bent board.
    intrinsics_too = estimated is not None and estimated.result.board_flaw_mm is None
    for _ in range(3):
        arm_noise = solver.arm_noise(chain, refined, noise_px)
        chain, refined = solver.refine(chain, refined, arm_noise, intrinsics_too)
    # A real arm's errors are not quite random, so the plain fit is tried too. It wins if it
    # predicts unseen views clearly better and depends less on which views it is given.
    trials = _leave_out(seen, solver, located, camera, arm_noise, intrinsics_too)
    plain = _leave_out(seen, solver, located, camera, 0 * arm_noise, False)
    if plain[0][1] < 0.8 * trials[0][1] and np.all(floats(plain[2]) < floats(trials[2])):
        trials = plain
        chain, refined = solver.refine(chain, camera, 0 * arm_noise, False)
    unseen, closed_unseen, (uncertainty_mm, uncertainty_deg) = trials
    placed = links @ chain.holder_from_camera @ floats([refined.locate(view) for view in seen])
    spread_mm = 1000 * rms_length(placed[:, :3, 3] - placed[:, :3, 3].mean(axis=0))

    problems = list(estimated.problems) if estimated else []
    if spread_mm > POOR_SPREAD_MM:
        problems.append(
            f"the views disagree by {spread_mm:.1f} mm (limit {POOR_SPREAD_MM:g}): the poses are "
            "inconsistent with the images. Look for play or wrong offsets in the joints, a loose "
            "board or camera, or images taken while the arm moved"
        )
    if uncertainty_mm > POOR_UNCERTAINTY_MM or uncertainty_deg > POOR_UNCERTAINTY_DEG:
        problems.append(
            f"the answer is uncertain by {uncertainty_mm:.1f} mm and {uncertainty_deg:.2f} "
            "degrees: add views with larger rotations about all three axes"
        )
    if len(keep) < 0.75 * len(names):
        problems.append(
            f"{len(names) - len(keep)} of {len(names)} views contradict the rest: the board or "
            "the camera may have slipped during the capture; fix both and capture again"
        )
    used = [names[i] for i in keep]
    holder, carrier = ("flange", "base") if mount == "wrist" else ("base", "flange")
    result = HandEye(
        *to_quaternion(chain.holder_from_camera),
        frame=holder,
        mount=mount,
        intrinsics=refined.stored(),
        board_pose=Pose(*to_quaternion(chain.carrier_from_board), carrier),
        spread_mm=spread_mm,
        left_out_mm=unseen[0],
        closed_form_left_out_mm=closed_unseen[0],
        left_out_px=unseen[1],
        closed_form_left_out_px=closed_unseen[1],
        uncertainty_mm=uncertainty_mm,
        uncertainty_deg=uncertainty_deg,
        quality=quality(problems),
        error_px=rms_length(solver.misses_px(chain, refined)),
        board=str(board),
    )
    return Fit(result, used, [name for name in names if name not in used], problems)


def _number_alike(views: list[View], flanges: Floats, camera: Intrinsics) -> list[View]:
    """Numbers a symmetric chess board from the same end in every view.

    Between two views the board turns by the same angle as the flange, whatever the mount.
    """
    options = [view.lookalikes() for view in views]
    if len(options[0]) == 1:
        return views
    located = floats([[camera.locate(view) for view in each] for each in options])
    arm_deg = angles_deg(flanges[:, None], flanges[None])
    order = np.argsort(arm_deg[arm_deg.sum(axis=1).argmin()])
    chosen = {int(order[0]): 0}
    for index in order[1:].tolist():
        settled = located[list(chosen), list(chosen.values())]
        unlike_deg = angles_deg(located[index][:, None], settled) - arm_deg[index, list(chosen)]
        chosen[index] = int(np.abs(unlike_deg).sum(axis=1).argmin())
    return [each[chosen[index]] for index, each in enumerate(options)]


def _leave_out(
    views: list[View],
    solver: HandEyeSolver,
    located: Floats,
    camera: Intrinsics,
    arm_noise: Floats,
    intrinsics_too: bool,
) -> list[tuple[float, float]]:
    """Returns the error on unseen views in mm and pixels, refined and then for the closed form,
    and the jackknife's uncertainty in mm and degrees."""
    folds, links = min(FOLDS, len(views)), links_of(solver.flanges, solver.mount)
    refined, closed, answers = [], [], []

    def miss(index: int, chain: Chain, fitted: Intrinsics) -> tuple[float, float]:
        view, link = views[index], links[index]
        expected = inverse(link @ chain.holder_from_camera) @ chain.carrier_from_board
        apart_mm = displacements_mm(expected, fitted.locate(view), view.board.points_m)
        return float(apart_mm), rms_length(fitted.misses_px(view, expected))

    for fold in range(folds):
        kept = [i for i in range(len(views)) if i % folds != fold]
        fit = HandEyeSolver([views[i] for i in kept], solver.flanges[kept], solver.mount)
        start = closed_form(links[kept], located[kept])
        chain, fitted = fit.refine(start, camera, arm_noise, intrinsics_too)
        refined += [miss(i, chain, fitted) for i in range(fold, len(views), folds)]
        closed += [miss(i, start, camera) for i in range(fold, len(views), folds)]
        answers.append(chain.holder_from_camera)
    centre = mean_pose(floats(answers))
    apart = floats([difference(answer, centre) for answer in answers]) * np.sqrt(folds - 1)
    tables = floats(refined), floats(closed), apart
    return [(rms(table[:, 0]), rms(table[:, 1])) for table in tables]
