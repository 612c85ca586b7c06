"""Camera formats: converting them, and measuring each frame once on a thumbnail."""

from collections.abc import Callable

import cv2
import numpy as np

from rig.episode import h264
from rig.episode.h264 import Image
from rig.episode.layout import FrameStats
from rig.episode.stream_metadata import Encoding
from rig.episode.zarr_nodes import ZSTD
from rig.streams import StreamSpec

THUMBNAIL = (80, 60)
_TO_RGB = {"bgr": cv2.COLOR_BGR2RGB, "gray": cv2.COLOR_GRAY2RGB, "yuyv": cv2.COLOR_YUV2RGB_YUYV}
_TO_GRAY = {"rgb": cv2.COLOR_RGB2GRAY, "bgr": cv2.COLOR_BGR2GRAY}


def _decode_jpeg(jpeg: Image, spec: StreamSpec, flag: int, shrink: int) -> Image:
    """Raises ValueError unless it is a JPEG of the declared size."""
    try:
        image = cv2.imdecode(jpeg, flag | cv2.IMREAD_IGNORE_ORIENTATION)
    except cv2.error:
        image = None
    if image is None:
        raise ValueError("a JPEG that does not decode")
    if image.shape[:2] != (-(-spec.height // shrink), -(-spec.width // shrink)):
        width, height = image.shape[1] * shrink, image.shape[0] * shrink
        raise ValueError(f"a JPEG of {width}x{height}, not {spec.width}x{spec.height}")
    return image


def as_stored(value: Image, spec: StreamSpec) -> Image:
    """Colour as RGB; anything else as it is."""
    if spec.format == "mjpeg":
        return cv2.cvtColor(_decode_jpeg(value, spec, cv2.IMREAD_COLOR, 1), cv2.COLOR_BGR2RGB)
    return cv2.cvtColor(value, _TO_RGB[spec.format]) if spec.format in _TO_RGB else value


def _as_i420(frame: Image, spec: StreamSpec) -> Image:
    if spec.format == "mjpeg":
        frame = _decode_jpeg(frame, spec, cv2.IMREAD_COLOR, 1)
    if spec.format in ("bgr", "mjpeg"):
        return h264.to_i420(frame, cv2.COLOR_BGR2YUV_I420)
    if spec.format == "yuyv" and spec.height % 2 == 0:  # already YUV: only rearrange
        planes = cv2.extractChannel(frame, 0), frame[::2, ::2, 1], frame[::2, 1::2, 1]
        return np.concatenate(planes, axis=None).reshape(-1, spec.width)
    return h264.to_i420(as_stored(frame, spec))


def frame_encoder(spec: StreamSpec, encoding: Encoding) -> Callable[[Image], bytes]:
    """For one take. The function raises ValueError for a JPEG that does not fit."""
    if encoding == "zstd":
        return lambda frame: bytes(ZSTD.encode(as_stored(frame, spec)))
    encoder = h264.Encoder(spec.width, spec.height, spec.rate_hz or 30)
    return lambda frame: encoder.encode(_as_i420(frame, spec))


def thumbnail(frame: Image, spec: StreamSpec) -> Image:
    """Grey for colour; for depth, white where there is a reading."""
    if spec.kind == "depth":
        sparse = cv2.resize(frame, THUMBNAIL, interpolation=cv2.INTER_NEAREST)
        return np.where(sparse, np.uint8(255), np.uint8(0))
    if spec.format == "mjpeg":
        gray = _decode_jpeg(frame, spec, cv2.IMREAD_REDUCED_GRAYSCALE_4, 4)
    else:  # a quarter of the rows is enough to average out the sensor's noise
        gray = frame[:: max(1, spec.height // (2 * THUMBNAIL[1]))]
    if spec.format in _TO_GRAY:
        gray = cv2.cvtColor(gray, _TO_GRAY[spec.format])
    elif spec.format == "yuyv":
        gray = cv2.extractChannel(gray, 0)
    twice = cv2.resize(gray, (2 * THUMBNAIL[0], 2 * THUMBNAIL[1]))
    small = cv2.resize(twice, THUMBNAIL, interpolation=cv2.INTER_AREA)
    if spec.format == "yuyv":  # its luma runs from 16 to 235
        return cv2.addWeighted(small, 255 / 219, small, 0, -16 * 255 / 219)
    return small


class FrameAnalyzer:
    """Measures the frames of one stream, each against the one before."""

    def __init__(self, spec: StreamSpec) -> None:
        self._spec = spec
        self._last: tuple[Image, Image] | None = None

    def look(self, frame: Image) -> FrameStats:
        small, flat = thumbnail(frame, self._spec), frame.reshape(-1)
        motion, repeated = 0.0, False
        if self._last:
            last_small, last_flat = self._last
            motion = cv2.norm(small, last_small, cv2.NORM_L1) / small.size / 255
            repeated = (
                not motion
                and np.array_equal(flat[::997], last_flat[::997])  # spares most full comparisons
                and np.array_equal(flat, last_flat)
            )
        self._last = small, flat
        return FrameStats(
            cv2.mean(small)[0] / 255, cv2.norm(small, cv2.NORM_INF) / 255, motion, repeated
        )
