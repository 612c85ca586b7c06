"""A board that stands still before a camera, averaged over many frames."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rig.calibration.board import Board, parse_board
from rig.calibration.camera import Intrinsics
from rig.calibration.detect import Image, View, detect
from rig.calibration.errors import CalibrationError
from rig.calibration.poses import Floats, angles_deg, displacements_mm, floats, rms
from rig.calibration.results import StoredDetection

MIN_FRAMES = 5
MIN_PLACEMENTS = 3


@dataclass(frozen=True, eq=False)
class BoardDetection:
    """Mean corners, and the RMS error that is expected of the pose that they give."""

    view: View
    frames: int
    noise_mm: float
    noise_deg: float

    def stored(self, t_ns: int = 0) -> StoredDetection:
        view, noise = self.view, (self.noise_mm, self.noise_deg)
        corners = view.ids.tolist(), view.pixels.round(4).tolist()
        return StoredDetection(str(view.board), view.size, *corners, self.frames, *noise, t_ns)

    @classmethod
    def of(cls, stored: StoredDetection) -> Self:
        corners = np.array(stored.ids, np.intp), floats(stored.pixels)
        view = View(parse_board(stored.board), *corners, stored.size)
        return cls(view, stored.frames, stored.noise_mm, stored.noise_deg)


def by_id(view: View) -> Floats:
    """Returns a row for each of the board's corners, with NaN where it is not seen."""
    pixels = np.full((len(view.board.grid), 2), np.nan)
    pixels[view.ids] = view.pixels
    return pixels


def numbered_like(view: View, reference: View) -> View:
    """Returns the view of a symmetric chess board, numbered from the same end as in `reference`."""
    known = by_id(reference)
    return min(view.lookalikes(), key=lambda each: float(np.nansum((by_id(each) - known) ** 2)))


def detect_mean(board: Board, camera: Intrinsics, frames: Iterable[Image]) -> BoardDetection | None:
    """Returns the board's mean corners, or None unless MIN_FRAMES of the frames show it."""
    views = [view for frame in frames if (view := detect(board, frame))]
    if len(views) < MIN_FRAMES or not (mean := _average(views)):
        return None
    # Thirds of the run, not single frames: a sway or flicker does not average out as grain does.
    thirds = [_average([views[i] for i in part]) for part in np.array_split(range(len(views)), 3)]
    single_mm, single_deg = _scatter(camera, mean, views) / np.sqrt(len(views))
    slow_mm, slow_deg = _scatter(camera, mean, [view for view in thirds if view]) / np.sqrt(3)
    return BoardDetection(mean, len(views), max(single_mm, slow_mm), max(single_deg, slow_deg))


def combine_placements(camera: Intrinsics, placements: Sequence[BoardDetection]) -> BoardDetection:
    """Returns a baseline for a board, or an arm, that is put in place anew for each check.

    Its noise is what one more placement will differ by, which more frames do not reduce.
    """
    views, count = [each.view for each in placements], len(placements)
    if count < MIN_PLACEMENTS or not (mean := _average(views)):
        raise CalibrationError(
            f"measuring the noise floor takes {MIN_PLACEMENTS} or more placements that show the "
            "same part of the board; place it again"
        )
    noise_mm, noise_deg = _scatter(camera, mean, views) * np.sqrt(1 + 1 / count)
    return BoardDetection(mean, sum(each.frames for each in placements), noise_mm, noise_deg)


def _average(views: Sequence[View]) -> View | None:
    pixels = floats([by_id(numbered_like(view, views[0])) for view in views])
    ids = np.flatnonzero(np.isfinite(pixels[..., 0]).mean(axis=0) > 0.6)
    mean = replace(views[0], ids=ids, pixels=np.nanmean(pixels[:, ids], axis=0))
    return mean if mean.fixes_a_pose() else None


def _scatter(camera: Intrinsics, mean: View, views: Sequence[View]) -> Floats:
    """Returns the standard deviation of the views' poses, in millimetres and degrees."""
    if len(views) < 2:
        return np.zeros(2)
    centre = camera.locate(mean)
    poses = floats([camera.locate(numbered_like(view, mean), centre) for view in views])
    apart = displacements_mm(poses, centre, mean.points_m), angles_deg(poses, centre)
    return floats([rms(each) * np.sqrt(len(views) / (len(views) - 1)) for each in apart])
