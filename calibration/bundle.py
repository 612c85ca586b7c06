"""Least squares on the reprojection error of many views."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import least_squares
from scipy.sparse import csr_array

from rig.calibration.camera import Intrinsics
from rig.calibration.detect import View
from rig.calibration.poses import Floats, floats, from_vector


class Corners:
    """The corners of many views in flat arrays, so that one evaluation is a few NumPy calls."""

    def __init__(self, views: Sequence[View]) -> None:
        self.view = np.repeat(np.arange(len(views)), [len(view.ids) for view in views])
        self.points_m = np.concatenate([view.points_m for view in views])
        self.pixels = np.concatenate([view.pixels for view in views])

    def misses_px(
        self, camera: Intrinsics, camera_from_board: Floats, bend_m: Floats | float = 0.0
    ) -> Floats:
        poses = camera_from_board[self.view]
        turned_m = np.einsum("nij,nj->ni", poses[:, :3, :3], self.points_m + bend_m)
        return camera.project(turned_m + poses[:, :3, 3]) - self.pixels


def adjust(
    misses_px: Callable[[Floats, Floats], Floats], shared: int, boards: Floats, view: np.ndarray
) -> tuple[Floats, Floats]:
    """Fits `shared` parameters, which start at zero, along with the board's pose in each view.

    `misses_px(parameters, boards)` gives a row for each corner, and `view` the view of each row.
    Returns the parameters and the remaining misses.
    """

    def residuals(steps: Floats) -> Floats:
        moved = boards @ from_vector(steps[shared:].reshape(-1, 6))
        return misses_px(steps[:shared], moved).ravel()

    # A board pose touches its own view alone, so all of them are differentiated at once.
    own = np.repeat(np.repeat(view, 2)[:, None] == np.arange(len(boards)), 6, axis=1)
    solved = least_squares(
        residuals,
        np.zeros(shared + 6 * len(boards)),
        jac_sparsity=csr_array(np.column_stack([np.ones((len(own), shared), bool), own])),
        x_scale="jac",
        ftol=1e-5,
        max_nfev=30,
        tr_options={"atol": 1e-9, "btol": 1e-9, "maxiter": 1000},
    )
    return floats(solved.x[:shared]), floats(solved.fun).reshape(-1, 2)
