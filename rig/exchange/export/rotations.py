"""Poses as the columns of a vector: a position, and then a rotation in one of its forms."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from rig.calibration.poses import Floats

POSITION = ("x", "y", "z")


class RotationForm(NamedTuple):
    names: tuple[str, ...]
    unit: str
    text: str
    encode: Callable[[Rotation], Floats]
    decode: Callable[[Floats], Rotation]


def _to_rows(rotation: Rotation) -> Floats:
    return np.asarray(rotation.as_matrix()[:, :2].reshape(-1, 6))


def _from_rows(rows: Floats) -> Rotation:
    first, second = rows[:, :3], rows[:, 3:]
    return Rotation.from_matrix(np.stack([first, second, np.cross(first, second)], axis=1))


FORMS = {
    "rotvec": RotationForm(
        ("wx", "wy", "wz"), "rad", "a rotation vector", Rotation.as_rotvec, Rotation.from_rotvec
    ),
    "quaternion": RotationForm(
        ("qx", "qy", "qz", "qw"),
        "",
        "a quaternion with qw >= 0",
        lambda rotation: rotation.as_quat(canonical=True),
        Rotation.from_quat,
    ),
    "6d": RotationForm(
        ("r11", "r12", "r13", "r21", "r22", "r23"),
        "",
        "the first two rows of the rotation matrix",
        _to_rows,
        _from_rows,
    ),
}
