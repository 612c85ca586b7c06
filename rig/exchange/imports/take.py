"""What the reader of each format hands over: one episode, its pixels not yet decoded."""

import hashlib
import json
import re
import time
from collections.abc import Buffer, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from rig.episode.labels import Outcome
from rig.episode.metadata import SourceFault
from rig.errors import FatalError, RigError
from rig.exchange.imports.timing import Timing
from rig.exchange.source_errors import OutsideError, UnsupportedError
from rig.exchange.video import Video
from rig.streams import MAX_SIDE_PX, MAX_VALUES, StreamSpec

type Samples = Iterable[NDArray[Any] | None]
"""One for each time, None where it does not decode. They are read once."""

_COMMAND = re.compile(r"(?<![a-z])(actions?|commands?|cmd|target|goal)(?![a-z])", re.IGNORECASE)


class Listing(NamedTuple):
    episodes: Mapping[str, object]
    """By the name that the source's user knows each by, what the reader needs to find it."""
    missing: Sequence[str] = ()


class Stated(TypedDict, total=False):
    """The fields of `EpisodeMetadata` that a source may state."""

    task: str | None
    instruction: str | None
    robot: str | None
    source: str | None
    operator: str | None
    rig: str | None


class Columns(TypedDict, total=False):
    """The fields of `StreamSpec` that say what the columns are."""

    names: list[str]
    unit: str | list[str]


class Mark(NamedTuple):
    label: str
    t_ns: int


@dataclass
class VideoFrames:
    """The `Samples` of a video. The writer takes them from it without going through RGB."""

    video: Video
    numbers: Sequence[int]

    def __iter__(self) -> Iterator[NDArray[Any] | None]:
        return self.video.frames(self.numbers)


@dataclass(eq=False)
class Track:
    spec: StreamSpec
    timing: Timing
    values: Samples
    key: str
    """Its name in the source."""
    facts: dict[str, object] = field(default_factory=dict)
    """What a driver would report of it, such as `intrinsics`."""


