"""The attributes of an episode's root group. The defaults are the format's, and never change."""

from typing import Literal

import msgspec
from msgspec import Struct

from rig.clock.state import ClockState, HostClock
from rig.episode.calibration import CalibrationRecord
from rig.episode.qa import Baselines, StoredProfile

FORMAT_VERSION = 2

Source = Literal["teleoperation", "policy", "simulation"]
Origin = Literal["live", "simulated", "replayed", "imported"]


class Prompt(Struct, frozen=True):
    """The scene that the operator was asked to set up."""

    cell: dict[str, str] = {}
    pose: dict[str, float] = {}
    recovery: bool = False
    text: str = ""


class CalibrationCheck(Struct, frozen=True):
    """The state of the drift check when the take started."""

    state: str
    text: str
    age_s: float | None = None
    check_id: str | None = None
    override: str | None = None


class StereoPair(Struct, frozen=True):
    streams: list[str]
    epipolar_px: float | None


class SourceFault(Struct, frozen=True):
    """What the importer found wrong with its source, apart from missing parts."""

    cause: Literal["unreadable", "unsupported", "inconsistent", "stale_metadata"]
    text: str
    remedy: str = ""
    """By default the usual one for its cause."""


class ImportSource(Struct, frozen=True):
    path: str
    format: str = ""
    episode: str = ""
    missing: list[str] = []
    """What the source should hold and does not."""
    notes: list[str] = []
    """What was left out or assumed."""
    faults: list[SourceFault] = []
    phases_are_tasks: bool = False
    """The source gave each row a task, and the phases are those."""


class EpisodeMetadata(Struct, kw_only=True):
    """docs/episode-format.md describes each field."""

    format_version: int = 1
    software: str | None = None
    id: str
    start_ns: int
    stop_ns: int = 0
    interrupted: str | None = None
    forgotten: bool = False
    max_take_s: float | None = None
    rate_hz: float
    reference: str | None = None
    streams: list[str] = []

    rig: str | None = None
    robot: str | None = None
    environment: str | None = None
    config: str | None = None
    source: str | None = None
    origin: Origin = "live"
    imported_from: ImportSource | None = None
    tags: dict[str, str] = {}

    operator: str | None = None
    operator_session: str | None = None
    minutes_into_block: float | None = None
    override: str | None = None

    task: str | None = None
    instruction: str | None = None
    target: int | None = None
    phases: list[str] = []
    coverage: dict[str, list[str]] = {}
    prompt: Prompt | None = None

    calibration_id: str | None = None
    calibration: CalibrationRecord | None = None
    calibration_check: CalibrationCheck | None = None
    stereo: list[StereoPair] = []
    clock: ClockState | None = None
    hosts: dict[str, HostClock] = {}
    wall_step_ns: int | None = None

    profile: StoredProfile = {}
    baselines: Baselines = msgspec.field(default_factory=Baselines)

    def to_attrs(self) -> dict[str, object]:
        """Returns every field as JSON, but for the two whose presence itself says something."""
        attrs: dict[str, object] = msgspec.to_builtins(self)
        for key in ("imported_from", "wall_step_ns"):
            if attrs[key] is None:
                del attrs[key]
        return attrs
