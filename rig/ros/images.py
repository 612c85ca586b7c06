"""The pictures in messages, as RGB or as counts of depth, and their cameras' intrinsics."""

import re
import struct
from typing import Any, NamedTuple

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from rig.ros.messages import MalformedError, Message, MessageError, converts, stamp_ns, type_of
from rig.streams import MAX_SIDE_PX

IMAGE_TYPES = ("Image", "CompressedImage", "CompressedVideo", "FFMPEGPacket")
MILLIMETRE_M = 0.001
"""The unit of 16-bit depth in ROS (REP 118)."""

# Bytes a pixel, and the way to RGB. OpenCV names a Bayer pattern by its second row.
_COLOR_ENCODINGS = {
    "rgb8": (3, None),
    **dict.fromkeys(("bgr8", "8uc3"), (3, cv2.COLOR_BGR2RGB)),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    **dict.fromkeys(("bgra8", "8uc4"), (4, cv2.COLOR_BGRA2RGB)),
    **dict.fromkeys(("mono8", "8uc1"), (1, cv2.COLOR_GRAY2RGB)),
    **dict.fromkeys(("yuv422", "uyvy"), (2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), (2, cv2.COLOR_YUV2RGB_YUYV)),
    "bayer_rggb8": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr8": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg8": (1, cv2.COLOR_BayerGB2RGB),
}
_DEPTH_ENCODINGS = {"16uc1": "u2", "mono16": "u2", "32fc1": "f4", "64fc1": "f8"}
_VIDEO_CODECS = {"264|avc": "h264", "265|hevc": "hevc", "vp9": "vp9", "av1": "libdav1d"}
# compressed_depth_image_transport puts this before the PNG: a format, and two terms of a quotient.
_DEPTH_HEADER = struct.Struct("<4xff")
_PNG = b"\x89PNG"
_LENS_MODELS = {"": "none", "plumb_bob": "brown_conrady", "equidistant": "kannala_brandt4"}


class Picture(NamedTuple):
    stamp_ns: int
    pixels: NDArray[Any]
    """RGB, or uint16 counts of depth."""


@converts
def encoding_of(message: Message) -> str:
    return str(message.format if hasattr(message, "format") else message.encoding)


def video_codec(message: Message) -> str | None:
    """FFmpeg's name of the codec, if a picture depends on the messages before it."""
    encoding = "" if type_of(message) == "Image" else encoding_of(message).lower()
    return next((name for words, name in _VIDEO_CODECS.items() if re.search(words, encoding)), None)


