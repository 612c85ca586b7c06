"""Weighs an episode's labels and verdict into its status: the one definition of usable."""

from collections.abc import Iterable
from enum import StrEnum
from itertools import combinations
from typing import Any

from msgspec import Struct

from rig.episode.labels import (
    INTERVENTION,
    INTERVENTION_END,
    OPINIONS,
    Decision,
    Flag,
    Label,
    Outcome,
    PhaseStart,
    Prediction,
    Span,
    Stance,
)
from rig.episode.metadata import EpisodeMetadata
from rig.episode.qa import QaResult

SAME_MOMENT_NS = 10**9
"""Two people never choose the same frame. Times this close do not conflict."""
WATCHED = ("independent", "informed")
"""The stances of a reviewer who saw this very episode, rather than another of its group."""
_CAUTIOUS = {"review": "reject", "outcome": "failure"}


class Exclusion(StrEnum):
    """Why an episode is no training data by default, the weightiest first."""

    DAMAGED = "damaged"
    DISCARDED = "discarded"
    REJECTED = "rejected in review"
    INTERRUPTED = "interrupted"
    FAILURE = "outcome is failure"
    FAILED_CHECKS = "verdict is fail"
    ROLLOUT = "policy rollout"
    UNREVIEWED = "awaiting review"
    UNCHECKED = "never checked"


PENDING = frozenset({Exclusion.UNREVIEWED, Exclusion.UNCHECKED})
"""The exclusions that are nobody's verdict yet."""


class Phase(Struct, frozen=True, gc=False):
    name: str
    start_ns: int
    stop_ns: int


class Review(Struct, frozen=True, gc=False):
    """One reviewer's own view, formed without seeing another's."""

    by: str | None
    decision: Decision
    reason: str | None
    outcome: Outcome | None
    grade: float | None
    phases: list[Phase]


class EpisodeStatus(Struct, frozen=True, array_like=True, gc=False):
    unusable: list[Exclusion]
    discarded: bool
    review: Decision | None
    reason: str | None
    """A key of the rubric, if rejected."""
    outcome: Outcome | None
    claimed_outcome: Outcome | None
    """What the operator said, whatever reviewers made of it."""
    audited_outcome: Outcome | None
    """What reviewers who watched it say, if they agree."""
    prediction: Prediction | None
    """A model's latest. Nothing is usable or unusable because of it."""
    doubted: bool
    """The model cannot give the missing outcome, or contradicts one that no reviewer has seen."""
    grade: float | None
    task: str | None
    """The id of a configured task, or else the instruction."""
    instruction: str | None
    tags: dict[str, str]
    kept_ns: tuple[int, int]
    phases: list[Phase]
    phase_count: int
    """Of the task, reached or not."""
    recoveries: list[Span]
    interventions: list[Span]
    """Each time that a person took over, in order. One whose end was not marked has no length."""
    flags: list[Flag]
    """Those that no decision has answered."""
    conflicts: list[str]
    awaiting_review: bool
    """Flagged and undecided, doubted, or in conflict. The queue adds its sample to these."""
    reviews: list[Review]
    reviewers: list[str | None]
    """Who has watched and labelled it, decided or not."""
    watched_by: list[str | None]
    """Those of them who have decided."""

    @property
    def usable(self) -> bool:
        return not self.unusable

    @property
    def likely_outcome(self) -> Outcome | None:
        """What people said, or else the model."""
        return self.outcome or (self.prediction.outcome if self.prediction else None)

    @property
    def corrections(self) -> list[Span]:
        """The parts of the interventions that a trim leaves. Each has a length; none overlap."""
        start_ns, stop_ns = self.kept_ns
        kept = (
            Span(max(span.start_ns, start_ns), min(span.stop_ns, stop_ns))
            for span in self.interventions
        )
        return [span for span in kept if span.start_ns < span.stop_ns]


def in_force(labels: list[Label]) -> list[Label]:
    """Returns the labels without those that were undone, and without the `undo` labels."""
    undone = {target for label in labels if label.kind == "undo" for target in label.value}
    return [label for label in labels if label.kind != "undo" and label.id not in undone]


