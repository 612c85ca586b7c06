"""The numbers in a message: joints, commands, poses, wrenches, or any field by its path."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rig.ros.messages import Message, MessageError, converts, nanoseconds, type_of
from rig.settings import nearest
from rig.streams import MAX_VALUES, Kind

# The field that holds what a standard message is about.
_PAYLOAD = {
    "JointState": "position",
    "PoseStamped": "pose",
    "PoseWithCovariance": "pose",
    "PoseWithCovarianceStamped": "pose",
    "Odometry": "pose",
    "TransformStamped": "transform",
    "WrenchStamped": "wrench",
    "TwistStamped": "twist",
}
# The two vectors that make up the usual columns of a kind of stream.
_HALVES: dict[str, tuple[Kind, str, str]] = {
    "Pose": ("pose", "position", "orientation"),
    "Transform": ("pose", "translation", "rotation"),
    "Wrench": ("wrench", "force", "torque"),
    "Imu": ("imu", "linear_acceleration", "angular_velocity"),
}
_NOT_MEASURED = ("Header", "Time", "MultiArrayLayout")


class Numbers(NamedTuple):
    values: NDArray[np.float64]
    kind: Kind = "vector"
    joints: tuple[str, ...] = ()
    """The joint of each value, where the message names them."""
    fields: tuple[str, ...] = ()
    """The path of each value, where they come from several fields."""
    after_ns: int = 0
    """How long after the message's time a later point of a trajectory is due."""


@converts
def numbers_of(message: Message, path: str = "") -> list[Numbers]:
    """One sample, or one for each point of a trajectory, from the message or a field of it."""
    joints = _joint_names(message)
    steps = re.findall(r"[^.\[\]\s]+", path)
    while steps or type_of(message) in _PAYLOAD:
        step = steps.pop(0) if steps else _PAYLOAD[type_of(message)]
        message = _field(message, step)
        joints = _joint_names(message) or joints
        if step in ("position", "positions") and not steps and not type_of(message):
            return [_array(message, joints, "joints")]
    if type_of(message) == "JointTrajectory":
        return _trajectory(message, joints)
    if type_of(message) in _HALVES:
        kind, *halves = _HALVES[type_of(message)]
        axes = [vars(getattr(message, half)) for half in halves]
        values = [half[axis] for half in axes for axis in "xyzw" if axis in half]
        return [Numbers(np.array(values, np.float64), kind)]
    return [_flattened(message, joints)]


def _field(message: Message, step: str) -> Any:
    if isinstance(message, list | np.ndarray):
        if not (step.removeprefix("-").isdecimal() and -len(message) <= int(step) < len(message)):
            raise MessageError(
                f"has no [{step}] in an array of {len(message)}", "correct the field"
            )
        return message[int(step)]
    fields = vars(message) if type_of(message) else {}
    if step not in fields:
        advice = nearest(step, fields) if fields else "shorten the path"
        raise MessageError(f"has no field {step!r}", advice)
    return fields[step]


def _joint_names(message: Message) -> tuple[str, ...]:
    for key in ("joint_names", "name", "names"):
        names = getattr(message, key, None)
        if isinstance(names, list) and all(isinstance(name, str) for name in names):
            return tuple(names)
    return ()


def _array(numbers: Any, joints: tuple[str, ...], kind: Kind = "vector") -> Numbers:
    values = np.array(numbers, np.float64, ndmin=1)
    if len(values) > MAX_VALUES:
        raise MessageError(f"has over {MAX_VALUES} numbers in a message", "name a field of it")
    # A field that was left empty, such as `effort`, still tells whose message it is.
    if joints and not len(values):
        values = np.full(len(joints), np.nan)
    return Numbers(values, kind, joints if len(set(joints)) == len(joints) == len(values) else ())


def _trajectory(message: Message, joints: tuple[str, ...]) -> list[Numbers]:
    """The first point is the command at once, and each later one when it is due."""
    points: list[Numbers] = []
    for point in message.points:
        if not len(point.positions):
            raise MessageError(
                "commands no positions", "name a field, such as points[0].velocities"
            )
        after_ns = nanoseconds(point.time_from_start) if points else 0
        if not points or after_ns > points[-1].after_ns:
            points.append(_array(point.positions, joints, "joints")._replace(after_ns=after_ns))
    return points


def _flattened(message: Message, joints: tuple[str, ...]) -> Numbers:
    leaves = list(_leaves(message, "", joints))
    if not leaves:
        raise MessageError("holds no numbers")
    if len(leaves) == 1:
        _, numbers, joints = leaves[0]
        if layout := getattr(message, "layout", None):
            numbers = numbers[layout.data_offset :]
        elif np.isscalar(numbers) and isinstance(name := getattr(message, "name", None), str):
            joints = (name,) if name else ()  # Interbotix's command for one joint
        return _array(numbers, joints)
    parts = [_array(numbers, joints) for _, numbers, joints in leaves]
    fields: list[str] = []
    for (path, numbers, _), part in zip(leaves, parts, strict=True):
        items = part.joints or range(len(part.values))
        fields += [path] if np.isscalar(numbers) else [f"{path}[{item}]" for item in items]
    return _array(np.concatenate([part.values for part in parts]), ())._replace(fields=(*fields,))


def _leaves(
    node: Any, path: str, joints: tuple[str, ...]
) -> Iterator[tuple[str, Any, tuple[str, ...]]]:
    """The path and content of each numeric field, and the joint names nearest to it."""
    if isinstance(node, list):
        for index, item in enumerate(node):
            yield from _leaves(item, f"{path}[{index}]", joints)
    elif type_of(node):
        if type_of(node) not in _NOT_MEASURED:
            joints = _joint_names(node) or joints
            for name, child in vars(node).items():
                if name != "structure_needs_at_least_one_member":
                    yield from _leaves(child, f"{path}.{name}".lstrip("."), joints)
    elif not isinstance(node, str):
        yield path, node, joints if isinstance(node, np.ndarray) else ()


def in_order(numbers: Numbers, names: Sequence[str]) -> NDArray[np.float64] | None:
    """The values of `names`, or all of them if the message names none. None if it lacks a joint."""
    named = numbers.joints or numbers.fields
    if set(names) <= set(named):
        return numbers.values[[named.index(name) for name in names]]
    return None if numbers.joints else numbers.values
