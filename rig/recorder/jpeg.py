"""Decodes the JPEG frames of cameras, which seldom keep to the standard.

Logitech's C270 and C910 pad their data before each marker, and some cameras leave out the end
marker. libjpeg, inside OpenCV, logs the first for every frame and rejects the second, yet fills a
frame that lost part of its data with grey. FFmpeg accepts both faults, and notices the loss.
"""

from typing import Any

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from rig.episode.h264 import Image, to_i420
from rig.streams import MAX_SIDE_PX

Jpeg = bytes | NDArray[Any]

# JPEG's levels run from 0 to 255; those of video from 16 to 235, and to 240 for chroma.
_LIMITED_LUMA = np.rint(16 + np.arange(256) * 219 / 255).astype(np.uint8)
_CHROMA_GAIN = 224 / 255
_CHROMA_ROWS = {"yuvj420p": 1, "yuvj422p": 2}  # to each row of 4:2:0


def _pixels(plane: av.video.plane.VideoPlane) -> Image:
    rows = np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)
    return rows[: plane.height, : plane.width]


class JpegDecoder:
    """Decodes one camera's frames. It raises ValueError but for a whole JPEG of the given size."""

    def __init__(self, width: int, height: int) -> None:
        self._width, self._height = width, height
        self._codec = av.CodecContext.create("mjpeg", "r")
        self._codec.thread_count = 1
        self._codec.options = {"err_detect": "explode", "max_pixels": str(MAX_SIDE_PX**2)}

    def _frame(self, jpeg: Jpeg) -> av.VideoFrame:
        try:
            (frame,) = self._codec.decode(av.Packet(bytes(jpeg)))
        except av.FFmpegError, ValueError:
            self._codec.flush_buffers()
            raise ValueError("a JPEG that does not decode") from None
        if (frame.width, frame.height) != (self._width, self._height):
            size = f"{frame.width}x{frame.height}"
            raise ValueError(f"a JPEG of {size}, not {self._width}x{self._height}")
        return frame

    def rgb(self, jpeg: Jpeg) -> Image:
        return np.ascontiguousarray(self._frame(jpeg).to_ndarray(format="rgb24", threads=1))

    def i420(self, jpeg: Jpeg) -> Image:
        """Returns the picture as the encoder takes it; a webcam's without a detour through RGB."""
        frame, width, height = self._frame(jpeg), self._width, self._height
        if not (rows := _CHROMA_ROWS.get(frame.format.name)) or width % 2 or height % 2:
            return to_i420(frame.to_ndarray(format="rgb24", threads=1))
        i420 = np.empty((height * 3 // 2, width), np.uint8)
        luma, *chromas = map(_pixels, frame.planes)
        cv2.LUT(luma, _LIMITED_LUMA, i420[:height])
        half, offset = _CHROMA_GAIN / 2, 128 * (1 - _CHROMA_GAIN)
        for chroma, out in zip(chromas, i420[height:].reshape(2, height // 2, -1), strict=True):
            cv2.addWeighted(chroma[::rows], half, chroma[rows - 1 :: rows], half, offset, out)
        return i420


def decode_jpeg(jpeg: Jpeg, width: int, height: int) -> Image:
    """Returns one picture as RGB."""
    return JpegDecoder(width, height).rgb(jpeg)
