"""Decodes the JPEG frames of cameras, which seldom keep to the standard.

Logitech's C270 and C910 pad their data before each marker, and some cameras leave out the end
marker. libjpeg, inside OpenCV, logs the first for every frame and rejects the second, yet fills a
frame that lost part of its data with grey. FFmpeg accepts both faults, and notices the loss.
"""

from typing import Any, Literal

import av
import numpy as np
from numpy.typing import NDArray

from rig.streams import MAX_SIDE_PX


def decode_jpeg(
    jpeg: bytes | NDArray[Any],
    width: int,
    height: int,
    pixels: Literal["rgb24", "gray"] = "rgb24",
    halvings: int = 0,
) -> NDArray[Any]:
    """Returns the picture, at half its size for each of up to three `halvings`.

    Raises ValueError unless it is a whole JPEG of the given size.
    """
    codec = av.CodecContext.create("mjpeg", "r")
    codec.thread_count = 1
    codec.options = {
        "err_detect": "explode",
        "lowres": str(halvings),
        "max_pixels": str(MAX_SIDE_PX**2),
    }
    try:
        (frame,) = codec.decode(av.Packet(bytes(jpeg)))
    except av.FFmpegError, ValueError:
        raise ValueError("a JPEG that does not decode") from None
    if (codec.coded_width, codec.coded_height) != (width, height):
        size = f"{codec.coded_width}x{codec.coded_height}"
        raise ValueError(f"a JPEG of {size}, not {width}x{height}")
    return np.ascontiguousarray(frame.to_ndarray(format=pixels, threads=1))
