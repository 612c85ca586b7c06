"""Rendered views of a calibration board, with known answers."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rig.calibration.board import Board, parse_board
from rig.calibration.board_detection import BoardDetection, detect_mean
from rig.calibration.camera import Intrinsics
from rig.calibration.detect import Image, detect
from rig.calibration.drift import Drift, compare
from rig.calibration.hand_eye import fit_hand_eye
from rig.calibration.poses import Floats, difference, floats, from_quaternion, from_vector, inverse
from rig.calibration.render import expose, render
from rig.calibration.results import Fit, Mount

BOARD = parse_board("charuco:5x7:30:22:4X4_50")
CAMERA = Intrinsics(640, 480, 612, 610, 324, 236, (-0.12, 0.08, 0.001, -0.0008, 0))
DISTANCE_M = 0.6
FRAMES = 15
# holder_from_camera and carrier_from_board
TRUTH = {
    "wrist": (from_vector([0.2, -0.1, 1.5, 0.05, -0.03, 0.06]), from_vector([3, 0, 0, 0.4, 0, 0])),
    "fixed": (from_vector([2, 1, -0.4, 0.8, 0.2, 0.5]), from_vector([0.1, 0.3, 2, 0.02, 0, 0.1])),
}


def place(random: np.random.Generator, board: Board = BOARD, roll_deg: float = 60) -> Floats:
    """camera_from_board, anywhere in the image, about 0.6 m away and tilted up to 35 degrees."""
    tilt = np.radians(random.uniform(-35, 35, 2))
    centre_m = random.uniform((-0.16, -0.09, -0.05), (0.16, 0.09, 0.05)) + np.eye(3)[2] * DISTANCE_M
    roll = from_vector([0, 0, np.radians(random.uniform(-roll_deg, roll_deg)), 0, 0, 0])
    centred = from_vector([0, 0, 0, *-board.points_m.mean(axis=0)])
    return from_vector([*tilt, 0, *centre_m]) @ roll @ centred


def flange_for(camera_from_board: Floats, mount: Mount) -> Floats:
    holder_from_camera, carrier_from_board = TRUTH[mount]
    link = carrier_from_board @ inverse(holder_from_camera @ camera_from_board)
    return link if mount == "wrist" else inverse(link)


def photograph(
    seed: int, mount: Mount, count: int = 25
) -> tuple[dict[str, Image], dict[str, Floats]]:
    random = np.random.default_rng(seed)
    placed = {f"{index:03}.png": place(random) for index in range(count)}
    images = {name: expose(render(BOARD, CAMERA, at), random) for name, at in placed.items()}
    return images, {name: flange_for(at, mount) for name, at in placed.items()}


def matrix_of(fit: Fit[Any]) -> Floats:
    return from_quaternion(fit.result.translation_m, fit.result.quaternion_xyzw)


def hand_eye_trial(seed: int, mount: Mount) -> tuple[float, float]:
    """The error in mm and degrees, with the intrinsics estimated from the same views."""
    images, flanges = photograph(seed, mount)
    views = {name: view for name, image in images.items() if (view := detect(BOARD, image))}
    return difference(matrix_of(fit_hand_eye(views, flanges, mount)), TRUTH[mount][0])


def frames_of(camera_from_board: Floats, random: np.random.Generator) -> Iterator[Image]:
    """Returns one check's frames. Light and focus differ from day to day."""
    light = render(BOARD, CAMERA, camera_from_board, blur_px=random.uniform(0.6, 1.0))
    gain = random.uniform(0.7, 1.1)
    return (expose(light, random, gain=gain) for _ in range(FRAMES))


def detection(camera_from_board: Floats, random: np.random.Generator) -> BoardDetection:
    if not (seen := detect_mean(BOARD, CAMERA, frames_of(camera_from_board, random))):
        raise RuntimeError("the rendered board was not found")
    return seen


def drift_trial(seed: int) -> dict[str, Drift]:
    random = np.random.default_rng(seed)
    placed = place(random)
    direction, axis = (each / np.linalg.norm(each) for each in random.normal(size=(2, 3)))
    if seed % 4 == 0:  # a roll, the turn that moves the points least
        axis = floats([0, 0, 1])
    motions = {
        "unmoved": np.zeros(6),
        "4 mm": np.append(np.zeros(3), 0.004 * direction),
        "0.5 degrees": np.append(np.radians(0.5) * axis, np.zeros(3)),
    }
    baseline = detection(placed, random)
    return {
        name: compare(CAMERA, baseline, detection(from_vector(motion) @ placed, random))
        for name, motion in motions.items()
    }
