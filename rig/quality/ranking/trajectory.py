"""An episode's states and actions at one low rate: all that ranking reads of it."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from rig.episode.layout import Times
from rig.episode.pairing import is_leader
from rig.episode.reader import EpisodeReader
from rig.episode.stream import Stream
from rig.quality.series import Floats, Series, in_force, resample
from rig.streams import StreamSpec

RATE_HZ = 10
TRAJECTORY_VERSION = 2
"""Raise it when `Trajectory` or the way it is made changes, so that cached ones are made again."""
LONGEST_S = 3600

_THUMBNAIL = 12, 16
_KINDS = ("joints", "gripper", "pose", "vector")
_WORD = r"(?<![a-z])({})(?![a-z])"
_NO_POSITION = re.compile(
    _WORD.format(
        "q?vel|velocity|velocities|speeds?|twist|efforts?|torques?|currents?|loads?|forces?|wrench"
        "|temperatures?|voltages?|next|reward|done|success|stage|index|time|timestamps?"
    )
)
_GRIPPER = re.compile("grip|finger|hand(?!le)|thumb|jaw|claw")


class NumericStream(NamedTuple):
    name: str
    spec: StreamSpec
    t_ns: Times
    values: Floats


class Column(Struct, frozen=True, array_like=True):
    name: str
    is_gripper: bool = False
    wraps: bool = False
    """It is an angle that passed from one end of its range to the other, and was unwrapped."""


class Trajectory(Struct, frozen=True, array_like=True, dict=True):
    states: list[Column]
    actions: list[Column]
    rows: bytes
    """The states and then the actions of each step, as float32."""
    offset_s: float = 0
    """From the episode's start to the first step."""
    first_picture: bytes = b""
    """A small grey thumbnail of the first camera."""

    @cached_property
    def _values(self) -> Floats:
        return np.frombuffer(self.rows, "<f4").reshape(-1, len(self.states) + len(self.actions))

    @property
    def state(self) -> Floats:
        return self._values[:, : len(self.states)]

    @property
    def action(self) -> Floats:
        return self._values[:, len(self.states) :]


def is_read(name: str, spec: StreamSpec) -> bool:
    """Whether a stream holds actions, or positions of the robot or of things around it."""
    if spec.kind not in _KINDS:
        return False
    is_position = not _NO_POSITION.search(name.partition("/")[2].lower())
    return spec.is_command or (spec.role in ("state", None) and is_position)


def _unwrapped(values: Floats) -> tuple[Floats, list[bool]]:
    jumps = np.abs(np.diff(values, axis=0, prepend=values[:1])).max(axis=0)
    wraps = (jumps > 0.9 * math.tau) & (np.abs(values).max(axis=0) < math.tau + 0.01)
    return np.where(wraps, np.unwrap(values, axis=0), values), wraps.tolist()


def _one_hemisphere(poses: Floats) -> Floats:
    """Returns poses whose quaternions keep their sign, since q and -q are one rotation."""
    turns = poses[:, 3:]
    first = np.sign(turns[0, np.abs(turns[0]).argmax()])
    flips = np.where((turns[1:] * turns[:-1]).sum(axis=1) < 0, -1, 1)
    return np.hstack([poses[:, :3], turns * np.cumprod([first, *flips])[:, None]])


def _series(stream: NumericStream, start_ns: int) -> Series | None:
    """Returns the finite samples in order of time. A column that has none is zero."""
    values = np.where(np.isfinite(stream.values).any(axis=0), stream.values, 0)
    kept = np.flatnonzero((np.abs(values) < 1e15).all(axis=1))
    kept = kept[np.argsort(stream.t_ns[kept], kind="stable")]
    return ((stream.t_ns[kept] - start_ns) / 1e9, values[kept]) if len(kept) else None


