"""What `rig report --json` prints."""

from msgspec import Struct

from rig.analysis.rollouts.evaluation import Evaluation
from rig.episode.metadata import Origin
from rig.report.agreement import Agreement, Audit, Level
from rig.report.consistency import Disagreement
from rig.report.coverage import Coverage
from rig.report.drift import CameraDrift
from rig.report.hours import Group, LastWeek, Totals
from rig.report.rejections import Rejection
from rig.report.trends import Interventions, Jerk


class Flag(Struct):
    level: Level
    topic: str
    text: str


class Unreadable(Struct):
    path: str
    reason: str


class Report(Totals, kw_only=True):
    folder: str
    since: str | None
    until: str | None
    last_week: LastWeek | None
    by: dict[str, list[Group]]
    hours: list[Group]
    awaiting_review: int
    """The length of the review's queue, which holds episodes that failed their checks too."""
    left_out: dict[str, int]
    advice: str | None
    unchecked: int
    undated: int
    """The episodes without a day. With `since` or `until`, they are in none of the figures."""
    origins: dict[Origin, int]
    copies: int
    damaged: list[Unreadable]
    rejections: list[Rejection]
    interventions: Interventions
    evaluations: list[Evaluation]
    """Of the rollouts, by each tag that names a policy."""
    jerk: Jerk
    drift: list[CameraDrift]
    coverage: Coverage
    agreement: Agreement
    audit: Audit
    disagreements: list[Disagreement]
    flags: list[Flag] = []