class ImageDecoder:
    """Decodes the messages of one topic, in order. Depth in metres becomes counts of `scale_m`."""

    def __init__(self, scale_m: float = MILLIMETRE_M) -> None:
        self._scale_m = scale_m
        self._codecs: dict[str, Any] = {}

    @converts
    def decode(self, message: Message) -> list[Picture]:
        """One picture; of video, those that the message completes, each with its own stamp."""
        if type_of(message) == "Image":
            return [Picture(stamp_ns(message), self._raw(message))]
        if video_codec(message):
            frames = self.video_frames(message, stamp_ns(message))
            return [Picture(frame.pts or 0, rgb_of(frame)) for frame in frames]
        content = message.data.tobytes()
        if content.startswith(b"\xff\xd8"):
            pixels = rgb_of(self._still("mjpeg", content))
        else:
            pixels = self._png(message.format, content)
        # image_transport says "compressed bgr8" unless the codec was given RGB as it is.
        if pixels.ndim == 3 and re.search(r";.*compressed rgb", message.format):
            pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
        return [Picture(stamp_ns(message), pixels)]

    @converts
    def video_frames(self, message: Message, pts: int) -> list[av.VideoFrame]:
        """The frames that the message completes. Its own will come with this `pts`."""
        packet, codec = av.Packet(message.data.tobytes()), video_codec(message)
        packet.pts = pts
        return self._frames(codec, packet) if codec and packet.size else []

    def flush(self) -> list[av.VideoFrame]:
        """The frames that a video's decoder still holds after the last message."""
        return [frame for codec in self._codecs for frame in self._frames(codec, None)]

    def _raw(self, message: Message) -> NDArray[Any]:
        width, height, encoding = message.width, message.height, message.encoding.lower()
        if encoding in _DEPTH_ENCODINGS:
            dtype = np.dtype("<>"[bool(message.is_bigendian)] + _DEPTH_ENCODINGS[encoding])
            size = dtype.itemsize
        elif encoding in _COLOR_ENCODINGS:
            size, conversion = _COLOR_ENCODINGS[encoding]
        else:
            raise MessageError(
                f"has the encoding {message.encoding!r:.40}, which is not colour or depth"
            )
        # Rows may be padded; and some publishers leave `step` at 0, or give it in pixels.
        if min(width, height) < 2 or len(message.data) // height < size * width:
            raise MalformedError(f"has {len(message.data)} bytes for {width}x{height} {encoding}")
        step = message.step if message.step >= size * width else size * width
        rows = message.data[: height * step].reshape(height, step)[:, : size * width]
        if encoding in _DEPTH_ENCODINGS:
            depth = np.ascontiguousarray(rows).view(dtype)
            return depth.astype(np.uint16, copy=False) if size == 2 else self._counts(depth)
        image: NDArray[Any] = rows.reshape(height, width, size)
        try:
            return image if conversion is None else cv2.cvtColor(image, conversion)
        except cv2.error:
            raise MessageError(f"has a size that {encoding} cannot have") from None

    def _counts(self, depth_m: NDArray[Any]) -> NDArray[np.uint16]:
        with np.errstate(all="ignore"):
            counts = np.rint(depth_m / self._scale_m)
        fits = (counts >= 0) & (counts <= 0xFFFF)  # else 0, which is no reading
        return np.asarray(np.where(fits, counts, 0), np.uint16)

    def _png(self, encoding: str, content: bytes) -> NDArray[Any]:
        is_depth = "compressedDepth" in encoding and not content.startswith(_PNG)
        png = content[_DEPTH_HEADER.size :] if is_depth else content
        if not png.startswith(_PNG):
            raise MessageError(f"has a picture of {encoding!r:.60} that is no JPEG, PNG or video")
        frame = self._still("png", png)
        if frame.format.name != "gray16be":
            return rgb_of(frame)
        counts: NDArray[Any] = frame.to_ndarray().astype(np.uint16)
        if not (is_depth and encoding.startswith("32FC1")):
            return counts
        numerator, offset = _DEPTH_HEADER.unpack_from(content)
        with np.errstate(all="ignore"):
            return self._counts(np.where(counts, numerator / (counts - offset), np.nan))

    def _still(self, codec: str, content: bytes) -> av.VideoFrame:
        packet = av.Packet(content)
        packet.is_keyframe = True  # or FFmpeg adds a PNG to the one before
        return self._frames(codec, packet)[0]

    def _frames(self, codec: str, packet: av.Packet[Any] | None) -> list[av.VideoFrame]:
        """OpenCV would log each frame of some webcams, and fill a damaged one with grey."""
        if codec not in self._codecs:
            context = self._codecs[codec] = av.CodecContext.create(codec, "r")
            context.thread_count = 1  # threads would delay frames
            context.options = {"err_detect": "explode", "max_pixels": str(MAX_SIDE_PX**2)}
        try:
            frames: list[av.VideoFrame] = self._codecs[codec].decode(packet)
        except av.FFmpegError:
            raise MalformedError("has a picture that does not decode") from None
        return frames


def rgb_of(frame: av.VideoFrame) -> NDArray[Any]:
    return np.ascontiguousarray(frame.to_ndarray(format="rgb24", threads=1))


@converts
def intrinsics_of(info: Message, image_topic: str) -> dict[str, Any] | None:
    """A `CameraInfo` as the stream's fact `intrinsics`; None if the camera is not calibrated."""
    fields = {name.lower(): value for name, value in vars(info).items()}  # ROS 1 has K, D and P
    matrix, coeffs = np.reshape(fields["k"], (3, 3)), np.array(fields["d"], float).tolist()
    model = info.distortion_model.lower().replace(" ", "_")
    if re.search(r"/image_rect(_color)?(/|$)", image_topic):  # image_proc has undistorted it
        matrix, coeffs = np.reshape(fields["p"], (3, 4)), []
    if not (matrix[0, 0] > 0 and np.isfinite([*matrix.flat, *coeffs]).all()):
        return None
    if not any(coeffs):
        model, coeffs = "none", [0.0] * 5
    elif model == "rational_polynomial" and not any(coeffs[5:]):
        model, coeffs = "plumb_bob", coeffs[:5]
    # The calibration is of the whole sensor, and the picture may be a binned part of it.
    bin_x, bin_y, roi = info.binning_x or 1, info.binning_y or 1, info.roi
    return {
        "width": (roi.width or info.width) // bin_x,
        "height": (roi.height or info.height) // bin_y,
        "fx": float(matrix[0, 0]) / bin_x,
        "fy": float(matrix[1, 1]) / bin_y,
        "cx": float(matrix[0, 2] - roi.x_offset) / bin_x,
        "cy": float(matrix[1, 2] - roi.y_offset) / bin_y,
        "model": _LENS_MODELS.get(model, model),
        "coeffs": coeffs,
    }
