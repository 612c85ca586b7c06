"""An episode as one reviewer may see it, with its labels' times in seconds."""

from collections.abc import Iterable
from itertools import takewhile
from typing import Any

from rig.catalog.episode import Episode
from rig.catalog.row import CatalogRow
from rig.catalog.status import EpisodeStatus, in_force, stance, status_of
from rig.episode.labels import Label, PhaseStart, Span
from rig.web.review.actions import (
    ChangeInterventions,
    ChangePhases,
    ChangeRecoveries,
    Interval,
    MoveTrim,
    PhaseMark,
    TimelineEdit,
)
from rig.web.review.queue import Shares, is_blind

TIMELINE_EDITS: dict[str, Any] = {
    "trim": MoveTrim,
    "phases": ChangePhases,
    "recoveries": ChangeRecoveries,
    "interventions": ChangeInterventions,
}


class ReviewedEpisode(Episode):
    def __init__(self, row: CatalogRow, reviewer: str, shares: Shares) -> None:
        super().__init__(row.path, row.copies)
        self.reviewer = reviewer
        self._before: dict[str, Any] = {}
        self.own = [label for label in self.labels if label.by == reviewer]
        # A decision ends a blind review for good: undoing it cannot make the reviewer forget.
        decided = any(label.kind == "review" and stance(label) != "together" for label in self.own)
        self.blind = not decided and is_blind(self.id, self.standing, reviewer, shares)
        self.visible = [
            label
            for label in self.labels
            if not self.blind or not stance(label) or label.by == reviewer
        ]

    def status_by(self, labels: Iterable[Label]) -> EpisodeStatus:
        return status_of(list(labels), self.qa, self.metadata)

    def own_in_force(self, kind: str) -> list[Label]:
        """Returns the reviewer's labels of a kind, without any that they gave as the operator."""
        return [label for label in in_force(self.own) if label.kind == kind and stance(label)]

    def to_s(self, t_ns: int) -> float:
        return (t_ns - self.metadata.start_ns) / 1e9

    def to_ns(self, t_s: float) -> int:
        return self.metadata.start_ns + round(t_s * 1e9)

    def in_seconds(self, value: Any) -> Any:
        """Converts a label's value, or a status's phases, for the page."""
        if isinstance(value, list):
            return sorted(map(self.in_seconds, value))
        if isinstance(value, Span):
            return Interval(self.to_s(value.start_ns), self.to_s(value.stop_ns))
        return PhaseMark(self.to_s(value.start_ns), value.name)

    def in_ns(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self.in_ns, value))
        if isinstance(value, Interval):
            return Span(self.to_ns(value.start_s), self.to_ns(value.stop_s))
        return PhaseStart(value.name, self.to_ns(value.start_s))

    def timeline(self, kind: str, status: EpisodeStatus) -> Any:
        """Returns the trim, or the phases, recoveries or interventions of a status, in seconds."""
        return self.in_seconds(Span(*status.kept_ns) if kind == "trim" else getattr(status, kind))

    def timeline_before(self, label: Label) -> Any:
        """Returns the value that the writer of a timeline label had before them."""
        if label.id not in self._before:
            standing = takewhile(
                lambda other: other.kind != "undo" or label.id not in other.value, self.labels
            )
            known = [
                other
                for other in in_force(list(standing))
                if other.written_ns < label.written_ns
                and (other.by == label.by or other.kind == "mark" or other.id in (label.over or ()))
            ]
            self._before[label.id] = self.timeline(label.kind, self.status_by(known))
        return self._before[label.id]

    def timeline_edit(self, label: Label) -> TimelineEdit:
        """Returns what a timeline label changed."""
        before, after = self.timeline_before(label), self.in_seconds(label.value)
        edit: TimelineEdit = TIMELINE_EDITS[label.kind].between(before, after)
        return edit
