"""What the daemon and the recorder say to each other."""

from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from rig.episode.labels import Label
from rig.episode.layout import NONE_LOST, Lost
from rig.episode.metadata import EpisodeMetadata
from rig.episode.stream_metadata import StoredSpec
from rig.process.messages import Message, Request

Complaint = Literal["rejected", "second_publisher", "wild_stamp", "overload", "flood", "stray"]


class RecorderSetup(Message):
    data: Path
    sockets: Path
    color: str
    streams: dict[str, StoredSpec]
    wall_offset_ns: int
    """The time base of the reports. It is fixed, so that a step of the wall clock is no gap."""
    latencies_ms: dict[str, float] = {}
    """The measured ones, which replace those of `streams`."""


class StartTake(Request[None]):
    mono_ns: int
    metadata: EpisodeMetadata


class MarkTake(Request[None]):
    id: str
    mono_ns: int
    label: Label


class StopTake(Message):
    mono_ns: int
    metadata: EpisodeMetadata
    """With whatever has changed since the start."""
    labels: list[Label]


class SetLatencies(Message):
    latencies_ms: dict[str, float]


class DriverEnded(Message):
    streams: list[str]
    mono_ns: int


class StreamReport(Struct):
    """One stream's samples since the last report, and its totals."""

    rows: bytes = b""
    values: bytes = b""
    """Empty for images."""
    previews: bytes = b""
    info: dict[str, Any] = {}
    received: int = 0
    lost: Lost = NONE_LOST
    arrival_mono_ns: int | None = None
    """Of the newest sample."""
    heard_mono_ns: int | None = None
    """When its publisher last sent a sample or a heartbeat."""
    timestamp_given: bool = False
    """Whether the newest sample came with a `t_ns`."""
    complaints: dict[Complaint, str] = {}


class Report(Message):
    """Is sent five times a second."""

    mono_ns: int
    streams: dict[str, StreamReport]
    stray: str | None
    """A message since the last report that belongs to no stream."""
    strays: int
    disk_wait_s: float


class Sealed(Message):
    id: str
    path: Path | None
    """None if the take could not be sealed."""
    failure: str | None


RecorderNews = Report | Sealed
Instruction = StartTake | MarkTake | StopTake | SetLatencies | DriverEnded
