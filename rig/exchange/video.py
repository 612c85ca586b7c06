"""The frames of a video file, by number, as RGB."""

import zlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from rig.errors import RigError

# The weights of red and blue in luma, by ITU-T H.273 matrix code. Like ffmpeg, take a file that
# names no matrix for BT.601.
_BT601 = (0.299, 0.114)
_LUMA_WEIGHTS = {1: (0.2126, 0.0722), 4: (0.30, 0.11), 7: (0.212, 0.087), 9: (0.2627, 0.0593)}
_FULL_RANGE = 2
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,flv,ogg,nut,ivf,asf,gif,h264,hevc,yuv4mpegpipe"
_PLANAR_8_BIT = {f"yuv{j}{chroma}p" for j in ("", "j") for chroma in (420, 422, 444)}


def to_rgb(frame: av.VideoFrame) -> NDArray[Any]:
    """By the frame's own matrix and range, which PyAV's versions do not all honour."""
    name = frame.format.name
    if not name.startswith(("yuv", "nv", "yuyv", "uyvy")):
        return frame.to_ndarray(format="rgb24")
    red, blue = weights = _LUMA_WEIGHTS.get(frame.colorspace, _BT601)
    full = frame.color_range == _FULL_RANGE or name.startswith("yuvj")
    size = frame.width, frame.height
    if name == "yuv420p" and weights == _BT601 and not full and size[0] % 2 == size[1] % 2 == 0:
        return cv2.cvtColor(frame.to_ndarray(), cv2.COLOR_YUV2RGB_I420)
    if name not in _PLANAR_8_BIT:
        frame = frame.reformat(format="yuv444p")
    planes = [
        np.frombuffer(memoryview(plane), np.uint8).reshape(-1, plane.line_size)[:, : plane.width]
        for plane in frame.planes
    ]
    green = 1 - red - blue
    from_u, from_v = 2 * (1 - blue), 2 * (1 - red)
    matrix = np.array(
        [[1, 0, from_v], [1, -from_u * blue / green, -from_v * red / green], [1, from_u, 0]]
    ) * (1 if full else np.array([255 / 219, 255 / 224, 255 / 224]))
    offset = -matrix @ [0 if full else 16, 128, 128]
    yuv = cv2.merge([cv2.resize(plane, size) for plane in planes])
    return cv2.transform(yuv, np.column_stack([matrix, offset]))


class Video:
    """The frames from `from_s` to before `to_s`. Reading in order decodes each frame once.

    It holds the file open only from the first frame read until `close`.
    """

    def __init__(self, path: Path, from_s: float | None = None, to_s: float | None = None) -> None:
        self.path = path
        self._container: InputContainer | None = None
        self._frames: Iterator[av.VideoFrame] = iter(())
        self._at_pts: int | None = None
        with self._explained(), self._open() as container:
            if not container.streams.video or not container.streams.video[0].codec_context:
                raise RigError(f"{path} holds no video that FFmpeg decodes; convert it to H.264")
            stream = container.streams.video[0]
            self.width, self.height = stream.codec_context.width, stream.codec_context.height
            tick_s = float(stream.time_base or 0)
            if from_s:
                container.seek(int(from_s / tick_s), stream=stream)
            stamps, self._keys = {}, []
            for packet in container.demux(stream):
                if to_s is not None and (packet.dts or 0) * tick_s >= to_s:
                    break
                if packet.pts is not None and packet.is_keyframe:
                    self._keys.append(packet.pts)
                if packet.pts is not None and not packet.is_discard:
                    stamps[packet.pts] = zlib.crc32(packet)
        first_s, last_s = -np.inf if from_s is None else from_s, np.inf if to_s is None else to_s
        self._pts = sorted(pts for pts in stamps if first_s <= pts * tick_s < last_s)
        if not self._pts:
            raise RigError(f"{path} has no frames with timestamps; use an MP4 or MKV file")
        self.checksums = [stamps[pts] for pts in self._pts]
        """Of each frame as it is encoded, so the same in whichever file it lies."""
        self.times_ns = [round((pts - self._pts[0]) * tick_s * 1e9) for pts in self._pts]

    def __len__(self) -> int:
        return len(self._pts)

    def __getitem__(self, number: int) -> NDArray[Any]:
        pts = self._pts[number]
        with self._explained():
            frame = self._decode(pts, seek=True)
            if frame is None:  # a container with no index may land past the frame
                self.close()
                frame = self._decode(pts, seek=False)
        if frame is None or (frame.width, frame.height) != (self.width, self.height):
            raise RigError(f"frame {number} of {self.path} is damaged; copy the file again")
        return to_rgb(frame)

    def frames(self, numbers: Iterable[int]) -> Iterator[NDArray[Any]]:
        """Closes the file at the end."""
        try:
            yield from map(self.__getitem__, numbers)
        finally:
            self.close()

    def close(self) -> None:
        if self._container:
            self._container.close()
        self._container, self._frames, self._at_pts = None, iter(()), None

    def _decode(self, pts: int, seek: bool) -> av.VideoFrame | None:
        if self._container is None:
            self._container = self._open()
            self._container.streams.video[0].codec_context.thread_count = 1
            self._frames = self._container.decode(video=0)
        key = self._keys[max(bisect_right(self._keys, pts) - 1, 0)] if self._keys else pts
        at = self._at_pts
        # Seek only to go back, or when a key frame lets the decoder skip some frames.
        follows = at is not None and at < pts and key <= self._pts[bisect_right(self._pts, at)]
        if seek and not follows:
            self._container.seek(key, stream=self._container.streams.video[0])
            self._frames = self._container.decode(video=0)
        for frame in self._frames:
            if frame.pts is not None and frame.pts >= pts:
                self._at_pts = frame.pts
                return frame if frame.pts == pts else None
        return None

    def _open(self) -> InputContainer:
        # A playlist posing as a video must reach neither the network nor other files.
        allowed = {"protocol_whitelist": "file", "format_whitelist": _CONTAINERS}
        return av.open(str(self.path.absolute()), options=allowed)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (av.FFmpegError, OSError) as error:
            raise RigError(
                f"{self.path} cannot be read as a video ({error.strerror}); check that it plays"
            ) from None
