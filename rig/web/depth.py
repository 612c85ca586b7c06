"""Depth in colour: red when near, blue when far, and black where there is no reading."""

import cv2
import numpy as np

from rig.episode.h264 import Image

_FARTHEST_SHADE = 25  # the colour map's first shades are too like black
_COLOURS = cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_TURBO).reshape(256, 1, 3)
_COLOURS[0] = 0


def depth_range(readings: Image) -> tuple[float, float]:
    """Returns where most readings lie, in their own unit."""
    near, far = np.percentile(readings[readings > 0], [2, 98]) if readings.any() else (0, 1)
    return float(near), float(max(far, near + 1))


def paint_depth(depth: Image, near: float, far: float) -> Image:
    """Returns a BGR picture. `near` and `far` are in the unit of the readings."""
    slope = (_FARTHEST_SHADE - 255) / (far - near)
    shades = cv2.addWeighted(depth, slope, depth, 0, 255 - slope * near, dtype=cv2.CV_8U)
    return cv2.applyColorMap(np.maximum(shades, _FARTHEST_SHADE) * (depth > 0), _COLOURS)
