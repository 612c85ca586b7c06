"""The frames of a video file, by number, as RGB."""

import zlib
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from rig.episode import h264
from rig.errors import RigError
from rig.exchange.source_errors import UnsupportedError, require_content

# The weights of red and blue in luma, by ITU-T H.273 matrix code. Like ffmpeg, take a file that
# names no matrix for BT.601.
_BT601 = (0.299, 0.114)
_LUMA_WEIGHTS = {1: (0.2126, 0.0722), 4: (0.30, 0.11), 7: (0.212, 0.087), 9: (0.2627, 0.0593)}
_FULL_RANGE = 2
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,flv,ogg,nut,ivf,asf,gif,h264,hevc,yuv4mpegpipe"
_PLANAR_8_BIT = {f"yuv{j}{chroma}p" for j in ("", "j") for chroma in (420, 422, 444)}


def _is_as_we_store(frame: av.VideoFrame) -> bool:
    """Whether it is 4:2:0 in BT.601's limited range."""
    return (
        frame.format.name == "yuv420p"
        and frame.colorspace not in _LUMA_WEIGHTS
        and frame.color_range != _FULL_RANGE
        and frame.width % 2 == frame.height % 2 == 0
    )


def to_i420(frame: av.VideoFrame) -> NDArray[Any]:
    """Most videos need no conversion, which would cost half as much as decoding them."""
    return frame.to_ndarray() if _is_as_we_store(frame) else h264.to_i420(to_rgb(frame))


def to_rgb(frame: av.VideoFrame) -> NDArray[Any]:
    """By the frame's own matrix and range, which PyAV's versions do not all honour."""
    name = frame.format.name
    if not name.startswith(("yuv", "nv", "yuyv", "uyvy")):
        return frame.to_ndarray(format="rgb24")
    if _is_as_we_store(frame):
        return cv2.cvtColor(frame.to_ndarray(), cv2.COLOR_YUV2RGB_I420)
    red, blue = _LUMA_WEIGHTS.get(frame.colorspace, _BT601)
    full = frame.color_range == _FULL_RANGE or name.startswith("yuvj")
    size = frame.width, frame.height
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


def _decoded(container: InputContainer) -> Iterator[av.VideoFrame]:
    """Passes over packets that are damaged."""
    for packet in container.demux(container.streams.video[0]):
        with suppress(av.InvalidDataError):
            yield from packet.decode()


class Video:
    """The frames from `from_s` to before `to_s`. Reading in order decodes each frame once.

    It holds the file open only from the first frame read until `close`.
    """

    def __init__(self, path: Path, from_s: float | None = None, to_s: float | None = None) -> None:
        require_content(path)
        self.path = path
        self._container: InputContainer | None = None
        self._frames: Iterator[av.VideoFrame] = iter(())
        self._last: av.VideoFrame | None = None
        self._asked_pts: int | None = None
        with self._explained(), self._open() as container:
            if not container.streams.video or not container.streams.video[0].codec_context:
                raise UnsupportedError(
                    f"{path} holds no video that FFmpeg decodes", "convert it to H.264"
                )
            stream = container.streams.video[0]
            self.width, self.height = stream.codec_context.width, stream.codec_context.height
            self.pixel_format = stream.codec_context.pix_fmt or ""
            tick_s = float(stream.time_base or 1)
            if from_s and from_s > 0:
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
        if not self._pts and to_s is not None:
            raise RigError(f"{path} has no frames from {max(first_s, 0):.1f} s to {to_s:.1f} s")
        if not self._pts:
            raise RigError(f"{path} has no frames with timestamps; use an MP4 or MKV file")
        self.checksums = [stamps[pts] for pts in self._pts]
        """Of each frame as it is encoded, so the same in whichever file it lies."""
        self.start_s = self._pts[0] * tick_s
        """Where the first frame lies in the file. `times_ns` count from it."""
        self.times_ns = [round((pts - self._pts[0]) * tick_s * 1e9) for pts in self._pts]

    def __len__(self) -> int:
        return len(self._pts)

    def __getitem__(self, number: int) -> NDArray[Any]:
        if (frame := self._frame(number)) is None:
            raise RigError(f"frame {number} of {self.path} is damaged, and does not decode")
        return to_rgb(frame)

    def frames(
        self, numbers: Iterable[int], convert: Callable[[av.VideoFrame], NDArray[Any]] = to_rgb
    ) -> Iterator[NDArray[Any] | None]:
        """Yields None for a frame that does not decode. Closes the file at the end."""
        try:
            for number in numbers:
                yield None if (frame := self._frame(number)) is None else convert(frame)
        finally:
            self.close()

    def _frame(self, number: int) -> av.VideoFrame | None:
        pts, last = self._pts[number], self._last
        if last is None or last.pts != pts:
            with self._explained():
                last = self._advance(pts)
        is_it = last and (last.pts, last.width, last.height) == (pts, self.width, self.height)
        return last if is_it else None

    def _advance(self, pts: int) -> av.VideoFrame | None:
        """Returns the first frame from `pts` on that decodes."""
        container = self._container or self._rewind()
        key = self._keys[max(bisect_right(self._keys, pts) - 1, 0)] if self._keys else pts
        asked, self._asked_pts = self._asked_pts, pts
        # Seek only to go back, or when a key frame lets the decoder skip some frames.
        if asked is not None and asked < pts and key <= self._pts[bisect_right(self._pts, asked)]:
            return self._skip_to(pts)
        container.seek(key, stream=container.streams.video[0])
        self._frames, self._last = _decoded(container), None
        frame = self._skip_to(pts)
        if frame is None or frame.pts != pts:  # a container with no index may land past the frame
            self._rewind()
            self._asked_pts = pts
            return self._skip_to(pts)
        return frame

    def _skip_to(self, pts: int) -> av.VideoFrame | None:
        while self._last is None or self._last.pts is None or self._last.pts < pts:
            self._last = next(self._frames, None)
            if self._last is None:
                break
        return self._last

    def _rewind(self) -> InputContainer:
        self.close()
        self._container = self._open()
        self._container.streams.video[0].codec_context.thread_count = 1
        self._frames = _decoded(self._container)
        return self._container

    def close(self) -> None:
        if self._container:
            self._container.close()
        self._container, self._frames = None, iter(())
        self._last = self._asked_pts = None

    def _open(self) -> InputContainer:
        # A playlist posing as a video must reach neither the network nor other files.
        allowed = {"protocol_whitelist": "file", "format_whitelist": _CONTAINERS}
        return av.open(str(self.path.absolute()), options=allowed)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (av.FFmpegError, OSError) as error:
            cause = error.strerror
            if isinstance(error, av.InvalidDataError):
                cause = "it is no video, or was cut off before its index was written"
            raise RigError(f"{self.path} cannot be read as a video ({cause})") from None
