"""What `rig status --json` prints. Each component of the daemon fills in its own fields."""

from typing import Literal

from msgspec import Struct, field

from rig.catalog.row import EpisodeSummary
from rig.clock.state import ClockState, HostClock

State = Literal["starting", "ready", "recording", "stopping"]


class Alert(Struct, frozen=True):
    check: str
    severity: Literal["warning", "fault"]
    text: str
    remedy: str
    streams: tuple[str, ...] = ()
    blocks: bool = False
    """Whether a take is refused while the alert stands."""
    of_last_take: bool = False
    """Whether it repeats the last take's verdict, which the operator has heard."""

    def __str__(self) -> str:
        return f"{self.text}: {self.remedy}"


class ProcessStatus(Struct, omit_defaults=True):
    pid: int | None
    restarts: int | None = None


class Processes(Struct, omit_defaults=True):
    daemon: ProcessStatus
    drivers: dict[str, ProcessStatus]
    recorder: ProcessStatus | None = None
    gateway: ProcessStatus | None = None


class StreamStatus(Struct):
    kind: str
    up: bool
    declared_hz: float | None
    rate_hz: float = 0.0
    received: int = 0
    lost: dict[str, int] = {}


class TakeStatus(Struct):
    id: str
    task: str | None
    elapsed_s: float
    intervening: bool = False


class SeriesStatus(Struct):
    """The timed takes of `rig record`."""

    takes: int
    done: int
    started: int
    """With those that have to be repeated."""
    left_s: float
    """Of the running take, or until the next."""
    waiting_for: str | None
    """What keeps the next take from starting."""
    over: bool
    error: str | None


class ComparisonStatus(Struct):
    """The blind comparison of `rig compare`. It tells no result until it is over."""

    id: str
    policies: list[str]
    round: int | None
    rounds: int
    """At most."""
    trials: int
    over: bool
    best: str | None


class BlockStatus(Struct):
    minutes_in: float
    seconds_to_break: float
    on_break: bool
    break_left_s: float
    override: str | None


class TaskStatus(Struct):
    id: str
    instruction: str
    target: int | None
    usable: int
    """The takes that need not be repeated, which includes those that await review."""
    phases: list[str]
    prompt: str | None


class CameraDrift(Struct):
    verdict: str
    displacement_mm: float | None
    rotation_deg: float | None


class CalibrationStatus(Struct):
    state: str = "none"
    text: str = ""
    age_s: float | None = None
    check_id: str | None = None
    override: str | None = None
    blocks: bool = False
    calibration_id: str | None = None
    cameras: dict[str, CameraDrift] = {}


class SoundStatus(Struct):
    muted: bool = True
    problem: str | None = None


class PedalStatus(Struct):
    up: bool
    alert: Alert | None = None


class Status(Struct, kw_only=True):
    rig: str
    state: State
    alerts: list[Alert]
    """Worst first."""
    data: str
    processes: Processes
    streams: dict[str, StreamStatus] = {}
    ignored_messages: int = 0
    delays_ms: dict[str, float] = {}
    take: TakeStatus | None = None
    series: SeriesStatus | None = None
    comparison: ComparisonStatus | None = None
    recent: list[EpisodeSummary] = []
    """Oldest first."""
    operator: str | None = None
    block: BlockStatus | None = None
    """None for an operator who is rested."""
    task: TaskStatus | None = None
    tasks: list[str] = []
    usable_today: int = 0
    disk_hours_left: float = 0.0
    clock: ClockState = ClockState("host", None)
    hosts: dict[str, HostClock] = {}
    calibration: CalibrationStatus = field(default_factory=CalibrationStatus)
    sound: SoundStatus = field(default_factory=SoundStatus)
    pedals: dict[str, PedalStatus] = {}

    @property
    def on_break(self) -> bool:
        return bool(self.block and self.block.on_break)

    @property
    def refuses_takes(self) -> bool:
        return self.on_break or any(alert.blocks for alert in self.alerts)
