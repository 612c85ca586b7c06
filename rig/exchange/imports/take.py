"""What the reader of each format hands over: one episode, its pixels not yet decoded."""

import hashlib
import json
import re
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from rig.episode.layout import Times
from rig.errors import RigError
from rig.exchange.video import Video
from rig.streams import MAX_VALUES, StreamSpec, TimeSource

_ON_BEAT_S = 1e-4
_COMMAND = re.compile(r"(?<![a-z])(actions?|commands?|cmd|target|goal)(?![a-z])", re.IGNORECASE)


class Listing(NamedTuple):
    episodes: dict[str, Any]
    """By the name that the source's user knows each by, what the reader needs to find it."""
    missing: Sequence[str] = ()


class Beat(NamedTuple):
    t_ns: Times
    rate_hz: float | None
    time_source: TimeSource
    arrival_ns: Times | None = None

    def first(self, count: int) -> Beat:
        return self._replace(t_ns=self.t_ns[:count])

    def spec(self, **table: Any) -> StreamSpec:
        return StreamSpec(**table, rate_hz=self.rate_hz, time_source=self.time_source)


def counted(count: int, rate_hz: float, start_ns: int = 0) -> Beat:
    """Times that are only `index / rate`."""
    t_ns = start_ns + np.rint(np.arange(count) * 1e9 / rate_hz).astype(np.int64)
    return Beat(t_ns, rate_hz, "synthetic")


@dataclass
class Track:
    spec: StreamSpec
    beat: Beat
    values: Iterable[NDArray[Any] | None]
    """One for each time, None where it does not decode; read once."""
    info: dict[str, Any]


