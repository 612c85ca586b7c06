"""Chosen frames of a stream as H.264, copied wherever the stored groups allow it."""

import os
from collections import Counter
from collections.abc import Generator, Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, cast

import av
import cv2
import numpy as np

from rig.episode.h264 import GROUP_FRAMES, Encoder, Image, to_i420
from rig.episode.layout import Times
from rig.episode.stream import Stream
from rig.errors import RigError
from rig.streams import StreamSpec

_READ_FRAMES = 60 * GROUP_FRAMES  # bounds the memory of a copy
_ENCODERS = {
    "av1": ("libsvtav1", "12"),
    "h264": ("libx264", "veryfast"),
    "hevc": ("libx265", "veryfast"),
}


class VideoEncoding(NamedTuple):
    """That of another dataset. LeRobot's merge joins video files, so it has to be the same."""

    encoder: str
    pix_fmt: str
    options: dict[str, str]

    @classmethod
    def of(cls, info: Mapping[str, object]) -> VideoEncoding:
        """Reads a LeRobot feature's `info`; what that leaves out is as LeRobot's defaults are."""
        codec, pix_fmt = (
            str(info.get("video.codec", "av1")),
            str(info.get("video.pix_fmt", "yuv420p")),
        )
        encoder, preset = _ENCODERS.get(codec, ("", ""))
        formats = av.Codec(encoder, "w").video_formats if encoder else None
        if pix_fmt not in [known.name for known in formats or ()]:
            raise RigError(f"cannot be encoded as the dataset is, in {codec} with {pix_fmt}")
        options = {"g": str(info.get("video.g") or 2), "crf": str(info.get("video.crf") or 30)}
        quiet = {"x265-params": "log-level=error"} if codec == "hevc" else {}
        return cls(encoder, pix_fmt, options | {"preset": preset} | quiet)


def picture(stream: Stream, index: int, spec: StreamSpec) -> Image:
    """Returns a frame at the size of `spec`."""
    image = stream[index]
    if image.shape == spec.shape:
        return image
    # Averaging depth would invent surfaces between near and far.
    method = cv2.INTER_NEAREST_EXACT if spec.kind == "depth" else cv2.INTER_AREA
    return cv2.resize(image, (spec.width, spec.height), interpolation=method)


def _copyable(frames: Times) -> list[bool]:
    """A frame can be copied if all before it in its group come just before it, in order."""
    place, rows = frames % GROUP_FRAMES, np.arange(len(frames))
    follows = np.diff(frames, prepend=-2) == 1
    run_start = np.maximum.accumulate(~follows * rows)
    # Lone key frames, as at a lower rate, would only break up the new groups.
    lone = ~follows & ~np.append(follows[1:], False)
    copyable: list[bool] = ((rows - run_start >= place) & ~lone).tolist()
    return copyable


def packets(
    stream: Stream, frames: Times, spec: StreamSpec, rate_hz: float, tally: Counter[str]
) -> Generator[tuple[bytes, bool]]:
    """Yields an Annex B packet for each of `frames`, and whether it is a key frame."""
    as_stored = stream.metadata.encoding == "h264" and spec.shape == stream.spec.shape
    copyable = _copyable(frames) if as_stored else [False] * len(frames)
    if any(copyable):  # the stored rate gives new groups the same headers as the copied ones
        rate_hz = stream.spec.rate_hz or 30
    encoder, encoded, first = None, 0, 0
    stored: list[bytes] = []
    for index, copy in zip(frames.tolist(), copyable, strict=True):
        tally["copied_frames" if copy else "encoded_frames"] += 1
        if copy:
            if not first <= index < first + len(stored):
                end = min(index + _READ_FRAMES, int(frames.max()) + 1)
                first, stored = index, stream.encoded(index, end)
            encoder = None
            yield stored[index - first], index % GROUP_FRAMES == 0
        else:
            if encoder is None:
                encoder, encoded = Encoder(spec.width, spec.height, rate_hz), 0
            yield encoder.encode(to_i420(picture(stream, index, spec))), encoded % GROUP_FRAMES == 0
            encoded += 1


def coded_size(spec: StreamSpec) -> tuple[int, int]:
    """Returns the width and height of a video, whose sides are even."""
    return spec.width + spec.width % 2, spec.height + spec.height % 2


def mux_mp4(
    path: Path,
    coded: Iterable[tuple[bytes, bool]],
    spec: StreamSpec,
    tick_s: Fraction,
    ticks: Sequence[int],
    rate_hz: Fraction,
) -> None:
    """Writes a video that shows packet k from `ticks[k]` to `ticks[k + 1]`."""
    with av.open(str(path), "w", format="mp4") as container:
        track = container.add_stream("libx264", rate=rate_hz)
        track.time_base, codec = tick_s, track.codec_context
        codec.width, codec.height = coded_size(spec)
        # PyAV opens this encoder though it gets no frame. Without global headers of its own,
        # the file takes those of the first packet.
        codec.flags &= ~av.codec.context.Flags.global_header.value
        codec.thread_count, codec.options = 1, {"preset": "ultrafast", "tune": "zerolatency"}
        for (content, is_key), (begin, end) in zip(coded, pairwise(ticks), strict=True):
            packet = av.Packet(content)
            packet.stream, packet.time_base = track, tick_s
            packet.pts = packet.dts = begin
            packet.duration, packet.is_keyframe = end - begin, is_key
            container.mux_one(packet)


def _encode_mp4(
    path: Path,
    images: Iterable[Image],
    spec: StreamSpec,
    rate_hz: Fraction,
    encoding: VideoEncoding,
) -> None:
    os.environ.setdefault("SVT_LOG", "1")  # errors only; it has no option for that
    with av.open(str(path), "w", format="mp4") as container:
        track = cast(
            av.VideoStream, container.add_stream(encoding.encoder, rate_hz, encoding.options)
        )
        track.width, track.height, track.pix_fmt = spec.width, spec.height, encoding.pix_fmt
        for image in images:
            container.mux(track.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        container.mux(track.encode())


def write_mp4(
    path: Path, stream: Stream, frames: Times, spec: StreamSpec, rate_hz: float,
    tally: Counter[str], encoding: VideoEncoding | None = None,
) -> None:  # fmt: skip
    """Writes a video that shows frame k at exactly k / rate_hz."""
    rate = Fraction(rate_hz).limit_denominator(100_000)
    if encoding:
        tally["encoded_frames"] += len(frames)
        images = (picture(stream, index, spec) for index in frames.tolist())
        _encode_mp4(path, images, spec, rate, encoding)
    else:
        coded = packets(stream, frames, spec, rate_hz, tally)
        mux_mp4(path, coded, spec, 1 / rate, range(len(frames) + 1), rate)
