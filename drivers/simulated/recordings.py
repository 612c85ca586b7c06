"""Each kind of source that `replay` plays, as channels on one clock."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

import rig
from rig.errors import RigError
from rig.exchange.lerobot_source import Dataset
from rig.exchange.video import Video
from rig.streams import StreamSpec


class Channel(NamedTuple):
    spec: StreamSpec
    times_ns: Sequence[int]
    """The rising times since the start of the recording."""
    samples: Any
    """The samples, indexed like `times_ns`."""


class Recording(NamedTuple):
    loop_ns: int
    """The length of the whole source, so that devices that play parts of it stay in phase."""
    channels: dict[str, Callable[[], Channel]]
    """Channels open on demand: a missing video matters only to whoever asks for it."""


def _rising(times_ns: NDArray[np.int64], origin_ns: int, what: str) -> list[int]:
    if len(stuck := np.flatnonzero(np.diff(times_ns) <= 0)):
        raise RigError(f"time does not advance at sample {stuck[0] + 1} of {what}")
    rising: list[int] = (times_ns - origin_ns).tolist()
    return rising


def video_file(path: Path) -> Recording:
    video = Video(path)
    if len(video) < 2:
        raise RigError(f"{path} is a single picture; name a video, or a folder of depth images")
    times_ns = _rising(np.array(video.times_ns), 0, str(path))
    # The mean of the usual intervals: gaps do not count, nor does a container's coarse clock.
    intervals_ns = np.diff(times_ns)
    period_ns = float(intervals_ns[intervals_ns < 1.5 * np.median(intervals_ns)].mean())
    rate_hz = round(1e9 / period_ns, 2)
    spec = StreamSpec(kind="color", width=video.width, height=video.height, rate_hz=rate_hz)
    channel = Channel(spec, times_ns, video)
    return Recording(times_ns[-1] + round(period_ns), {"color": lambda: channel})


class _DepthImages:
    def __init__(self, paths: list[Path]) -> None:
        self._paths = paths
        self.shape: tuple[int, ...] = ()
        self.shape = self[0].shape

    def __getitem__(self, number: int) -> NDArray[Any]:
        path = self._paths[number]
        image = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
        if image is None or image.dtype != np.uint16 or image.ndim != 2:
            raise RigError(f"{path} is no 16-bit image of one channel; move it out of the folder")
        if self.shape not in ((), image.shape):
            raise RigError(f"{path} differs in size from {self._paths[0].name}; move one of them")
        return image


def _natural_order(path: Path) -> list[str | float]:
    # Fractions count as numbers, since depth images are often named after their time in seconds.
    parts = re.split(r"(\d+(?:\.\d+)?)", path.stem.lower())
    return [float(part) if place % 2 else part for place, part in enumerate(parts)]


def depth_folder(folder: Path, rate_hz: float, scale_m: float) -> Recording:
    paths = [p for p in folder.glob("[!.]*") if p.suffix.lower() in (".png", ".tif", ".tiff")]
    if not paths:
        raise RigError(
            f"{folder} is no LeRobot dataset (meta/info.json), no episode (data.zarr) and holds "
            "no PNG or TIFF depth images; name one of these, or a video file"
        )
    images = _DepthImages(sorted(sorted(paths), key=_natural_order))
    height, width = images.shape
    spec = StreamSpec(kind="depth", width=width, height=height, rate_hz=rate_hz, scale_m=scale_m)
    period_ns = round(1e9 / rate_hz)
    channel = Channel(spec, range(0, len(paths) * period_ns, period_ns), images)
    return Recording(len(paths) * period_ns, {"depth": lambda: channel})


def lerobot_episode(root: Path, number: int) -> Recording:
    dataset = Dataset(root)
    episode = dataset.episode(number)
    times_ns = _rising(episode.times_ns, episode.times_ns[0], f"episode {number} of {root}")

    def channel(name: str) -> Channel:
        spec, samples = episode.open(name)
        return Channel(spec, times_ns, samples)

    loop_ns = times_ns[-1] + round(1e9 / dataset.info.fps)
    return Recording(loop_ns, {name: partial(channel, name) for name in dataset.keys})


def own_episode(path: Path) -> Recording:
    streams = {name: s for name, s in rig.open_episode(path).streams.items() if len(s)}
    if not streams:
        raise RigError(f"{path} holds no samples; choose another episode")
    origin_ns = min(int(stream.t_ns[0]) for stream in streams.values())
    loop_ns = max(int(stream.t_ns[-1]) for stream in streams.values()) - origin_ns + 1
    for stream in streams.values():
        if stream.spec.rate_hz:  # leave each stream a period between its last sample and its first
            span_ns = int(stream.t_ns[-1] - stream.t_ns[0])
            loop_ns = max(loop_ns, span_ns + round(1e9 / stream.spec.rate_hz))

    def channel(name: str) -> Channel:
        stream = streams[name]
        # Stored colour is RGB whatever the camera sent, and stored times are already corrected.
        table = stream.spec.to_json()
        spec = StreamSpec(
            **{k: v for k, v in table.items() if k not in ("format", "latency_ms", "drives")}
        )
        return Channel(spec, _rising(np.asarray(stream.t_ns), origin_ns, name), stream)

    channels: dict[str, Callable[[], Channel]] = {}
    for name in streams:
        if (flat := name.replace("/", "_")) in channels:
            raise RigError(f"two streams of {path} would both be the channel {flat!r}")
        channels[flat] = partial(channel, name)
    return Recording(loop_ns, channels)
