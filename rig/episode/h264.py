"""Colour frames to and from H.264: Annex B, 4:2:0, BT.601 limited range, one packet a frame."""

from fractions import Fraction
from typing import Any

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from rig.episode.layout import CHUNK_SAMPLES

Image = NDArray[Any]
GROUP_FRAMES = CHUNK_SAMPLES["h264"]
# A constant quantiser skips the rate control's analysis, which is a third of the encoder's time.
QUANTISER = 24


def to_i420(image: Image, conversion: int = cv2.COLOR_RGB2YUV_I420) -> Image:
    height, width = image.shape[:2]
    if height % 2 or width % 2:  # 4:2:0 has even sides; the decoder crops this off
        image = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
    return cv2.cvtColor(image, conversion)


def to_rgb(i420: Image, out: Image) -> Image:
    height, width = out.shape[:2]
    if height % 2 or width % 2:
        out[:] = cv2.cvtColor(i420, cv2.COLOR_YUV2RGB_I420)[:height, :width]
        return out
    return cv2.cvtColor(i420, cv2.COLOR_YUV2RGB_I420, out)


class Encoder:
    """Begins a closed group, with its own headers, at every GROUP_FRAMES-th frame."""

    def __init__(self, width: int, height: int, rate_hz: float) -> None:
        # There is a thread for each stream, so OpenCV's pool would only spin. Only rig's own
        # processes encode; a reader must leave its user's settings alone.
        cv2.setNumThreads(0)
        self._codec = av.CodecContext.create("libx264", "w")
        # Only for players of a bare chunk; the true times are in `t_ns`.
        self._codec.framerate = Fraction(max(1, rate_hz)).limit_denominator(1001)
        self._codec.time_base = 1 / self._codec.framerate
        self._codec.width, self._codec.height = width + width % 2, height + height % 2
        self._codec.pix_fmt, self._codec.thread_count = "yuv420p", 1
        self._codec.options = {
            "preset": "ultrafast",
            "tune": "zerolatency",
            "qp": str(QUANTISER),
            "x264-params": f"keyint={GROUP_FRAMES}:scenecut=0:colormatrix=smpte170m:range=tv",
        }
        self._frames = 0

    def encode(self, i420: Image) -> bytes:
        frame = av.VideoFrame.from_numpy_buffer(i420, format="yuv420p")
        frame.pts = self._frames
        self._frames += 1
        (packet,) = self._codec.encode(frame)
        return bytes(packet)


class Decoder:
    def __init__(self, width: int, height: int) -> None:
        self._codec = av.CodecContext.create("h264", "r")
        self._codec.thread_count = 1  # threads would delay frames, and not survive a fork
        self._width, self._height = width, height

    def i420(self, packets: list[bytes]) -> Image:
        """The last packet's picture. The first starts a group or follows the last call."""
        for packet in packets:
            (frame,) = self._codec.decode(av.Packet(packet))
        return frame.to_ndarray()

    def decode(self, packets: list[bytes]) -> Image:
        """The same as RGB."""
        return to_rgb(self.i420(packets), np.empty((self._height, self._width, 3), np.uint8))

    def split(self, chunk: bytes) -> list[bytes]:
        return [bytes(packet) for packet in (*self._codec.parse(chunk), *self._codec.parse(None))]
