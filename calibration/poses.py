"""Rigid poses as 4x4 matrices in metres. `a_from_b` maps points in frame b into frame a."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation

Floats = NDArray[np.float64]


def floats(values: ArrayLike) -> Floats:
    return np.array(values, dtype=np.float64)


def pose(rotation: ArrayLike, translation_m: ArrayLike) -> Floats:
    turn = floats(rotation)
    result = np.tile(np.eye(4), (*turn.shape[:-2], 1, 1))
    result[..., :3, :3], result[..., :3, 3] = turn, floats(translation_m)
    return result


def from_vector(vector: ArrayLike) -> Floats:
    """Takes a rotation vector in radians followed by a translation."""
    values = floats(vector)
    return pose(Rotation.from_rotvec(values[..., :3]).as_matrix(), values[..., 3:])


def to_vector(a_from_b: Floats) -> Floats:
    return np.concatenate([Rotation.from_matrix(a_from_b[:3, :3]).as_rotvec(), a_from_b[:3, 3]])


def from_quaternion(translation_m: ArrayLike, quaternion_xyzw: ArrayLike) -> Floats:
    return pose(Rotation.from_quat(floats(quaternion_xyzw)).as_matrix(), translation_m)


def to_quaternion(a_from_b: Floats) -> tuple[list[float], list[float]]:
    """Returns the arguments of `from_quaternion`."""
    quaternion = Rotation.from_matrix(a_from_b[:3, :3]).as_quat(canonical=True)
    return a_from_b[:3, 3].tolist(), quaternion.tolist()


def inverse(poses: Floats) -> Floats:
    return floats(np.linalg.inv(poses))


def transform(poses: Floats, points_m: Floats) -> Floats:
    """Maps points (N, 3) through one pose or a stack of poses."""
    moved: Floats = points_m @ np.swapaxes(poses[..., :3, :3], -1, -2) + poses[..., None, :3, 3]
    return moved


def angles_deg(first: Floats, second: Floats) -> Floats:
    """Returns the rotation between poses, or between stacks of them."""
    chord = np.linalg.norm(first[..., :3, :3] - second[..., :3, :3], axis=(-2, -1))
    return floats(np.degrees(2 * np.arcsin(np.minimum(chord / np.sqrt(8), 1))))


def displacements_mm(first: Floats, second: Floats, points_m: Floats) -> Floats:
    """Returns the RMS distance between the points as two poses (or stacks) place them."""
    apart_m = transform(first, points_m) - transform(second, points_m)
    return floats(1000 * np.sqrt((apart_m**2).sum(axis=-1).mean(axis=-1)))


def difference(first: Floats, second: Floats) -> tuple[float, float]:
    """Returns how far apart two poses are, in millimetres and degrees."""
    apart_mm = displacements_mm(first, second, np.zeros((1, 3)))
    return float(apart_mm), float(angles_deg(first, second))


def mean_pose(poses: Floats) -> Floats:
    rotation = Rotation.from_matrix(poses[:, :3, :3]).mean()
    return pose(rotation.as_matrix(), poses[:, :3, 3].mean(axis=0))


def rms(values: ArrayLike) -> float:
    return float(np.sqrt(np.mean(floats(values) ** 2)))


def rms_length(vectors: Floats) -> float:
    return rms(np.linalg.norm(vectors, axis=-1))
