"""Measures and encodes the samples of an imported take, and hands them to the episode's writer."""

import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from itertools import count
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from rig.episode import h264
from rig.episode.layout import ABSENT, NONE_LOST, FrameStats, Lost, pack_row
from rig.episode.writer import EpisodeWriter, encoding_of
from rig.exchange.imports.take import Take, Track, VideoFrames, ranges
from rig.exchange.video import to_i420
from rig.recorder.pixels import THUMBNAIL, FrameAnalyzer, frame_encoder

COLOR = "h264"
_COMMIT_BYTES = 16 << 20

type _Encoded = tuple[FrameStats, bytes, bytes] | None
"""A sample's measurements, preview and content. None if it does not decode, or does not fit."""


def append_tracks(
    writer: EpisodeWriter, take: Take, keep_pixels: bool, report: Callable[[int, int], None]
) -> None:
    """Each video has a thread. The other readers share a file, and so take turns."""
    total = sum(len(track.timing.t_ns) for track in take.tracks.values() if track.spec.is_image)
    done, lock, ended = count(1), threading.Lock(), threading.Event()

    def after_sample(track: Track) -> None:
        if ended.is_set():
            raise CancelledError
        with lock:
            if writer.backlog_bytes > _COMMIT_BYTES:
                writer.commit()
            if track.spec.is_image:
                report(next(done), total)

    def append(name: str) -> list[int]:
        """Returns the numbers of the samples that are lost."""
        track, rejected, lost = take.tracks[name], [], NONE_LOST
        t_ns = track.timing.t_ns
        arrivals_ns = t_ns if track.timing.arrival_ns is None else track.timing.arrival_ns
        samples = _until_unreadable(_encoded(track, keep_pixels), take, track)
        for seq, times in enumerate(zip(t_ns.tolist(), arrivals_ns.tolist(), strict=True)):
            if sample := next(samples, None):
                stats, preview, content = sample
                row = pack_row(*times, times[1], seq, ABSENT, ABSENT, *lost, *stats)
                writer.append(name, row, content, preview)
                lost = NONE_LOST
            else:
                rejected.append(seq)
                lost = lost.plus(Lost(rejected=1))
            after_sample(track)
        samples.close()  # and with it the video
        facts = {"key": track.key, **track.facts}
        writer.note_stream(name, info=facts, refused=0, lost_at_end=lost)
        return rejected

    videos = [name for name, track in take.tracks.items() if isinstance(track.values, VideoFrames)]
    with ThreadPoolExecutor(max(1, len(videos))) as threads:
        try:
            running = {name: threads.submit(append, name) for name in videos}
            rejections = {name: append(name) for name in take.tracks if name not in running}
            rejections |= {name: future.result() for name, future in running.items()}
        finally:
            ended.set()
    for name, track in take.tracks.items():
        if rejected := rejections[name]:
            take.missing.append(
                f"{len(rejected)} of the {len(track.timing.t_ns)} frames of {track.key} are "
                f"absent, do not decode, or differ in size from the first: {ranges(rejected)}"
            )


def _until_unreadable(samples: Iterator[_Encoded], take: Take, track: Track) -> Generator[_Encoded]:
    with take.reading(f"the rest of {track.key}"):
        yield from samples


def _encoded(track: Track, keep_pixels: bool) -> Iterator[_Encoded]:
    spec, values = track.spec, track.values
    if not spec.is_image:
        yield from (None if row is None else (FrameStats(), b"", row.tobytes()) for row in values)
        return
    if isinstance(values, VideoFrames) and spec.width % 2 == spec.height % 2 == 0:
        yield from _transcoded(track, values, keep_pixels)
        return
    analyzer = FrameAnalyzer(spec)
    encode = frame_encoder(spec, encoding_of(spec, COLOR)) if keep_pixels else lambda frame: b""
    for t_ns, picture in zip(track.timing.t_ns.tolist(), values, strict=False):
        if picture is None or picture.shape != spec.shape or picture.dtype != spec.dtype:
            yield None
        else:
            frame = np.ascontiguousarray(picture)
            yield *analyzer.measure(frame, t_ns), encode(frame)


def _transcoded(track: Track, frames: VideoFrames, keep_pixels: bool) -> Iterator[_Encoded]:
    """Measures only the rows that a thumbnail is made of, as it would those of a YUYV camera."""
    width, height = track.spec.width, track.spec.height
    rows = np.arange(0, height, max(1, height // (2 * THUMBNAIL[1])))
    analyzer = FrameAnalyzer(track.spec.model_copy(update={"format": "yuyv", "height": len(rows)}))
    encoder = h264.Encoder(width, height, track.spec.rate_hz or 30) if keep_pixels else None
    planar = frames.video.frames(frames.numbers, to_i420)
    for i420, t_ns in zip(planar, track.timing.t_ns.tolist(), strict=False):
        if i420 is None:
            yield None
        else:
            measured = analyzer.measure(_as_yuyv(i420, rows), t_ns)
            yield *measured, encoder.encode(np.ascontiguousarray(i420)) if encoder else b""


def _as_yuyv(i420: NDArray[Any], rows: NDArray[Any]) -> NDArray[Any]:
    height, width = len(i420) * 2 // 3, i420.shape[1]
    blue, red = i420[height:].reshape(2, height // 2, width // 2)
    chroma = cv2.merge([blue[rows // 2], red[rows // 2]]).reshape(len(rows), width)
    return np.asarray(cv2.merge([i420[rows], chroma]))
