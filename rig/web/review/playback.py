"""An episode's steps, frames and losses, in seconds from the start of the take."""

from contextlib import suppress

import numpy as np
from msgspec import Struct

from rig.episode.reader import EpisodeReader
from rig.episode.steps import slots
from rig.episode.stream import Stream
from rig.errors import DamagedError
from rig.web.frame_times import TICKS_PER_S, frame_ticks, times_s
from rig.web.videos import stream_depth_range

GAP_PERIODS = 2.5


class Camera(Struct):
    name: str
    kind: str
    width: int
    height: int
    error: str | None = None
    t_s: list[float] = []
    """When each frame begins, and the last ends."""
    frame_of_step: list[int] = []
    gap_s: float | None = None
    """A frame older than this is no longer the present."""
    preview: bool = False
    """It has to be encoded for the browser."""
    range_m: list[float] | None = None
    """The depths that are shown as red and as blue."""


class Playback(Struct):
    steps_s: list[float]
    cameras: list[Camera]
    losses_s: dict[str, list[tuple[float, float]]]
    """Where samples are missing, by stream. A finding only tells the first and the last place."""


def _camera(episode: EpisodeReader, stream: Stream) -> Camera:
    spec = stream.spec
    camera = Camera(stream.name, spec.kind, spec.width, spec.height)
    if not len(stream):
        camera.error = "no frames were recorded"
        return camera
    try:
        camera.t_s = (frame_ticks(episode, stream) / TICKS_PER_S).round(6).tolist()
        camera.frame_of_step = episode.steps.index(stream.name).tolist()
        camera.gap_s = GAP_PERIODS / spec.rate_hz if spec.rate_hz else None
        camera.preview = stream.metadata.encoding != "h264"
        if spec.kind == "depth":
            camera.range_m = [limit * (spec.scale_m or 1) for limit in stream_depth_range(stream)]
    except DamagedError as error:
        camera.error = str(error)
    return camera


def _losses_s(episode: EpisodeReader, stream: Stream) -> list[tuple[float, float]]:
    """Returns the intervals in which losses were counted, or else in which the rate shows some."""
    t_s = np.maximum.accumulate(times_s(episode, stream))
    lost = stream.column("lost")[1:].any(axis=1)
    if not lost.any() and len(t_s) > 1 and (period_s := float(np.median(np.diff(t_s)))):
        lost = np.diff(slots(t_s * 1e9, period_s * 1e9)) > 1
    return list(zip(t_s[:-1][lost].tolist(), t_s[1:][lost].tolist(), strict=True))


def playback(episode: EpisodeReader) -> Playback:
    losses_s = {}
    for finding in episode.findings:
        if finding.check == "dropped_frames" and finding.cause.startswith("lost"):
            for name in episode.streams.keys() & finding.streams:
                with suppress(DamagedError):  # its picture or its plot says so
                    losses_s[name] = _losses_s(episode, episode.streams[name])
    return Playback(
        ((episode.steps.t_ns - episode.metadata.start_ns) / 1e9).tolist(),
        [_camera(episode, stream) for stream in episode.streams.values() if stream.spec.is_image],
        losses_s,
    )
