"""The closed form of hand-eye, and what it tells about mistaken input.

Both mounts close one chain. The camera is bolted to a `holder` and the board to a `carrier`
(flange and base for a wrist camera, the reverse for a fixed one), so in every view

    carrier_from_holder @ holder_from_camera @ camera_from_board = carrier_from_board
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from rig.calibration.board import Board
from rig.calibration.errors import CalibrationError
from rig.calibration.poses import (
    Floats,
    displacements_mm,
    floats,
    from_quaternion,
    inverse,
    mean_pose,
    pose,
)
from rig.calibration.results import Mount

MIN_SWING_DEG = 3.0
_UNITS = {"millimetres": 0.001, "centimetres": 0.01, "inches": 0.0254}


@dataclass(frozen=True, eq=False)
class Chain:
    holder_from_camera: Floats
    carrier_from_board: Floats
    scale: float = 1.0  # by which the arm's positions were multiplied

    def misses_mm(self, links: Floats, camera_from_board: Floats, board: Board) -> Floats:
        scaled = links.copy()
        scaled[:, :3, 3] *= self.scale
        placed = scaled @ self.holder_from_camera @ camera_from_board
        return displacements_mm(placed, self.carrier_from_board, board.points_m)


def links_of(base_from_flange: Floats, mount: Mount) -> Floats:
    """Returns carrier_from_holder for each view."""
    return base_from_flange if mount == "wrist" else inverse(base_from_flange)


def swing(poses: Floats) -> tuple[Floats, Floats]:
    """Returns the RMS swing in degrees of three axes, widest first, and the axis that swung least.

    An offset along an axis that never swings looks the same in every view, so it cannot be found.
    """
    changes = (poses[:, :3, :3] - poses[:, :3, :3].mean(axis=0)).reshape(-1, 3)
    _, sizes, axes = np.linalg.svd(changes, full_matrices=False)
    return floats(np.degrees(sizes / np.sqrt(len(poses)))), floats(axes[-1])


def require_motion(base_from_flange: Floats) -> None:
    swings_deg, axis = swing(base_from_flange)
    if swings_deg[-1] >= MIN_SWING_DEG:
        return
    motion = f"turned about one axis only (near its {'xyz'[np.abs(axis).argmax()]})"
    if swings_deg[0] < 2 * MIN_SWING_DEG:
        motion = "hardly turned"
    raise CalibrationError(
        f"this motion cannot determine the camera's position: the flange {motion}; add views "
        "with it rotated by 20 degrees or more about at least two different axes"
    )


def closed_form(links: Floats, camera_from_board: Floats, free_scale: bool = False) -> Chain:
    """Solves the rotation by Shah's method, then the translation by least squares."""
    arm, seen = links[:, :3, :3], camera_from_board[:, :3, :3]
    product = np.einsum("nij,nkl->iljk", arm, seen).reshape(9, 9)
    rough = np.linalg.svd(product)[2][0].reshape(3, 3)
    left, _, right = np.linalg.svd(rough)
    rotation = left @ right * np.sign(np.linalg.det(left @ right))
    columns = [arm, np.broadcast_to(-np.eye(3), arm.shape)]
    known = -arm @ rotation @ camera_from_board[:, :3, 3:]
    if free_scale:
        columns.append(links[:, :3, 3:])
    else:
        known -= links[:, :3, 3:]
    system = np.concatenate(columns, axis=2).reshape(3 * len(arm), -1)
    solved = np.linalg.lstsq(system, known.ravel())[0]
    holder_from_camera = pose(rotation, solved[:3])
    facing = mean_pose(links @ holder_from_camera @ camera_from_board)[:3, :3]
    scale = float(solved[6]) if free_scale else 1.0
    return Chain(holder_from_camera, pose(facing, solved[3:6]), scale)


def consensus(
    links: Floats, camera_from_board: Floats, board: Board, free_scale: bool = False
) -> tuple[Chain, Floats]:
    """Returns the closed form of least median error, and each view's error in mm."""
    random, count = np.random.default_rng(0), len(links)

    def attempt(chosen: np.ndarray) -> tuple[Chain, Floats]:
        chain = closed_form(links[chosen], camera_from_board[chosen], free_scale)
        return chain, chain.misses_mm(links, camera_from_board, board)

    subsets = [np.arange(count), *(random.permutation(count)[:5] for _ in range(40))]
    _, misses_mm = min(map(attempt, subsets), key=lambda tried: float(np.median(tried[1])))
    return attempt(np.flatnonzero(misses_mm <= 5 * np.median(misses_mm)))


def refuse_mistakes(
    base_from_flange: Floats, camera_from_board: Floats, board: Board, mount: Mount
) -> None:
    """Raises where another reading of the input fits far better, or where none fits."""

    def reading(poses: Floats, as_mount: Mount, free_scale: bool = True) -> tuple[float, float]:
        links = links_of(poses, as_mount)
        chain, misses_mm = consensus(links, camera_from_board, board, free_scale)
        return float(np.median(misses_mm)), chain.scale

    other: Mount = "fixed" if mount == "wrist" else "wrist"
    positions = base_from_flange[:, :3, 3]
    quaternions = Rotation.from_matrix(base_from_flange[:, :3, :3]).as_quat()

    mistakes = {
        f"the mount is probably {other}, not {mount}; or else the poses are inverted (they must "
        "be the flange in the base frame)": reading(base_from_flange, other),
        "the quaternions are probably in the order w, x, y, z; name the columns to match": reading(
            from_quaternion(positions, np.roll(quaternions, -1, axis=1)), mount
        ),
        "the rotations are probably inverted; give the flange in the base frame": reading(
            from_quaternion(positions, quaternions * (-1, -1, -1, 1)), mount
        ),
    }
    miss_mm, scale = reading(base_from_flange, mount)
    given_mm, _ = reading(base_from_flange, mount, free_scale=False)
    likeliest = min(mistakes, key=lambda text: mistakes[text][0])
    if mistakes[likeliest][0] < miss_mm / 2:
        raise CalibrationError(
            f"the views disagree by {given_mm:.0f} mm: {likeliest}. "
            f"Read that way, they agree to {mistakes[likeliest][0]:.1f} mm"
        )
    distance_mm = 1000 * np.median(np.linalg.norm(camera_from_board[:, :3, 3], axis=1))
    # A scale that is 1% off moves the answer by 1% of the distance, yet hardly widens the spread.
    rescaled = any(
        abs(scale - 1) > off and miss_mm < given_mm / gain for off, gain in ((0.015, 2), (0.004, 4))
    )
    if rescaled and scale > 0 and miss_mm < 0.08 * distance_mm:
        for unit, size_m in _UNITS.items():
            if 0.8 < scale / size_m < 1.25:
                raise CalibrationError(f"the positions are probably in {unit}; give them in metres")
        raise CalibrationError(
            f"the arm moved {1 / scale:.3g} times as far as the images show: the board's squares "
            f"are probably {board.square_mm / scale:.1f} mm, not {board.square_mm:g} mm. Measure "
            "the print; if it is right, check the poses' unit (metres) and the intrinsics"
        )
    if given_mm > 0.08 * distance_mm:
        raise CalibrationError(
            f"the views disagree by {given_mm:.0f} mm, so the poses do not match the images; check "
            "that each pose belongs to its image, is the flange in the base frame in metres, and "
            "that neither the board nor the camera slipped"
        )
