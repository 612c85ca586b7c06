"""One episode as one reviewer may see it. Times are seconds from the start of the take."""

from pathlib import Path
from typing import Any

from msgspec import to_builtins

from rig.catalog.episode import Episode
from rig.catalog.status import EpisodeStatus, in_force, rivals, stance, status_of
from rig.episode.labels import Label
from rig.web.review.queue import Shares, is_blind


class Sheet:
    def __init__(self, copies: list[Path], reviewer: str, shares: Shares) -> None:
        self.copies, self.reviewer = copies, reviewer
        self.episode = Episode(copies[0], copies)
        self.labels = self.episode.labels
        own = [label for label in self.labels if label.by == reviewer]
        # A decision lifts the veil for good: undoing it cannot make the reviewer forget.
        decided = any(it.kind == "review" and stance(it) != "together" for it in own)
        whole = self.standing_by(self.labels)
        self.blind = not decided and is_blind(self.episode.id, whole, reviewer, shares)
        if self.blind:
            self.labels = [it for it in self.labels if not stance(it) or it in own]

    def standing_by(self, labels: list[Label]) -> EpisodeStatus:
        return status_of(labels, self.episode.qa, self.episode.metadata)

    def told(self, labels: list[Label]) -> list[Label]:
        """A blind reviewer judges the outcome too, so the operator's is not told."""
        return [it for it in labels if not self.blind or it.kind != "outcome" or stance(it)]

    def _in_seconds(self, value: Any) -> Any:
        value = to_builtins(value)
        if isinstance(value, list):
            return [self._in_seconds(item) for item in value]
        if not isinstance(value, dict):
            return value
        start_ns = self.episode.attrs["start_ns"]
        return {
            key.replace("_ns", "_s"): (item - start_ns) / 1e9 if key.endswith("_ns") else item
            for key, item in value.items()
        }

    def _line(self, label: Label) -> dict[str, Any]:
        plain = {key: getattr(label, key) for key in ("id", "kind", "by", "action", "reason")}
        value = self._in_seconds(label.value)
        when_ms = label.written_ns // 10**6
        return plain | {"value": value, "stance": stance(label), "written_ms": when_ms}

    def to_json(self) -> dict[str, Any]:
        episode, attrs, labels = self.episode, self.episode.attrs, self.told(self.labels)
        now, live = self.standing_by(labels), in_force(labels)
        said = ("review", "reason", "outcome", "claimed_outcome", "grade", "instruction", "flags")
        facts = ("task", "operator", "rig", "source", "origin", "interrupted")
        marks = [it for it in live if it.kind == "mark"]
        kept = dict(zip(("start_ns", "stop_ns"), now.kept_ns, strict=True))
        return {
            "id": episode.id,
            "path": str(episode.path),
            "blind": self.blind,
            "seen": [label.id for label in self.labels],
            **{key: attrs.get(key) for key in facts},
            "start_ms": attrs["start_ns"] // 10**6,
            "duration_s": episode.duration_s,
            "scene": (attrs.get("prompt") or {}).get("text"),
            "phase_names": attrs.get("phases") or [],
            "verdict": episode.verdict,
            "findings": to_builtins(episode.findings),
            "marks": self._in_seconds(
                [{"value": it.value} | ({"t_ns": it.t_ns} if it.t_ns else {}) for it in marks]
            ),
            **{key: to_builtins(getattr(now, key)) for key in said},
            "unusable": None if self.blind else now.unusable,
            "trim": self._in_seconds(kept),
            "phases": self._in_seconds(now.phases),
            "recoveries": self._in_seconds(now.recoveries),
            "conflicts": {
                kind: list(map(self._line, rivals(live, kind))) for kind in now.conflicts
            },
            "history": [
                self._line(it) | {"undone": it not in live}
                for it in labels
                if it.kind not in ("undo", "mark")
            ],
        }
