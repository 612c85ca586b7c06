"""Where a camera sits on the flange (`wrist`) or in the robot's base frame (`fixed`)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from calibration.bundle import Corners
from calibration.camera import Intrinsics
from calibration.chain import (
    Chain,
    Mount,
    closed_form,
    consensus,
    links_of,
    refuse_mistakes,
    require_motion,
)
from calibration.detect import View
from calibration.intrinsics import fit_intrinsics, quality, require_views, typical
from calibration.poses import (
    Floats,
    angles_deg,
    describe,
    difference,
    floats,
    from_vector,
    inverse,
    mean_pose,
    rms,
    rms_length,
)

POOR_SPREAD_MM = 5.0
POOR_UNCERTAINTY_MM, POOR_UNCERTAINTY_DEG = 5.0, 0.5
FOLDS = 10


@dataclass(frozen=True, eq=False)
class HandEye:
    """`holder` is the flange and `carrier` the base for a wrist camera; the reverse if fixed."""

    mount: Mount
    holder_from_camera: Floats
    carrier_from_board: Floats
    intrinsics: Intrinsics
    spread_mm: float
    error_px: float
    left_out_px: float
    closed_form_left_out_px: float
    uncertainty_mm: float
    uncertainty_deg: float
    used: list[str]
    outliers: list[str]
    problems: list[str]

    def to_dict(self) -> dict[str, Any]:
        facts = dict(vars(self))
        camera, board = facts.pop("holder_from_camera"), facts.pop("carrier_from_board")
        holder, carrier = ("flange", "base") if self.mount == "wrist" else ("base", "flange")
        return {
            **describe(camera),
            "frame": holder,
            "quality": quality(self.problems),
            **facts,
            "intrinsics": self.intrinsics.to_dict(),
            "board_pose": {"frame": carrier, **describe(board)},
        }


class _Capture:
    """Views, and where the arm was in each."""

    def __init__(self, views: Sequence[View], links: Floats) -> None:
        self.corners, self.holder_from_carrier = Corners(views), inverse(links)

    def misses_px(self, chain: Chain, camera: Intrinsics) -> Floats:
        camera_from_carrier = inverse(chain.holder_from_camera) @ self.holder_from_carrier
        return self.corners.misses_px(camera, camera_from_carrier @ chain.carrier_from_board)

    def refine(self, start: Chain, camera: Intrinsics, lens_too: bool) -> tuple[Chain, Intrinsics]:
        def apply(step: Floats) -> tuple[Chain, Intrinsics]:
            chain = Chain(
                start.holder_from_camera @ from_vector(step[:6]),
                start.carrier_from_board @ from_vector(step[6:12]),
            )
            return chain, camera.nudged(step[12:])

        def residuals(step: Floats) -> Floats:
            return self.misses_px(*apply(step)).ravel()

        unknowns = 20 if lens_too else 12  # k3 stays as the images alone gave it
        solved = least_squares(residuals, np.zeros(unknowns), x_scale="jac", ftol=1e-6)
        return apply(floats(solved.x))


def fit_hand_eye(
    views: Mapping[str, View],
    base_from_flange: Mapping[str, Floats],
    mount: Mount,
    intrinsics: Intrinsics | None = None,
) -> HandEye:
    """Solves from the views, each with the flange pose of the same name.

    Raises CalibrationError for input that is mistaken or cannot determine the answer. An answer
    that exists but should not be trusted comes back with `problems`.
    """
    names = list(views)
    require_views(len(names))
    flanges = floats([base_from_flange[name] for name in names])
    require_motion(flanges)
    lens, camera = None, intrinsics
    if camera is None:
        lens = fit_intrinsics(views)
        camera = lens.intrinsics
    seen = _number_alike(list(views.values()), flanges, camera)
    board, located = seen[0].board, floats([camera.locate(view) for view in seen])
    refuse_mistakes(flanges, located, board, mount)
    links = links_of(flanges, mount)
    keep = typical(consensus(links, located, board)[1], floor=2.0)
    require_views(len(keep))
    require_motion(flanges[keep])
    seen, links, located = [seen[i] for i in keep], links[keep], located[keep]

    capture, start = _Capture(seen, links), closed_form(links, located)
    alone_px = rms_length(capture.corners.misses_px(camera, located))
    # An arm as exact as the images pins down the lens too; a sloppy one would bend it.
    lens_too = lens is not None and (
        rms_length(capture.misses_px(*capture.refine(start, camera, True))) < 1.5 * alone_px
    )
    chain, refined = capture.refine(start, camera, lens_too)
    placed = links @ chain.holder_from_camera @ floats([refined.locate(view) for view in seen])
    spread_mm = 1000 * rms_length(placed[:, :3, 3] - placed[:, :3, 3].mean(axis=0))
    left_out_px, closed_px, doubt_mm, doubt_deg = _leave_out(seen, links, located, camera, lens_too)

    problems = list(lens.problems) if lens and not lens_too else []
    if spread_mm > POOR_SPREAD_MM:
        problems.append(
            f"the views disagree by {spread_mm:.1f} mm (limit {POOR_SPREAD_MM:g}): the poses are "
            "inconsistent with the images. Look for play or wrong offsets in the joints, a loose "
            "board or camera, or images taken while the arm moved"
        )
    if doubt_mm > POOR_UNCERTAINTY_MM or doubt_deg > POOR_UNCERTAINTY_DEG:
        problems.append(
            f"the answer is uncertain by {doubt_mm:.1f} mm and {doubt_deg:.2f} degrees: add views "
            "with larger rotations about all three axes"
        )
    if len(keep) < 0.75 * len(names):
        problems.append(
            f"{len(names) - len(keep)} of {len(names)} views contradict the rest: the board or "
            "the camera may have slipped during the capture; fix both and capture again"
        )
    used = [names[i] for i in keep]
    return HandEye(
        mount=mount,
        holder_from_camera=chain.holder_from_camera,
        carrier_from_board=chain.carrier_from_board,
        intrinsics=refined,
        spread_mm=spread_mm,
        error_px=rms_length(capture.misses_px(chain, refined)),
        left_out_px=left_out_px,
        closed_form_left_out_px=closed_px,
        uncertainty_mm=doubt_mm,
        uncertainty_deg=doubt_deg,
        used=used,
        outliers=[name for name in names if name not in used],
        problems=problems,
    )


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
    views: list[View], links: Floats, located: Floats, camera: Intrinsics, lens_too: bool
) -> tuple[float, float, float, float]:
    """The pixel error on unseen views, refined and closed form; the jackknife's mm and degrees."""
    folds = min(FOLDS, len(views))
    refined_px, closed_px, answers = [], [], []
    for fold in range(folds):
        out = np.arange(len(views)) % folds == fold
        trial, fit = (
            _Capture([views[i] for i in np.flatnonzero(part)], links[part]) for part in (out, ~out)
        )
        start = closed_form(links[~out], located[~out])
        chain, lens = fit.refine(start, camera, lens_too)
        refined_px.append(trial.misses_px(chain, lens))
        closed_px.append(trial.misses_px(start, camera))
        answers.append(chain.holder_from_camera)
    centre = mean_pose(floats(answers))
    apart = floats([difference(answer, centre) for answer in answers]) * np.sqrt(folds - 1)
    errors_px = rms_length(np.concatenate(refined_px)), rms_length(np.concatenate(closed_px))
    return *errors_px, rms(apart[:, 0]), rms(apart[:, 1])
