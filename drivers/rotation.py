"""Turns a camera's pictures clockwise by quarter turns, and its geometry with them.

The camera's frame (x right, y down, z ahead) turns with the picture, so one quarter turn takes the
point (x, y, z) to (-y, x, z).
"""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from rig.drivers.camera_model import DeviceIntrinsics

_QUARTER_TURN = np.array([[0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])


def rotated_image(image: NDArray[Any], quarters: int) -> NDArray[Any]:
    """Turns a depth, YUYV or RGB image."""
    if image.ndim == 2:
        return np.rot90(image, -quarters)
    if image.shape[2] == 3:
        import cv2  # the environment of the RealSense SDK has none, and needs none

        codes = cv2.ROTATE_90_CLOCKWISE, cv2.ROTATE_180, cv2.ROTATE_90_COUNTERCLOCKWISE
        return cv2.rotate(image, codes[quarters - 1])
    luma = np.rot90(image[..., 0], -quarters)
    turned = np.empty((*luma.shape, 2), np.uint8)
    turned[..., 0] = luma
    for first in (0, 1):  # U and V take turns along a row, each for two pixels
        chroma = image[:, first::2, 1].repeat(2, axis=1)
        turned[:, first::2, 1] = np.rot90(chroma, -quarters)[:, ::2]
    return turned


def rotated_intrinsics(own: DeviceIntrinsics, quarters: int) -> DeviceIntrinsics:
    for _ in range(quarters):
        coeffs = own.coeffs
        if own.model.endswith("brown_conrady"):  # the other models are purely radial
            k1, k2, p1, p2, k3 = coeffs
            coeffs = [k1, k2, p2, -p1, k3]
        center = own.height - 1 - own.cy, own.cx
        own = DeviceIntrinsics(own.height, own.width, own.fy, own.fx, *center, own.model, coeffs)
    return own


def rotated_info(info: dict[str, Any], quarters: int) -> dict[str, Any]:
    """Returns a stream's `info` with the geometry of the turned picture."""
    info = dict(info)
    if "intrinsics" in info:
        own = msgspec.convert(info["intrinsics"], DeviceIntrinsics)
        info["intrinsics"] = msgspec.to_builtins(rotated_intrinsics(own, quarters))
    if "color_from_depth" in info:
        turn = np.linalg.matrix_power(_QUARTER_TURN, quarters)
        info["color_from_depth"] = (turn @ info["color_from_depth"] @ turn.T).tolist()
    return info
