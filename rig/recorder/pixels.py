"""Camera formats: converting them, and measuring each frame once on a thumbnail."""

import struct
from collections import deque
from collections.abc import Callable
from contextlib import suppress

import cv2
import numpy as np

from rig.episode import h264
from rig.episode.h264 import Image
from rig.episode.layout import PREVIEW, PREVIEW_PERIOD_NS, FrameStats
from rig.episode.stream_metadata import Encoding
from rig.episode.zarr_nodes import ZSTD
from rig.recorder.jpeg import JpegDecoder, decode_jpeg
from rig.streams import StreamSpec

cv2.setNumThreads(0)  # thumbnails are too small for its pool

THUMBNAIL = (80, 60)
_SKIM_PERIOD_NS = PREVIEW_PERIOD_NS // 2
_TO_RGB = {"bgr": cv2.COLOR_BGR2RGB, "gray": cv2.COLOR_GRAY2RGB, "yuyv": cv2.COLOR_YUV2RGB_YUYV}
_TO_GRAY = {"rgb": cv2.COLOR_RGB2GRAY, "bgr": cv2.COLOR_BGR2GRAY}


def as_stored(value: Image, spec: StreamSpec) -> Image:
    """Returns colour as RGB, and anything else as it is."""
    if spec.format == "mjpeg":
        return decode_jpeg(value, spec.width, spec.height)
    return cv2.cvtColor(value, _TO_RGB[spec.format]) if spec.format in _TO_RGB else value


def _as_i420(frame: Image, spec: StreamSpec) -> Image:
    if spec.format == "bgr":
        return h264.to_i420(frame, cv2.COLOR_BGR2YUV_I420)
    if spec.format == "yuyv" and spec.height % 2 == 0:  # already YUV: only rearrange
        planes = cv2.extractChannel(frame, 0), frame[::2, ::2, 1], frame[::2, 1::2, 1]
        return np.concatenate(planes, axis=None).reshape(-1, spec.width)
    return h264.to_i420(as_stored(frame, spec))


def frame_encoder(spec: StreamSpec, encoding: Encoding) -> Callable[[Image], bytes]:
    """Returns one take's encoder, which raises ValueError for a JPEG that does not fit.

    The H.264 encoder of an MJPEG camera also takes a frame that is already decoded to I420.
    """
    if encoding == "zstd":
        return lambda frame: bytes(ZSTD.encode(as_stored(frame, spec)))
    encoder = h264.Encoder(spec.width, spec.height, spec.rate_hz or 30)
    if spec.format == "mjpeg":
        decoder = JpegDecoder(spec.width, spec.height)
        return lambda frame: encoder.encode(frame if frame.ndim == 2 else decoder.i420(frame))
    return lambda frame: encoder.encode(_as_i420(frame, spec))


