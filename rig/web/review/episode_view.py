"""What the page is told of one episode. Times are seconds from the start of the take."""

from pathlib import PurePath

from msgspec import Struct

from rig.analysis.rollouts.trials import COMPARISON_TAG
from rig.catalog.row import day_of
from rig.catalog.status import Exclusion, in_force, rivals, stance
from rig.episode.labels import Decision, Flag, Label, Outcome, Prediction, new_label, overruled_by
from rig.episode.qa import StoredFinding, Verdict
from rig.web.review.actions import Interval, PhaseMark, TimelineEdit
from rig.web.review.labelling import without
from rig.web.review.reviewed_episode import TIMELINE_EDITS, ReviewedEpisode


class Mark(Struct):
    text: str
    t_s: float | None


class Statement(Struct):
    """What a label says, in the form of the edit that would make it."""

    kind: str
    value: object
    reason: str | None


class LabelView(Struct):
    id: str
    by: str | None
    written_ms: int
    action: str | None
    together: bool
    edit: Statement | TimelineEdit
    undone: bool = False
    undoable: bool = False


class EpisodeView(Struct, kw_only=True):
    id: str
    path: str
    operator: str | None
    rig: str | None
    origin: str
    dataset: str | None
    """That it was imported from."""
    start_ms: int | None
    """None if its clock tells no date."""
    duration_s: float
    scene: str | None
    tags: dict[str, str]
    phase_names: list[str]
    interrupted: str | None
    verdict: Verdict | None
    findings: list[StoredFinding]
    marks: list[Mark]

    blind: bool
    seen: list[str]
    """The ids of the labels that the rest is made from."""
    review: Decision | None
    reason: str | None
    outcome: Outcome | None
    claimed_outcome: Outcome | None
    prediction: Prediction | None
    doubted: bool
    grade: float | None
    instruction: str | None
    trim: Interval
    phases: list[PhaseMark]
    recoveries: list[Interval]
    interventions: list[Interval]
    flags: list[Flag]
    unusable: list[Exclusion]
    unusable_if_accepted: list[Exclusion]
    conflicts: dict[str, list[LabelView]]
    history: list[LabelView]


def _label_view(label: Label, edit: Statement | TimelineEdit | None = None) -> LabelView:
    edit = edit or Statement(label.kind, label.value, label.reason)
    together = stance(label) == "together"
    return LabelView(label.id, label.by, label.written_ns // 10**6, label.action, together, edit)


def _rival(episode: ReviewedEpisode, label: Label) -> LabelView:
    """Shows the whole value, also of a timeline label."""
    if label.kind not in TIMELINE_EDITS:
        return _label_view(label)
    nothing: object = Interval(-1, -1) if label.kind == "trim" else []
    value = episode.in_seconds(label.value)
    return _label_view(label, TIMELINE_EDITS[label.kind].between(nothing, value))


def _history(episode: ReviewedEpisode, labels: list[Label]) -> list[LabelView]:
    """Returns a line for each label. One that an undo has written anew keeps its line."""
    live = in_force(labels)
    lines = {
        (label.action or label.id, label.kind): label
        for label in labels
        if label.kind not in ("mark", "undo", "prediction")
    }
    last_of_action = {label.action: label for label in lines.values() if label.action}
    views = []
    for label in lines.values():
        on_timeline = label.kind in TIMELINE_EDITS
        view = _label_view(label, episode.timeline_edit(label) if on_timeline else None)
        view.undone = label not in live
        view.undoable = label in last_of_action.values() and without(episode, label) is not None
        views.append(view)
    return views


def view_of(episode: ReviewedEpisode) -> EpisodeView:
    metadata = episode.metadata
    # A blind reviewer judges the outcome too, so the operator's and a model's are withheld.
    labels = [
        label
        for label in episode.visible
        if not episode.blind or label.kind not in ("outcome", "prediction") or stance(label)
    ]
    status, live = episode.status_by(labels), in_force(labels)
    acceptance = new_label("review", "accept", None, over=overruled_by("review", labels))
    return EpisodeView(
        id=episode.id,
        path=str(episode.path),
        operator=metadata.operator,
        rig=metadata.rig,
        origin=metadata.origin,
        dataset=PurePath(metadata.imported_from.path).name if metadata.imported_from else None,
        start_ms=metadata.start_ns // 10**6 if day_of(metadata.start_ns) else None,
        duration_s=episode.duration_s,
        scene=metadata.prompt.text if metadata.prompt else None,
        # Whoever judges a trial of a blind comparison must not know its policy.
        tags={} if COMPARISON_TAG in status.tags and not status.review else status.tags,
        phase_names=metadata.phases,
        interrupted=metadata.interrupted,
        verdict=episode.verdict,
        findings=episode.findings,
        marks=[
            Mark(label.value, None if label.t_ns is None else episode.to_s(label.t_ns))
            for label in live
            if label.kind == "mark"
        ],
        blind=episode.blind,
        seen=[label.id for label in episode.visible],
        review=status.review,
        reason=status.reason,
        outcome=status.outcome,
        claimed_outcome=status.claimed_outcome,
        prediction=status.prediction,
        doubted=status.doubted,
        grade=status.grade,
        instruction=status.instruction,
        trim=episode.timeline("trim", status),
        phases=episode.timeline("phases", status),
        recoveries=episode.timeline("recoveries", status),
        interventions=episode.timeline("interventions", status),
        flags=status.flags,
        unusable=status.unusable,
        unusable_if_accepted=episode.status_by([*labels, acceptance]).unusable,
        conflicts={
            kind: [_rival(episode, label) for label in rivals(live, kind)]
            for kind in status.conflicts
        },
        history=_history(episode, labels),
    )
