"""What the catalog knows of an episode: all that listing, choosing and counting need."""

import time
import unicodedata

from msgspec import Struct

from rig.catalog.status import EpisodeStatus
from rig.episode.labels import Flag, Outcome, Prediction
from rig.episode.metadata import Origin
from rig.episode.qa import StoredFinding, Verdict

ROW_VERSION = 8
"""Raise it when `CatalogRow` or the way it is made changes, so that cached rows are read again."""

_YEAR_2000_NS, _YEAR_2200_NS = 946_684_800 * 10**9, 7_258_118_400 * 10**9


class EpisodeSummary(Struct, frozen=True, gc=False):
    """What `rig ls` and `rig stop` report of an episode."""

    id: str
    path: str
    copies: list[str]
    start_ns: int
    duration_s: float
    kept_s: float
    outcome: Outcome | None
    prediction: Prediction | None
    verdict: Verdict | None
    interrupted: bool
    discarded: bool
    awaiting_review: bool
    usable: bool
    left_out: str | None
    """Why it is not usable."""
    findings: list[StoredFinding]
    task: str | None
    instruction: str | None
    operator: str | None
    source: str | None
    origin: Origin
    tags: dict[str, str]
    marks: list[str]


class CatalogRow(Struct, frozen=True, array_like=True, gc=False):
    """Fields without a comment are those of `EpisodeMetadata` or `QaResult`."""

    path: str
    copies: list[str]
    """The paths of the episode's other copies, whose labels count too."""
    id: str
    start_ns: int
    duration_s: float
    interrupted: bool
    stated_task: str | None
    """As it was recorded, before any correction."""
    operator: str | None
    operator_session: str | None
    rig: str | None
    robot: str | None
    source: str | None
    origin: Origin
    calibration_id: str | None
    minutes_into_block: float | None
    target: int | None
    rate_hz: float
    reference: str | None
    imported_from: str | None
    """The path of the dataset."""
    scene: str
    """The scene that was prompted, in words."""
    cell: dict[str, str]
    """Its cell of the task's coverage."""
    recovery: bool
    """It was prompted as a recovery take."""
    coverage: dict[str, list[str]]
    streams_json: bytes
    """For `rig.catalog.streams.streams_of`. Many episodes share it, so it is decoded once."""
    verdict: Verdict | None
    findings: list[StoredFinding]
    score: float | None
    jerk_per_s2: float | None
    flags: list[Flag]
    """All that are in force, answered or not."""
    marks: list[str]
    people: list[str]
    """The operator, and all who labelled it."""
    label_ids: str
    """With spaces between."""
    status: EpisodeStatus

    @property
    def task(self) -> str | None:
        return self.status.task

    @property
    def tags(self) -> dict[str, str]:
        return self.status.tags

    @property
    def kept_s(self) -> float:
        """The seconds that a trim leaves."""
        start_ns, stop_ns = self.status.kept_ns
        return (stop_ns - start_ns) / 1e9

    @property
    def faults(self) -> list[StoredFinding]:
        """The findings that are no mere notes."""
        return [finding for finding in self.findings if finding.severity != "note"]

    @property
    def standing_cause(self) -> object | None:
        """Equal for episodes that one decision can settle; None if this one needs its own."""
        status = self.status
        if self.interrupted or status.outcome == "failure" or status.conflicts or status.doubted:
            return None
        faults = [] if status.review else self.faults
        if not all(finding.is_of_the_setup for finding in faults):
            return None
        causes = {(finding.check, finding.cause, *finding.streams) for finding in faults}
        causes |= {(flag.check, flag.cause, *flag.streams) for flag in status.flags}
        return (self.rig, self.imported_from, *sorted(causes)) if causes else None

    def summary(self) -> EpisodeSummary:
        status = self.status
        return EpisodeSummary(
            id=self.id,
            path=self.path,
            copies=self.copies,
            start_ns=self.start_ns,
            duration_s=self.duration_s,
            kept_s=self.kept_s,
            outcome=status.outcome,
            prediction=status.prediction,
            verdict=self.verdict,
            interrupted=self.interrupted,
            discarded=status.discarded,
            awaiting_review=status.awaiting_review,
            usable=status.usable,
            left_out=next(iter(status.unusable), None),
            findings=self.findings,
            task=status.task,
            instruction=status.instruction,
            operator=self.operator,
            source=self.source,
            origin=self.origin,
            tags=self.tags,
            marks=self.marks,
        )


def plain_text(text: str) -> str:
    """Returns a name without regard to case, spacing and the composition of its letters."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def day_of(t_ns: int) -> str | None:
    """Returns the local day as YYYY-MM-DD, or None for an import whose clock starts at zero."""
    dated = _YEAR_2000_NS <= t_ns < _YEAR_2200_NS
    return time.strftime("%Y-%m-%d", time.localtime(t_ns // 10**9)) if dated else None
