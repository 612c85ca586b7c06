"""Samples as ROS 2 messages."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rig.errors import import_extra
from rig.exchange.export.intrinsics import ROS_MODELS, ReportedIntrinsics
from rig.streams import StreamSpec

_typesys = import_extra("rosbags.typesys", "mcap", "ros")
TYPES = _typesys.get_typestore(_typesys.Stores.ROS2_HUMBLE)
_VIDEO = "foxglove_msgs/msg/CompressedVideo"
_VIDEO_FIELDS = "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format"
TYPES.register(_typesys.get_types_from_msg(_VIDEO_FIELDS, _VIDEO))
_USUAL = {kind: StreamSpec.model_validate({"kind": kind}) for kind in ("pose", "wrench", "imu")}


def _new(kind: str, *fields: Any) -> Any:
    return TYPES.types[kind.replace("/", "/msg/")](*fields)


def _time(t_ns: int) -> Any:
    return _new("builtin_interfaces/Time", *divmod(t_ns, 10**9))


def _header(t_ns: int, frame_id: str) -> Any:
    return _new("std_msgs/Header", _time(t_ns), frame_id)


def is_joint_state(spec: StreamSpec) -> bool:
    """Whether it fits no other message. JointState alone has a time and free names."""
    usual = _USUAL.get(spec.kind)
    fits = usual and (usual.names, usual.units) == (spec.names, spec.units)
    return not fits and not spec.is_image


def numbers(t_ns: int, frame_id: str, spec: StreamSpec, values: NDArray[Any]) -> Any:
    header = _header(t_ns, frame_id)
    if is_joint_state(spec):
        return _new("sensor_msgs/JointState", header, spec.names, values, values[:0], values[:0])
    if spec.kind == "pose":
        position = _new("geometry_msgs/Point", *values[:3])
        pose = _new("geometry_msgs/Pose", position, _new("geometry_msgs/Quaternion", *values[3:]))
        return _new("geometry_msgs/PoseStamped", header, pose)
    linear, angular = (_new("geometry_msgs/Vector3", *half) for half in values.reshape(2, 3))
    if spec.kind == "wrench":
        wrench = _new("geometry_msgs/Wrench", linear, angular)
        return _new("geometry_msgs/WrenchStamped", header, wrench)
    # A covariance that begins with -1 means no such estimate; one of zeros is unknown.
    absent = _new("geometry_msgs/Quaternion", 0, 0, 0, 1), np.array([-1.0, *[0] * 8])
    return _new("sensor_msgs/Imu", header, *absent, angular, np.zeros(9), linear, np.zeros(9))


def video(t_ns: int, frame_id: str, packet: bytes) -> Any:
    content = np.frombuffer(packet, np.uint8)
    return _new("foxglove_msgs/CompressedVideo", _time(t_ns), frame_id, content, "h264")


def image(t_ns: int, frame_id: str, spec: StreamSpec, pixels: NDArray[Any]) -> Any:
    encoding = "rgb8" if spec.kind == "color" else "16UC1"
    if spec.scale_m and spec.scale_m != 0.001:  # in ROS, 16 bits mean millimetres
        encoding, pixels = "32FC1", np.where(pixels, pixels * spec.scale_m, np.nan).astype("<f4")
    shape = spec.height, spec.width, encoding, 0, pixels[0].nbytes
    return _new("sensor_msgs/Image", _header(t_ns, frame_id), *shape, pixels.ravel().view(np.uint8))


def camera_info(t_ns: int, frame_id: str, intrinsics: ReportedIntrinsics) -> Any:
    matrix = np.array(
        [[intrinsics.fx, 0, intrinsics.cx], [0, intrinsics.fy, intrinsics.cy], [0, 0, 1.0]]
    )
    # An empty name says that the distortion is unknown; readers refuse a name that is not ROS's.
    model, count = ROS_MODELS.get(intrinsics.model, ("", 0))
    coefficients = np.array([*intrinsics.coeffs, *[0] * count][:count], np.float64)
    return _new(
        "sensor_msgs/CameraInfo",
        _header(t_ns, frame_id),
        intrinsics.height,
        intrinsics.width,
        model,
        coefficients,
        matrix.ravel(),
        np.eye(3).ravel(),
        np.column_stack([matrix, np.zeros(3)]).ravel(),
        0,
        0,
        _new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False),
    )
