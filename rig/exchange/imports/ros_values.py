"""The numbers and pictures in ROS messages."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from rig.errors import RigError
from rig.exchange.imports.take import decoded

IMAGES = ("Image", "CompressedImage")
KINDS = {"PoseStamped": "pose", "TransformStamped": "pose", "WrenchStamped": "wrench", "Imu": "imu"}
PLAIN = ("Float32", "Float64", "Float32MultiArray", "Float64MultiArray")
# Bytes a pixel, and the way to RGB. OpenCV names a Bayer pattern by its second row.
_ENCODINGS = {
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "8UC3": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "mono8": (1, cv2.COLOR_GRAY2RGB),
    "8UC1": (1, cv2.COLOR_GRAY2RGB),
    **dict.fromkeys(("yuv422", "uyvy"), (2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), (2, cv2.COLOR_YUV2RGB_YUYV)),
    "bayer_rggb8": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr8": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg8": (1, cv2.COLOR_BayerGB2RGB),
}
_DEPTH_HEADER_BYTES = 12  # compressed_depth_image_transport puts its settings before the PNG


class UnsupportedError(RigError):
    """A kind of picture that an episode cannot hold as it is."""


def stamp_ns(message: Any) -> int:
    """0 where there is none."""
    header = getattr(message, "header", None)
    return int(header.stamp.sec * 10**9 + header.stamp.nanosec) if header else 0


def numbers(kind: str, message: Any) -> list[float]:
    """In the order of the usual columns of the stream's kind."""
    if kind in PLAIN:
        return list(np.ravel(message.data))
    if kind == "PoseStamped":
        parts = message.pose.position, message.pose.orientation
    elif kind == "TransformStamped":
        parts = message.transform.translation, message.transform.rotation
    elif kind == "WrenchStamped":
        parts = message.wrench.force, message.wrench.torque
    else:
        parts = message.linear_acceleration, message.angular_velocity
    return [getattr(part, axis) for part in parts for axis in "xyzw" if hasattr(part, axis)]


def picture(message: Any) -> NDArray[Any]:
    """RGB, or uint16 readings."""
    if hasattr(message, "format"):
        if "compressedDepth" in message.format:
            if not message.format.startswith("16UC1") or "rvl" in message.format:
                raise UnsupportedError(f"its format is {message.format!r}")
            return decoded(message.data[_DEPTH_HEADER_BYTES:], cv2.IMREAD_ANYDEPTH)
        if "26" in message.format:
            raise UnsupportedError(f"its format is {message.format!r}")
        image = decoded(message.data, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
        if image.dtype == np.uint16 and image.ndim == 2:
            return image
        return cv2.cvtColor(image, cv2.COLOR_BGR2RGB if image.ndim == 3 else cv2.COLOR_GRAY2RGB)
    rows = message.data.reshape(message.height, message.step)  # rows may be padded
    if message.encoding in ("16UC1", "mono16"):
        readings = np.ascontiguousarray(rows[:, : 2 * message.width])
        return readings.view(">u2" if message.is_bigendian else "<u2").astype(np.uint16)
    if message.encoding not in _ENCODINGS:
        raise UnsupportedError(f"its encoding is {message.encoding!r}")
    size, conversion = _ENCODINGS[message.encoding]
    image = np.asarray(rows[:, : size * message.width]).reshape(-1, message.width, size)
    return image if conversion is None else cv2.cvtColor(image, conversion)