def thumbnail(frame: Image, spec: StreamSpec) -> Image:
    """Returns colour in grey, and depth as white where there is a reading.

    An MJPEG camera's frame comes as I420, here and for a preview.
    """
    if spec.kind == "depth":
        sparse = cv2.resize(frame, THUMBNAIL, interpolation=cv2.INTER_NEAREST)
        return np.where(sparse, np.uint8(255), np.uint8(0))
    # A quarter of the rows is enough to average out the sensor's noise.
    gray = frame[: spec.height : max(1, spec.height // (2 * THUMBNAIL[1]))]
    if spec.format in _TO_GRAY:
        gray = cv2.cvtColor(gray, _TO_GRAY[spec.format])
    elif spec.format == "yuyv":
        gray = cv2.extractChannel(gray, 0)
    twice = cv2.resize(gray, (2 * THUMBNAIL[0], 2 * THUMBNAIL[1]))
    small = cv2.resize(twice, THUMBNAIL, interpolation=cv2.INTER_AREA)
    if spec.format in ("yuyv", "mjpeg"):  # its luma runs from 16 to 235
        return cv2.addWeighted(small, 255 / 219, small, 0, -16 * 255 / 219)
    return small


def _preview_rgb(frame: Image, spec: StreamSpec) -> Image:
    height, width, _ = PREVIEW["rgb"].shape
    rows = slice(None, None, max(1, spec.height // (4 * height)))
    if spec.format == "mjpeg":
        rgb = cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_I420)[rows]
    else:
        rgb = as_stored(frame[rows], spec)
    larger = cv2.resize(rgb, (4 * width, 4 * height))
    return cv2.resize(larger, (width, height), interpolation=cv2.INTER_AREA)


def _sharpness(small: Image) -> float:
    """Returns fine detail over coarse detail, which does not depend on the contrast."""
    coarse = cv2.resize(small, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    fine_detail, coarse_detail = (
        cv2.meanStdDev(cv2.Laplacian(gray, cv2.CV_16S))[1].item() for gray in (small, coarse)
    )
    return float(fine_detail / max(coarse_detail, 1))


def _change(small: Image, earlier: Image) -> float:
    return cv2.norm(small, earlier, cv2.NORM_L1) / small.size / 255


class FrameAnalyzer:
    """Measures the frames of one stream, each against those before."""

    def __init__(self, spec: StreamSpec) -> None:
        self._spec = spec
        self._thumbnails: deque[Image] = deque(maxlen=3)
        self._last_frame: Image | None = None
        self._previewed_period: int | None = None

    def measure(self, frame: Image, t_ns: int) -> tuple[FrameStats, bytes]:
        """Returns the frame's statistics and, if one is due, a `PREVIEW` without its time."""
        stats = self._stats(frame)
        # Periods of the clock, not of the stream, so that all cameras show the same moments.
        period = t_ns // PREVIEW_PERIOD_NS
        if self._spec.kind != "color" or period == self._previewed_period:
            return stats, b""
        self._previewed_period, small = period, self._thumbnails[-1]
        figures = struct.pack("<2f", _sharpness(small), _change(small, self._thumbnails[0]))
        return stats, figures + _preview_rgb(frame, self._spec).tobytes()

    def _stats(self, frame: Image) -> FrameStats:
        small, flat, last = thumbnail(frame, self._spec), frame.reshape(-1), self._last_frame
        motion, repeated = 0.0, False
        if last is not None:
            motion = _change(small, self._thumbnails[-1])
            repeated = (
                not motion
                and np.array_equal(flat[::997], last[::997])  # spares most full comparisons
                and np.array_equal(flat, last)
            )
        self._thumbnails.append(small)
        self._last_frame = flat
        return FrameStats(
            cv2.mean(small)[0] / 255, cv2.norm(small, cv2.NORM_INF) / 255, motion, repeated
        )


class JpegAnalyzer(FrameAnalyzer):
    """Decodes and measures an MJPEG camera's frames. It raises ValueError for a bad JPEG."""

    def __init__(self, spec: StreamSpec) -> None:
        super().__init__(spec)
        self.i420: Image | None = None
        """The picture of the last frame that was measured, for the encoder."""
        self._decoder = JpegDecoder(spec.width, spec.height)
        self._skipped: deque[Image] = deque(maxlen=2)  # as far back as a measure looks
        self._skipped_count, self._held = 0, FrameStats()
        self._skimmed_period: int | None = None
        self._last_jpeg: Image | None = None

    def measure(self, frame: Image, t_ns: int) -> tuple[FrameStats, bytes]:
        while self._skipped:
            with suppress(ValueError):
                self._stats(self._decoder.i420(self._skipped.popleft()))
        self._skimmed_period, self._skipped_count = None, 0
        self.i420 = self._decoder.i420(frame)
        return super().measure(self.i420, t_ns)

    def skim(self, jpeg: Image, t_ns: int) -> tuple[FrameStats, bytes]:
        """Measures four frames a second, and holds their figures: enough for the monitor between
        takes, when nothing else needs the pictures."""
        period, preview = t_ns // _SKIM_PERIOD_NS, b""
        if period == self._skimmed_period:
            self._skipped.append(jpeg)
            self._skipped_count += 1
        else:
            frames = self._skipped_count + 1
            self._skipped.clear()
            stats, preview = self.measure(jpeg, t_ns)
            self._held = stats._replace(motion=stats.motion / frames)
            self._skimmed_period = period
        last, self._last_jpeg = self._last_jpeg, jpeg
        if last is not None and np.array_equal(jpeg, last):
            return self._held._replace(motion=0, repeated=True), preview
        return self._held, preview


def analyzer_of(spec: StreamSpec) -> FrameAnalyzer:
    return JpegAnalyzer(spec) if spec.format == "mjpeg" else FrameAnalyzer(spec)
