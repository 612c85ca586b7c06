"""LeRobot's depth feature: a lossless video of 12-bit codes that stand for distances."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from rig.episode.h264 import Image
from rig.episode.layout import Times
from rig.episode.stream import Stream
from rig.exchange.export.framing import picture
from rig.exchange.export.options import Fit
from rig.exchange.export.video import VideoEncoding, encode_mp4
from rig.streams import StreamSpec

Floats = NDArray[np.float64]
SMALLEST_SIDE_PX = 16  # x265's smallest block
_CODES, _READINGS = 2**12, 2**16
_FLOAT32_SHARE = 2e-6  # what LeRobot's own arithmetic adds to the error


class Quantization(Struct, frozen=True):
    """The keys of a depth feature's `info`, with LeRobot's defaults."""

    min_m: float = field(name="video.depth_min", default=0.01)
    max_m: float = field(name="video.depth_max", default=10.0)
    shift_m: float = field(name="video.shift", default=3.5)
    use_log: bool = field(name="video.use_log", default=True)
    unit: Literal["m", "mm"] = field(name="depth_unit", default="mm")
    """Of the statistics."""

    def __post_init__(self) -> None:
        if not 0 <= self.min_m < self.max_m or (self.use_log and self.min_m + self.shift_m <= 0):
            raise ValueError("its range of depth is empty")

    @classmethod
    def covering(cls, spec: StreamSpec) -> Quantization:
        """LeRobot's defaults would make 1 cm of "no reading", and cut off at 10 m."""
        return cls(min_m=0.0, max_m=round((_READINGS - 1) * (spec.scale_m or 0), 9), shift_m=1.0)

    def levels_m(self) -> Floats:
        """Returns the distance that each code stands for."""
        if not self.use_log:
            return np.linspace(self.min_m, self.max_m, _CODES)
        ends = self.min_m + self.shift_m, self.max_m + self.shift_m
        return np.geomspace(*ends, _CODES) - self.shift_m

    def levels(self) -> Floats:
        return self.levels_m() * (1000 if self.unit == "mm" else 1)


class WrittenDepth(NamedTuple):
    shares: Floats
    """`[1, 4096]`: the share of the pixels that has each code."""
    error_m: float
    """The largest of any reading."""


OWN_ENCODING = VideoEncoding(
    "libx265",
    "gray12le",
    {"g": "2", "preset": "ultrafast", "x265-params": "lossless=1:open-gop=0:log-level=error"},
)


def write_depth(
    path: Path, stream: Stream, frames: Times, spec: StreamSpec, fit: Fit, rate_hz: float,
    quantization: Quantization, encoding: VideoEncoding,
) -> WrittenDepth:  # fmt: skip
    readings_m, levels_m = np.arange(_READINGS) * (spec.scale_m or 0), quantization.levels_m()
    codes = np.searchsorted((levels_m[1:] + levels_m[:-1]) / 2, readings_m).astype(np.uint16)
    pixels = np.zeros(_READINGS)

    def coded() -> Iterator[Image]:
        for index in frames.tolist():
            image = picture(stream, index, spec, fit)
            pixels[:] += np.bincount(image.ravel(), minlength=_READINGS)
            yield codes[image]

    encode_mp4(path, coded(), spec, rate_hz, encoding)
    errors_m = np.abs(levels_m[codes] - readings_m)
    errors_m += _FLOAT32_SHARE * (readings_m + quantization.shift_m)
    error_m = errors_m[1:][pixels[1:] > 0].max(initial=0)  # 0 is no reading
    shares = np.bincount(codes, pixels / pixels.sum(), _CODES)
    return WrittenDepth(shares[None].astype(np.float64), math.ceil(error_m * 1e5) / 1e5)