def _columns(streams: list[NumericStream], start_ns: int, grid_s: Floats) -> dict[Column, Floats]:
    """Returns them by name, so that sources may differ in their streams and their joints' order."""
    named = []
    for stream in streams:
        if not (series := _series(stream, start_ns)):
            continue
        spec, (times_s, values) = stream.spec, series
        if spec.kind == "pose" and values.shape[1] == 7:
            values = _one_hemisphere(values)
        values, wraps = _unwrapped(values)
        is_named_so = len(spec.names) <= 2 and bool(_GRIPPER.search(stream.name.lower()))
        is_all_gripper = spec.kind == "gripper" or is_named_so
        on_grid = (resample if spec.rate_hz else in_force)((times_s, values), grid_s)
        for name, column, wrapped in zip(spec.names, on_grid.T, wraps, strict=True):
            if spec.is_command or not _NO_POSITION.search(name.lower()):
                is_gripper = is_all_gripper or bool(_GRIPPER.search(name.lower()))
                named.append((stream.name, name.removesuffix(".pos"), is_gripper, wrapped, column))
    uses = Counter(name for _, name, *_ in named)
    columns = {
        Column(name if uses[name] == 1 else f"{stream}:{name}", is_gripper, wrapped): column
        for stream, name, is_gripper, wrapped, column in named
    }
    return dict(sorted(columns.items(), key=lambda item: (len(item[0].name), item[0].name)))


def trajectory_of(
    streams: Iterable[NumericStream],
    start_ns: int,
    kept_ns: tuple[int, int],
    first_picture: bytes = b"",
) -> Trajectory:
    """Takes the streams that `is_read`. Without commands, each next state stands for the action."""
    streams = [stream for stream in streams if len(stream.t_ns)]
    states = [stream for stream in streams if not stream.spec.is_command]
    states = [stream for stream in states if not is_leader(stream.name)] or states
    from_s, to_s = ((t_ns - start_ns) / 1e9 for t_ns in kept_ns)
    if states:  # the last sample lasts its period, which would look like a sudden stop
        to_s = min(to_s, (max(int(stream.t_ns.max()) for stream in states) - start_ns) / 1e9)
    steps = max(2, math.floor(min(to_s - from_s, LONGEST_S) * RATE_HZ + 1e-3) + 1)
    grid_s = from_s + np.arange(steps) / RATE_HZ
    measured = _columns(states, start_ns, grid_s)
    sent = _columns([stream for stream in streams if stream.spec.is_command], start_ns, grid_s)
    sent = sent or {name: np.append(column[1:], column[-1]) for name, column in measured.items()}
    rows = np.array([*measured.values(), *sent.values()], "<f4").T.tobytes()
    return Trajectory(list(measured), list(sent), rows, from_s, first_picture)


def thumbnail(picture: NDArray[np.uint8]) -> bytes:
    grey = np.atleast_3d(picture).mean(axis=2, dtype=np.float32)
    for axis, size in enumerate(_THUMBNAIL):
        firsts = np.arange(size) * grey.shape[axis] // size
        counts = np.diff(firsts, append=grey.shape[axis]).clip(min=1)
        grey = np.add.reduceat(grey, firsts, axis) / np.expand_dims(counts, 1 - axis)
    return grey.astype(np.uint8).tobytes()


def _first_picture(camera: Stream, from_ns: int) -> bytes:
    """A preview spares decoding a frame. Format 1 has none."""
    has_previews = camera.has_column("preview_t_ns")
    times_ns = camera.column("preview_t_ns") if has_previews else camera.t_ns
    if not len(later := np.flatnonzero(times_ns >= from_ns)):
        return b""
    return thumbnail((camera.column("preview_rgb") if has_previews else camera)[int(later[0])])


def read_trajectory(episode: EpisodeReader, kept_ns: tuple[int, int]) -> Trajectory:
    streams, picture = [], b""
    for name, stream in sorted(episode.streams.items()):
        if is_read(name, stream.spec):
            streams.append(NumericStream(name, stream.spec, stream.t_ns, stream[:]))
        elif stream.spec.kind == "color" and not picture:
            picture = _first_picture(stream, kept_ns[0])
    return trajectory_of(streams, episode.metadata.start_ns, kept_ns, picture)
