"""What an export says of itself: `manifest.json`, and the summary that the command prints."""

from collections import Counter
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from rig.episode.labels import Decision, Outcome
from rig.episode.metadata import Origin
from rig.episode.qa import StoredProfile, Verdict
from rig.exchange.export.layout import LayoutSummary
from rig.exchange.export.options import Fit

MANIFEST = "manifest.json"


class Counts(Struct, kw_only=True):
    rows: int = 0
    repeated_rows: int = 0
    repeated_by_stream: dict[str, int] = {}
    measured_action_rows: int = 0
    """Rows before a command's first, whose action is the measured state."""
    cut_steps: int = 0
    """Steps at the two ends that became no row."""
    messages: int = 0
    copied_frames: int = 0
    encoded_frames: int = 0
    intervention_rows: int = 0
    rotation_jumps: int = 0
    """Rows in which a pose's rotation changes its sign, though the arm hardly turned."""
    depth_error_m: float = 0.0
    """The largest that quantizing gave any reading."""


def total(counts: Sequence[Counts]) -> Counts:
    by_stream = sum((Counter(own.repeated_by_stream) for own in counts), Counter[str]())
    numbers = {
        key: sum(getattr(own, key) for own in counts)
        for key in Counts.__struct_fields__
        if key not in ("repeated_by_stream", "depth_error_m")
    }
    error_m = max(own.depth_error_m for own in counts)
    return Counts(repeated_by_stream=dict(by_stream), depth_error_m=error_m, **numbers)


class EpisodeEntry(Counts, kw_only=True):
    episode_index: int = 0
    id: str
    correction: int | None = None
    """Which of the corrections of the episode `id` this is."""
    instruction: str | None
    tasks: list[str] = []
    """The instructions of its rows, in order. Only an import has more than one."""
    outcome: Outcome | None
    operator: str | None
    rig: str | None
    source: str | None
    origin: Origin
    verdict: Verdict | None
    usable: bool
    review: Decision | None
    awaiting_review: bool
    score: float | None
    faults: list[str] = []
    """The checks that found one."""
    corrected_lags_ms: dict[str, float] = {}
    qa_profile: str | None
    duration_s: float
    fingerprint: str = ""
    """Changes whenever the episode would come out otherwise."""
    files: dict[str, str] = {}
    """Where each of its own files lies in the export."""


class FailedEpisode(Struct, order=True):
    id: str
    reason: str


def failure_lines(failures: Sequence[FailedEpisode]) -> str:
    return "".join(f"\n{failure.id}: {failure.reason}" for failure in failures)


class FileEntry(Struct):
    sha256: str
    bytes: int


class Summary(Counts, kw_only=True):
    format: str
    exported: int
    reused: int = 0
    """Of those exported, how many `--append` took over as they were."""
    removed: int = 0
    """How many of the earlier export's episodes it left out."""
    hours: float
    usable_hours: float
    left_out: dict[str, int]
    """How many episodes each reason keeps out."""
    left_out_options: dict[str, str] = {}
    """The option that brings them in, for the reasons that have one."""
    left_out_text: str = ""
    awaiting_review: int
    """Of those exported, as is `unchecked`."""
    unchecked: int
    layout: LayoutSummary | None
    notes: list[str]
    failed: list[FailedEpisode]


class Treatment(Struct, frozen=True):
    """The options that change an export's content, and do not show in its layout."""

    correct_lag: bool = False
    corrections: bool = False
    lead_in_s: float = 0.0
    fits: dict[str, Fit] = {}
    """Of the streams that are not stretched."""


class Manifest(Summary, kw_only=True):
    rig_export_version: int = 1
    software: str
    selection: dict[str, object]
    treatment: Treatment = msgspec.field(default_factory=Treatment)
    pseudonyms: bool
    qa_profiles: list[StoredProfile]
    episodes: list[EpisodeEntry]
    files: dict[str, FileEntry]