@dataclass
class Take:
    rate_hz: float
    number: int | None = None
    """Its place in its dataset."""
    tracks: dict[str, Track] = field(default_factory=dict)
    stated: Stated = field(default_factory=lambda: Stated())
    tags: dict[str, str] = field(default_factory=dict)
    outcome: Outcome | None = None
    interrupted: str | None = None
    reference: str | None = None
    """The camera that paces the steps. By default the first."""
    span_ns: tuple[int, int] | None = None
    """Its start and stop. By default those of its samples."""
    marks: list[Mark] = field(default_factory=list)
    phases: list[str] = field(default_factory=list)
    """The labels of those marks that begin a phase."""
    phases_are_tasks: bool = False
    missing: list[str] = field(default_factory=list)
    """What the source should hold and does not."""
    faults: list[SourceFault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What was left out or assumed."""
    content: list[Iterable[Buffer]] = field(default_factory=list)
    """What the id is a hash of, read only if an id is needed. Readers add their pixels."""

    def add(self, key: str, name: str, timing: Timing, values: Samples, **spec: Any) -> Track:
        """`key` is the source's name for the stream, and `name` ours, once made fit and unique."""
        if not len(timing.t_ns):
            raise RigError("it has no samples")
        name = self.free_name(name)
        track = self.tracks[name] = Track(timing.spec(**spec), timing, values, key)
        self.content.append([key.encode(errors="replace"), timing.t_ns.tobytes()])
        return track

    def free_name(self, wanted: str) -> str:
        device, _, channel = wanted.partition("/")
        name = first = f"{_fit(device)}/{_fit(channel)}"
        twin = 1
        while name in self.tracks:
            name = f"{first}_{(twin := twin + 1)}"
        return name

    def add_numbers(
        self, key: str, name: str, timing: Timing, values: NDArray[Any], **spec: Any
    ) -> Track | None:
        """By default a `vector` of unnamed columns in no known unit, its role read from `key`."""
        if values.dtype.kind not in "biuf" or not 0 < values[:1].size <= MAX_VALUES:
            self.leave_out(key, f"it is not rows of 1 to {MAX_VALUES} numbers")
            return None
        rows = np.ascontiguousarray(values[: len(timing.t_ns)], "<f8")
        rows = rows.reshape(len(rows), -1)
        spec.setdefault("role", "command" if is_command(key) else "state")
        if spec.setdefault("kind", "vector") in ("joints", "vector"):
            spec = {"names": unnamed(rows.shape[1]), "unit": "unknown"} | spec
        track = self.add(key, name, self.fitted(key, timing, len(values)), rows, **spec)
        self.content.append([rows.data])
        return track

    def add_video(
        self, key: str, camera: str, timing: Timing, video: Video, frames: Sequence[int]
    ) -> None:
        self.add_images(
            key, camera, timing, VideoFrames(video, frames), (video.height, video.width)
        )
        self.content.append([np.array(video.checksums, "<u4").data])

    def add_images(
        self, key: str, camera: str, timing: Timing, frames: Samples,
        shape: Sequence[int], scale_m: float | None = None,
    ) -> Track:  # fmt: skip
        """RGB, or depth if there is a scale."""
        check_sides(shape)
        kind, depth = ("depth", {"scale_m": scale_m}) if scale_m else ("color", {})
        name, size = f"{camera.replace('/', '_')}/{kind}", {"height": shape[0], "width": shape[1]}
        return self.add(key, name, timing, frames, kind=kind, role="state", **size, **depth)

    def fitted(self, key: str, timing: Timing, count: int) -> Timing:
        """The times of a stream that should have a sample in each row, and has `count`."""
        if count != len(timing.t_ns):
            self.missing.append(f"{key} has {count} samples for {len(timing.t_ns)} rows")
        return timing.subset(slice(count))

    @contextmanager
    def reading(self, key: str) -> Iterator[None]:
        """A stream that cannot be read costs no other."""
        try:
            yield
        except FatalError, OutsideError:
            raise
        except LeftOutError as error:
            self.leave_out(key, str(error))
        except UnsupportedError as error:
            self.faults.append(
                SourceFault("unsupported", f"{key} is not read: {error}", error.remedy)
            )
        except RigError as error:
            self.faults.append(
                SourceFault("unreadable", f"{key} is lost: {error.what}", error.remedy)
            )

    def leave_out(self, key: str, why: str) -> None:
        self.notes.append(f"{key} is left out: {why}")

    def inconsistent(self, text: str, remedy: str = "") -> None:
        """The source contradicts itself, and the episode may be wrong for it."""
        self.faults.append(SourceFault("inconsistent", text, remedy))

    def overruled(self, text: str) -> None:
        """The metadata is wrong, and the rows leave no doubt of what is right."""
        self.faults.append(SourceFault("stale_metadata", text))
        self.notes.append(text)

    def set_task(self, text: str | None) -> None:
        self.stated["task"] = self.stated["instruction"] = text or None

    def identity(self, start_ns: int) -> str:
        """The same for the same content, wherever it lies. It sorts as the dataset does."""
        content = hashlib.sha256()
        for part in chain.from_iterable(self.content):
            content.update(part)
        content.update(json.dumps([self.stated, self.outcome], sort_keys=True).encode())
        date = time.strftime("%Y%m%d-%H%M%S", time.gmtime(max(start_ns, 0) // 10**9))
        place = "" if self.number is None else f"ep{self.number:06d}-"
        # 64 bits, because all undated episodes share one second.
        return f"{date}-{place}{content.hexdigest()[:16]}"


class LeftOutError(RigError):
    """A stream is sound, but an episode cannot hold it."""


def check_sides(shape: Sequence[int]) -> None:
    if not all(2 <= side <= MAX_SIDE_PX for side in shape[:2]):
        raise LeftOutError(f"its sides are not from 2 to {MAX_SIDE_PX} pixels")


def is_command(key: str) -> bool:
    return bool(_COMMAND.search(key))


def unnamed(count: int) -> list[str]:
    return [f"j{place}" for place in range(count)]


def text_of(value: object) -> str:
    """Text as HDF5 and Zarr give it: a string, bytes, or an array that holds one of those."""
    if isinstance(value, np.ndarray):
        value = value.flat[0] if value.size else None
    if isinstance(value, str):  # h5py keeps bytes that are no UTF-8 as surrogates
        value = value.encode(errors="replace")
    return value.decode(errors="replace").strip("\0").strip() if isinstance(value, bytes) else ""


def stated_columns(names: object, units: object, count: int) -> Columns:
    """Those of a source's names and units that fit its `count` columns."""

    def fit(words: object) -> list[str]:
        if isinstance(words, np.ndarray):
            words = words.tolist()
        if not isinstance(words, list | tuple) or len(words) != count:
            return []
        return [text_of(word if isinstance(word, bytes) else str(word)) for word in words]

    columns = Columns(unit=fit(units)) if any(fit(units)) else Columns()
    if len(set(fit(names))) == count > 0:
        columns["names"] = fit(names)
    return columns


def ranges(numbers: Sequence[int] | NDArray[Any], most: int = 20) -> str:
    """Returns sorted numbers as "0 to 4, 7"."""
    numbers = np.asarray(numbers)
    firsts = np.flatnonzero(np.diff(numbers, prepend=numbers[0] - 2) > 1)
    lasts = np.append(firsts[1:], len(numbers)) - 1
    runs = zip(numbers[firsts[:most]], numbers[lasts[:most]], strict=True)
    text = ", ".join(f"{first} to {last}" if last > first else str(first) for first, last in runs)
    return text + (" and more" if len(firsts) > most else "")


def _fit(word: str) -> str:
    word = re.sub(r"[^A-Za-z0-9_-]+", "_", word).strip("_-")[-56:].lstrip("_-") or "unnamed"
    return f"{word}_" if word in ("t_ns", "valid") else word
