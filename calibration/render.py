"""Simulated photographs of a board, with lens distortion, blur and sensor noise."""

from functools import lru_cache

import cv2
import numpy as np

from rig.calibration.board import Board
from rig.calibration.camera import Intrinsics
from rig.calibration.detect import Image
from rig.calibration.poses import Floats, floats, inverse, transform

_SQUARE_TEXELS = 120
_INK, _PAPER, _BACKGROUND = 30.0, 220.0, 110.0


@lru_cache(maxsize=4)
def _rays(camera: Intrinsics) -> Floats:
    pixels = floats(np.mgrid[: camera.width, : camera.height].T)
    return camera.rays(pixels.reshape(-1, 2)).reshape(camera.height, camera.width, 3)


@lru_cache(maxsize=16)
def _texture(board: Board, blur_texels: float) -> Image:
    """Returns the print, with a margin of one square."""
    shape = (board.rows + 3) * _SQUARE_TEXELS, (board.columns + 3) * _SQUARE_TEXELS
    texture = np.full(shape, _PAPER, np.float32)
    for left, top, side in floats(board.ink_mm()) / board.square_mm:
        edges = np.rint((floats([top, top + side, left, left + side]) + 1) * _SQUARE_TEXELS)
        y0, y1, x0, x1 = edges.astype(int)
        texture[y0:y1, x0:x1] = _INK
    return cv2.GaussianBlur(texture, (0, 0), blur_texels)


def render(
    board: Board, camera: Intrinsics, camera_from_board: Floats, blur_px: float = 0.8
) -> Image:
    """Returns the light on the sensor, as float grey levels. `expose` makes frames of it."""
    board_from_camera = inverse(camera_from_board)
    eye, rays = board_from_camera[:3, 3], cv2.transform(_rays(camera), board_from_camera[:3, :3])
    reach = -eye[2] / np.maximum(rays[..., 2], 1e-6)
    texels_per_m = 1000 * _SQUARE_TEXELS / board.square_mm
    origin = _SQUARE_TEXELS * (1 if board.dictionary else 2) - 0.5
    x, y = ((eye[i] + reach * rays[..., i]) * texels_per_m + origin for i in (0, 1))
    # Half a pixel of blur before sampling stands for the pixel's area, and prevents aliasing.
    distance_m = transform(camera_from_board, board.points_m)[:, 2].mean()
    texture = _texture(board, max(0.5, round(distance_m / camera.fx * texels_per_m) / 2))
    maps = x.astype(np.float32), y.astype(np.float32)
    sharp = cv2.remap(texture, *maps, cv2.INTER_LINEAR, borderValue=(_BACKGROUND,))
    return cv2.GaussianBlur(sharp, (0, 0), blur_px)


def expose(
    light: Image, random: np.random.Generator, noise: float = 3.0, gain: float = 1.0
) -> Image:
    """Returns a grey uint8 frame. `noise` is the standard deviation in grey levels."""
    grain = random.standard_normal(light.shape, np.float32)
    return np.asarray(np.clip(gain * light + noise * grain + 0.5, 0, 255), np.uint8)