def stance(label: Label) -> Stance | None:
    """Returns how a reviewer came to a label, or None for one written outside review."""
    return label.stance or ("independent" if label.kind == "review" else None)


def rivals(live: list[Label], kind: str) -> list[Label]:
    """Returns the labels of a kind that nobody has overruled, oldest first."""
    labels = [label for label in live if label.kind == kind]
    overruled = {target for label in labels for target in label.over or ()}
    last_words = {label.by or label.id: label for label in labels}.values()
    return [label for label in labels if label.id not in overruled and label in last_words]


def _agree(a: Any, b: Any, field: str = "") -> bool:
    if isinstance(a, list):
        return len(a) == len(b) and all(map(_agree, a, b, strict=True))
    if isinstance(a, Struct):
        return all(_agree(getattr(a, name), getattr(b, name), name) for name in a.__struct_fields__)
    return bool(abs(a - b) <= SAME_MOMENT_NS if field.endswith("_ns") else a == b)


def _prevailing(labels: list[Label]) -> Label:
    """Until a conflict is settled, the cautious side counts, or else the latest."""
    cautious = [label for label in labels if label.value == _CAUTIOUS.get(label.kind)]
    return (cautious or labels)[-1]


def _phases(starts: list[PhaseStart], stop_ns: int) -> list[Phase]:
    """A phase lasts until the next begins."""
    ordered = sorted(starts, key=lambda start: start.start_ns)
    stops_ns = [*(start.start_ns for start in ordered[1:]), stop_ns]
    return [
        Phase(start.name, start.start_ns, end_ns)
        for start, end_ns in zip(ordered, stops_ns, strict=False)
    ]


def _marked_interventions(live: list[Label], start_ns: int) -> list[Span]:
    """An end closes the last start. A start alone is a moment: the policy may have had the rest."""
    marks = [label for label in live if label.kind == "mark"]
    spans: list[Span] = []
    is_open = False
    for mark in sorted(marks, key=lambda mark: mark.t_ns or start_ns):
        name = mark.value.strip().casefold()
        if name == INTERVENTION:
            spans.append(Span(mark.t_ns or start_ns, mark.t_ns or start_ns))
            is_open = mark.t_ns is not None
        elif name == INTERVENTION_END and is_open and mark.t_ns is not None:
            spans[-1], is_open = Span(spans[-1].start_ns, mark.t_ns), False
    return spans


def _merged(spans: list[Span]) -> list[Span]:
    """Joins spans that overlap, and a moment to the span that holds it."""
    merged: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start_ns, -span.stop_ns)):
        if merged and span.start_ns < merged[-1].stop_ns:
            merged[-1] = Span(merged[-1].start_ns, max(merged[-1].stop_ns, span.stop_ns))
        else:
            merged.append(span)
    return merged


def _last_values(labels: Iterable[Label]) -> dict[str, Any]:
    return {label.kind: label.value for label in labels}


def _tags(recorded: dict[str, str], live: list[Label]) -> dict[str, str]:
    """A later value replaces an earlier one, in any letter case; an empty one removes it."""
    changes = [recorded, *(label.value for label in live if label.kind == "tags")]
    latest = {key.casefold(): (key, value) for tags in changes for key, value in tags.items()}
    return {key: value for key, value in latest.values() if value}


def _reviews(live: list[Label], stop_ns: int) -> list[Review]:
    by_reviewer: dict[str | None, list[Label]] = {}
    for label in live:
        if stance(label) == "independent":
            by_reviewer.setdefault(label.by, []).append(label)
    reviews = []
    for by, labels in by_reviewer.items():
        if decisions := [label for label in labels if label.kind == "review"]:
            last, values = decisions[-1], _last_values(labels)
            phases = _phases(values.get("phases", []), stop_ns)
            reviews.append(
                Review(
                    by, last.value, last.reason, values.get("outcome"), values.get("grade"), phases
                )
            )
    return reviews


