"""Chosen frames of a stream as H.264, copied wherever the stored groups allow it."""

import os
from collections import Counter
from collections.abc import Generator, Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, cast

import av
import numpy as np

from rig.episode.h264 import GROUP_FRAMES, Encoder, Image, to_i420
from rig.episode.layout import Times
from rig.episode.stream import Stream
from rig.errors import RigError
from rig.exchange.export.framing import picture
from rig.exchange.export.options import Fit
from rig.streams import StreamSpec

_READ_FRAMES = 60 * GROUP_FRAMES  # bounds the memory of a copy
_ENCODERS = {"av1": ("libsvtav1", 12), "h264": ("libx264", "medium"), "hevc": ("libx265", "medium")}
_PRESETS = ("ultrafast", "superfast", "veryfast", "faster", "fast", "medium", "slow", "slower")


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
        # The preset shapes the headers, of which a merged file has only its first part's.
        stated = info.get("video.preset")
        known = range(14) if codec == "av1" else _PRESETS
        options["preset"] = str(stated if stated in known else preset)
        if codec == "hevc":
            options["x265-params"] = "log-level=error" + ":lossless=1" * (pix_fmt == "gray12le")
        return cls(encoder, pix_fmt, options)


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
    stream: Stream, frames: Times, spec: StreamSpec, rate_hz: float, tally: Counter[str],
    fit: Fit = "stretch",
) -> Generator[tuple[bytes, bool]]:  # fmt: skip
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
            image = picture(stream, index, spec, fit)
            yield encoder.encode(to_i420(image)), encoded % GROUP_FRAMES == 0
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


def _exact(rate_hz: float) -> Fraction:
    return Fraction(rate_hz).limit_denominator(100_000)


def encode_mp4(
    path: Path, images: Iterable[Image], spec: StreamSpec, rate_hz: float, encoding: VideoEncoding
) -> None:
    """Takes RGB images, or for depth those that are in the encoding's own pixel format."""
    os.environ.setdefault("SVT_LOG", "1")  # errors only; it has no option for that
    given = encoding.pix_fmt if spec.kind == "depth" else "rgb24"
    with av.open(str(path), "w", format="mp4") as container:
        added = container.add_stream(encoding.encoder, _exact(rate_hz), encoding.options)
        track = cast(av.VideoStream, added)
        codec = track.codec_context
        codec.width, codec.height, codec.pix_fmt = spec.width, spec.height, encoding.pix_fmt
        for image in images:
            container.mux(track.encode(av.VideoFrame.from_ndarray(image, format=given)))
        container.mux(track.encode())


def write_mp4(
    path: Path, stream: Stream, frames: Times, spec: StreamSpec, rate_hz: float,
    tally: Counter[str], fit: Fit = "stretch", encoding: VideoEncoding | None = None,
) -> None:  # fmt: skip
    """Writes a video that shows frame k at exactly k / rate_hz."""
    if encoding:
        tally["encoded_frames"] += len(frames)
        images = (picture(stream, index, spec, fit) for index in frames.tolist())
        encode_mp4(path, images, spec, rate_hz, encoding)
    else:
        coded, rate = packets(stream, frames, spec, rate_hz, tally, fit), _exact(rate_hz)
        mux_mp4(path, coded, spec, 1 / rate, range(len(frames) + 1), rate)