@dataclass
class Take:
    rate_hz: float
    number: int | None = None
    """Its place in its dataset."""
    tracks: dict[str, Track] = field(default_factory=dict)
    attrs: dict[str, Any] = field(default_factory=dict)
    """Root attributes that the source states."""
    outcome: str | None = None
    missing: list[str] = field(default_factory=list)
    """What the source should hold and does not."""
    notes: list[str] = field(default_factory=list)
    """What was left out or assumed."""
    content: Any = field(default_factory=hashlib.sha256)
    """The hash behind the id. Readers add whatever `add` cannot see, such as pixels."""

    def add(
        self, key: str, name: str, beat: Beat, values: Iterable[NDArray[Any] | None], **spec: Any
    ) -> Track:
        """`key` is the source's name for the stream, and `name` ours, once made fit and unique."""
        device, channel = map(_fit, name.split("/"))
        name, twin = f"{device}/{channel}", 1
        while name in self.tracks:
            name = f"{device}/{channel}_{(twin := twin + 1)}"
        track = self.tracks[name] = Track(beat.spec(**spec), beat, values, {"key": key})
        self.content.update(key.encode() + beat.t_ns.tobytes())
        return track

    def add_numbers(
        self, key: str, name: str, beat: Beat, values: NDArray[Any], **spec: Any
    ) -> None:
        """By default a `vector` of unnamed columns in no known unit, its role read from `key`."""
        if values.dtype.kind not in "biuf" or not 0 < values[:1].size <= MAX_VALUES:
            self.leave_out(key, f"it is not rows of 1 to {MAX_VALUES} numbers")
            return
        rows = np.ascontiguousarray(values[: len(beat.t_ns)], "<f8")
        rows = rows.reshape(len(rows), -1)
        usual: dict[str, Any] = {"role": "command" if is_command(key) else "state"}
        if spec.setdefault("kind", "vector") in ("joints", "vector"):
            usual |= {"names": [f"j{i}" for i in range(rows.shape[1])], "unit": "unknown"}
        self.add(key, name, self.fitted(key, beat, len(values)), rows, **usual | spec)
        self.content.update(rows)

    def add_video(
        self, key: str, camera: str, beat: Beat, video: Video, frames: Sequence[int]
    ) -> None:
        size = {"width": video.width, "height": video.height}
        values = video.frames(frames)
        self.add(key, f"{camera}/color", beat, values, kind="color", role="state", **size)
        self.content.update(np.array(video.checksums, "<u4"))

    def add_images(
        self, key: str, camera: str, beat: Beat, frames: Iterable[NDArray[Any] | None],
        shape: Sequence[int], scale_m: float | None = None,
    ) -> Track:  # fmt: skip
        """RGB, or depth if there is a scale."""
        spec: dict[str, Any] = {"role": "state", "height": shape[0], "width": shape[1]}
        spec |= {"kind": "depth", "scale_m": scale_m} if scale_m else {"kind": "color"}
        return self.add(key, f"{camera}/{spec['kind']}", beat, frames, **spec)

    def stamped(self, t_ns: Times) -> Beat:
        """The rows' times: synthetic if they keep a beat more exactly than measured ones can."""
        since_s, rate_hz = (t_ns - t_ns[0]) / 1e9, self.rate_hz
        reach_s = _ON_BEAT_S + np.abs(since_s).max() * np.finfo(np.float32).eps
        places = np.rint(since_s * rate_hz)
        if np.abs(since_s - places / rate_hz).max() <= reach_s and (np.diff(places) > 0).all():
            if skipped := int(places[-1]) + 1 - len(places):
                self.missing.append(f"its timestamps skip {skipped} of {int(places[-1]) + 1} rows")
            exact_ns = np.rint(places * 1e9 / rate_hz).astype(np.int64)  # undoes float32's rounding
            return Beat(t_ns[0] + exact_ns, rate_hz, "synthetic")
        steady = len(t_ns) > 2 and since_s[-1] > 0 and np.ptp(np.diff(since_s)) <= reach_s
        return Beat(t_ns, rate_hz, "synthetic" if steady else "publisher")

    def fitted(self, key: str, beat: Beat, count: int) -> Beat:
        """The times of a stream that should have a sample in each row, and has `count`."""
        if count != len(beat.t_ns):
            self.missing.append(f"{key} has {count} samples for {len(beat.t_ns)} rows")
        return beat.first(count)

    def leave_out(self, key: str, why: str) -> None:
        self.notes.append(f"{key} is left out: {why}")

    def identity(self, start_ns: int) -> str:
        """The same for the same content, wherever it lies. It sorts as the dataset does."""
        content = self.content.copy()
        content.update(json.dumps([self.attrs, self.outcome], sort_keys=True).encode())
        stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime(max(start_ns, 0) // 10**9))
        place = "" if self.number is None else f"ep{self.number:06d}-"
        # 64 bits, because all undated episodes share one second.
        return f"{stamp}-{place}{content.hexdigest()[:16]}"


def is_command(key: str) -> bool:
    return bool(_COMMAND.search(key))


def stated_columns(names: Any, units: Any, count: int) -> dict[str, Any]:
    """Those of a source's names and units that fit its `count` columns."""

    def fit(words: Any) -> list[str]:
        many = isinstance(words, list | tuple | np.ndarray) and len(words) == count
        return [it.decode() if isinstance(it, bytes) else str(it) for it in words] if many else []

    stated: dict[str, Any] = {"unit": fit(units)} if any(fit(units)) else {}
    return stated | ({"names": fit(names)} if len(set(fit(names))) == count else {})


def decoded(content: Any, flag: int = cv2.IMREAD_COLOR) -> NDArray[Any]:
    """A JPEG or PNG, its channels in OpenCV's order."""
    image = None
    if len(content):
        image = cv2.imdecode(np.frombuffer(content, np.uint8), flag | cv2.IMREAD_IGNORE_ORIENTATION)
    if image is None:
        raise RigError("one of its images does not decode; fetch the file again")
    return image


def _fit(word: str) -> str:
    word = re.sub(r"[^A-Za-z0-9_-]+", "_", word).strip("_-")[-56:].lstrip("_-") or "unnamed"
    return f"{word}_" if word in ("t_ns", "valid") else word
