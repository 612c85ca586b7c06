"""Frames as JPEG for a browser, with the measures that help to focus and to expose."""

import math

import cv2
import numpy as np
from msgspec import Struct

from rig.episode.h264 import Image
from rig.recorder.jpeg import decode_jpeg
from rig.streams import StreamSpec
from rig.web.depth import depth_range, paint_depth

CLIPPED_LEVEL = 250
"""JPEG and YUV leave a saturated channel a little short of 255."""

_MEASURE_EVERY_NS = 200_000_000
_QUALITY = cv2.IMWRITE_JPEG_QUALITY, 85
_TO_BGR = {"rgb": cv2.COLOR_RGB2BGR, "gray": cv2.COLOR_GRAY2BGR, "yuyv": cv2.COLOR_YUV2BGR_YUYV}
_MAGENTA = 255, 0, 255
_START, _HUFFMAN_TABLE, _SCAN, _END = b"\xff\xd8", b"\xff\xc4", b"\xff\xda", b"\xff\xd9"
_NOISE_GRADIENT = 24  # in Sobel's units: a step of six grey levels
_RANGE_SLACK = 0.25


class Measures(Struct, omit_defaults=True):
    sharpness: float | None = None
    clipped: float | None = None
    """The share of the pixels that have a channel at its limit."""
    range_m: tuple[float, float] | None = None
    """The depths that are shown as red and as blue."""


def encode_jpeg(bgr: Image) -> bytes:
    return cv2.imencode(".jpg", bgr, _QUALITY)[1].tobytes()


def _standard_tables() -> bytes:
    jpeg = encode_jpeg(np.zeros((8, 8, 3), np.uint8))
    return jpeg[jpeg.index(_HUFFMAN_TABLE) : jpeg.index(_SCAN)]


_STANDARD_TABLES = _standard_tables()


def _completed(jpeg: Image) -> bytes:
    """Adds the Huffman tables and the end marker, which webcams leave out. Their own ones win."""
    return b"".join([_START, _STANDARD_TABLES, jpeg[len(_START) :].data, _END])


def sharpness(bgr: Image) -> float:
    """Returns the RMS gradient of the edges, in percent of the mean brightness.

    Small gradients are left out: they are noise, which defocus does not lessen.
    """
    gray = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
    energy = 0.0
    for gradient in cv2.spatialGradient(gray):
        size = np.abs(gradient)
        edges = cv2.threshold(size, _NOISE_GRADIENT, 0, cv2.THRESH_TOZERO)[1]
        energy += cv2.norm(edges, cv2.NORM_L2SQR)
    return 100 * math.sqrt(energy / gray.size) / max(cv2.mean(gray)[0], 1)


def _clipped(bgr: Image) -> Image:
    return cv2.bitwise_not(cv2.inRange(bgr, (0, 0, 0), (CLIPPED_LEVEL - 1,) * 3))


class ColorRenderer:
    """Renders the frames of one colour stream, and measures five of them a second."""

    def __init__(self, spec: StreamSpec) -> None:
        self._spec, self._measured_ns = spec, 0
        self._magenta = np.full(spec.shape, _MAGENTA, np.uint8)
        self.measures = Measures()

    def _bgr(self, frame: Image) -> Image:
        spec = self._spec
        if spec.format == "mjpeg":
            return cv2.cvtColor(decode_jpeg(frame, spec.width, spec.height), cv2.COLOR_RGB2BGR)
        return cv2.cvtColor(frame, _TO_BGR[spec.format]) if spec.format in _TO_BGR else frame

    def render(self, frame: Image, now_ns: int, highlights: bool) -> bytes:
        """Raises ValueError for a JPEG that does not decode."""
        is_due = now_ns - self._measured_ns >= _MEASURE_EVERY_NS
        as_it_is = self._spec.format == "mjpeg" and not highlights
        if as_it_is and not is_due:
            return _completed(frame)
        bgr = self._bgr(frame)
        if is_due:
            clipped = cv2.countNonZero(mask := _clipped(bgr)) / mask.size
            self._measured_ns, self.measures = now_ns, Measures(sharpness(bgr), clipped)
        if highlights:
            bgr = cv2.copyTo(self._magenta, _clipped(bgr), bgr.copy())
        return _completed(frame) if as_it_is else encode_jpeg(bgr)


class DepthRenderer:
    """Paints one depth stream. Its colours keep their meaning until the scene's range changes."""

    def __init__(self, spec: StreamSpec) -> None:
        self._scale_m, self._measured_ns = spec.scale_m or 0, 0
        self._range = 0.0, 0.0
        self.measures = Measures()

    def render(self, frame: Image, now_ns: int, highlights: bool) -> bytes:
        if now_ns - self._measured_ns >= _MEASURE_EVERY_NS:
            self._measured_ns, (near, far) = now_ns, depth_range(frame[::8, ::8])
            shown_near, shown_far = self._range
            if max(abs(near - shown_near), abs(far - shown_far)) > _RANGE_SLACK * (far - near):
                self._range = near, far
                self.measures = Measures(range_m=(near * self._scale_m, far * self._scale_m))
        return encode_jpeg(paint_depth(frame, *self._range))