def _is_doubted(live: list[Label], outcome: Outcome | None) -> bool:
    """A reviewer's word ends a model's doubt, and so does a later label on a whole group."""
    predictions = [label for label in live if label.kind == "prediction"]
    if not predictions:
        return False
    latest = predictions[-1]
    answered = any(
        stance(label) in WATCHED or (stance(label) and label.written_ns > latest.written_ns)
        for label in live
        if label.kind in ("outcome", "review")
    )
    unsettled = latest.value.contradicts(outcome) or not (outcome or latest.value.outcome)
    return unsettled and not answered


def status_of(labels: list[Label], qa: QaResult | None, metadata: EpisodeMetadata) -> EpisodeStatus:
    """Weighs all of an episode's labels, which come oldest first."""
    live = in_force(labels)
    kinds = {label.kind for label in live}
    contenders = {
        kind: found for kind in OPINIONS if kind in kinds and (found := rivals(live, kind))
    }
    conflicts = [
        kind
        for kind, found in contenders.items()
        if not all(_agree(a.value, b.value) for a, b in combinations(found, 2))
    ]
    prevailing = {kind: _prevailing(found) for kind, found in contenders.items()}
    values = _last_values(prevailing.values())
    review, outcome, verdict = values.get("review"), values.get("outcome"), qa and qa.verdict

    decisions = [label for label in live if label.kind == "review"]
    answered = {target for label in decisions for target in label.over or ()}
    flags = [
        label.value
        for label in live
        if label.kind == "flag" and label.id not in answered and review != "reject"
    ]
    latest, interrupted = _last_values(live), metadata.interrupted
    discarded = latest.get("discarded", False)
    doubted = review != "reject" and _is_doubted(live, outcome)
    undecided = not decisions and (interrupted is not None or verdict in ("review", "fail"))
    exclusions = {
        Exclusion.DAMAGED: qa and any(finding.is_damage for finding in qa.findings),
        Exclusion.DISCARDED: discarded,
        Exclusion.REJECTED: review == "reject",
        Exclusion.INTERRUPTED: interrupted is not None and review != "accept",
        Exclusion.FAILURE: outcome == "failure",
        Exclusion.FAILED_CHECKS: verdict == "fail" and review != "accept",
        Exclusion.ROLLOUT: metadata.source == "policy",
        Exclusion.UNREVIEWED: (verdict == "review" and not review) or flags or conflicts,
        Exclusion.UNCHECKED: not verdict and not review,
    }

    instruction = values.get("instruction") or metadata.instruction
    is_free_text = metadata.task in (None, metadata.instruction)
    kept = values.get("trim") or metadata
    marked = [
        PhaseStart(label.value, label.t_ns)
        for label in live
        if label.kind == "mark" and label.t_ns is not None and label.value in metadata.phases
    ]
    audited = "outcome" not in conflicts and any(
        stance(label) in WATCHED for label in contenders.get("outcome", ())
    )
    return EpisodeStatus(
        unusable=[exclusion for exclusion, holds in exclusions.items() if holds],
        discarded=discarded,
        review=review,
        reason=prevailing["review"].reason if review else None,
        outcome=outcome,
        claimed_outcome=_last_values(label for label in live if not stance(label)).get("outcome"),
        audited_outcome=outcome if audited else None,
        prediction=latest.get("prediction"),
        doubted=doubted,
        grade=values.get("grade"),
        task=instruction if is_free_text else metadata.task,
        instruction=instruction,
        tags=_tags(metadata.tags, live),
        kept_ns=(kept.start_ns, kept.stop_ns),
        phases=_phases(values.get("phases", marked), metadata.stop_ns),
        phase_count=len(metadata.phases),
        recoveries=values.get("recoveries", []),
        interventions=_merged(
            values.get("interventions", _marked_interventions(live, metadata.start_ns))
        ),
        flags=flags,
        conflicts=conflicts,
        awaiting_review=not discarded and bool(undecided or flags or conflicts or doubted),
        reviews=_reviews(live, metadata.stop_ns),
        reviewers=list(dict.fromkeys(label.by for label in live if stance(label) in WATCHED)),
        watched_by=list(dict.fromkeys(label.by for label in decisions if stance(label) in WATCHED)),
    )
