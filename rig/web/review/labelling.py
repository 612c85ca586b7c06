"""Turns a reviewer's action into labels, or refuses it. Nothing is written here."""

import time
import uuid
from typing import Any

from msgspec.structs import replace

from rig.catalog.status import WATCHED, in_force, rivals, stance
from rig.episode.labels import Label, overruled_by
from rig.errors import RigError
from rig.web.review.actions import (
    Action,
    ChangePhases,
    ChangeSpans,
    Decide,
    Interval,
    MoveTrim,
    SetGrade,
    SetInstruction,
    SetOutcome,
    Settle,
    Undo,
)
from rig.web.review.reviewed_episode import TIMELINE_EDITS, ReviewedEpisode

MAX_SPANS = 200


def label_id(action: Action, episode_id: str, part: str = "last") -> str:
    """Returns the same id at each attempt. An action is saved once its last label is there."""
    return str(uuid.uuid5(action.id, f"{episode_id} {part}"))


def _checked_in_ns(episode: ReviewedEpisode, kind: str, value: Any) -> Any:
    """Returns a timeline label's value as it is stored."""
    spans = value if isinstance(value, list) else [value]
    if len(spans) > MAX_SPANS:
        raise RigError(f"an episode may have {MAX_SPANS} {kind}")
    for span in spans:
        last_s = span.stop_s if isinstance(span, Interval) else span.start_s
        is_moment = kind == "interventions" and last_s == span.start_s  # its end was not marked
        if isinstance(span, Interval) and span.stop_s <= span.start_s and not is_moment:
            raise RigError(f"it must end after it begins, at {span.start_s:.2f} s")
        if last_s > episode.duration_s:
            raise RigError(f"{last_s:g} s is past the end, at {episode.duration_s:g} s")
    stored = episode.in_ns(value)
    if kind == "trim":
        t_ns = episode.steps.t_ns
        if ((t_ns >= stored.start_ns) & (t_ns <= stored.stop_ns)).sum() < 3:
            raise RigError("that trim leaves under three steps; reject the episode instead")
    return stored


class _Labeller:
    """Makes the labels of one action, from the state of the episode that the reviewer saw."""

    def __init__(self, episode: ReviewedEpisode, action: Action) -> None:
        self._episode, self._action = episode, action
        # An attempt that a crash cut short may have left a label.
        self._all = [label for label in episode.labels if label.action != str(action.id)]
        self._seen = [
            label for label in self._all if action.group or action.seen & {label.id, label.action}
        ]
        self._known = [label for label in self._all if label in self._seen or label in episode.own]

    def labels(self) -> list[Label]:
        edit = self._action.edit
        match edit:
            case Decide():
                return self._decision(edit)
            case SetOutcome() | SetGrade() | SetInstruction():
                return self._opinion(edit.kind, edit.value)
            case Settle():
                if not (sides := [label for label in self._seen if label.id == edit.label]):
                    raise RigError("the episode has no such label")
                return self._opinion(sides[0].kind, sides[0].value, sides[0].reason)
            case MoveTrim() | ChangePhases() | ChangeSpans():
                return self._timeline(edit)
            case Undo():
                return _undoing(self._episode, self._action, edit.action)

    def _new(self, kind: str, value: Any, reason: str | None = None) -> Label:
        episode, action = self._episode, self._action
        informed = any(
            stance(label) in WATCHED and label not in episode.own for label in self._seen
        )
        return Label(
            label_id(action, episode.id),
            kind,
            value,
            episode.reviewer,
            time.time_ns(),
            over=overruled_by(kind, self._seen),
            reason=reason,
            action=str(action.id),
            stance="together" if action.group else "informed" if informed else "independent",
        )

    def _require_unchanged(self, kind: str) -> None:
        """Another reviewer's unseen label is no obstacle: if the two differ, they conflict."""
        seen, noun = rivals(in_force(self._seen), kind), "decision" if kind == "review" else kind
        in_conflict = kind in self._episode.status_by(self._seen).conflicts
        if in_conflict and rivals(in_force(self._all), kind) != seen:
            raise RigError(f"the conflict over the {noun} has been settled or changed meanwhile")
        if kind not in TIMELINE_EDITS and rivals(in_force(self._known), kind) != seen:
            raise RigError(f"you have changed the {noun} in another tab")

    def _opinion(self, kind: str, value: Any, reason: str | None = None) -> list[Label]:
        """Returns no label where it would only repeat the one in force."""
        self._require_unchanged(kind)
        label, standing = self._new(kind, value, reason), rivals(in_force(self._known), kind)
        if self._action.group is None:  # agreeing with someone else, or with a group, says more
            counts = self._episode.own_in_force(kind)
            repeats = all(other in counts and stance(other) in WATCHED for other in standing)
        else:
            repeats = True
        same = {(other.value == label.value, other.reason) for other in standing} == {
            (True, reason)
        }
        answers_flags = kind == "review" and self._episode.status_by(self._seen).flags
        return [] if same and repeats and not answers_flags else [label]

    def _decision(self, edit: Decide) -> list[Label]:
        episode, decision = self._episode, self._opinion("review", edit.value, edit.reason)
        if self._action.group or not decision:
            return decision
        self._require_unchanged("outcome")
        seen, outcome = episode.status_by(self._seen), edit.outcome
        if not outcome and not episode.own_in_force("outcome"):
            if episode.blind:
                raise RigError("this is a blind review, so give the outcome first: S or F")
            # To let the outcome stand is a judgement: it audits the operator's, and can conflict.
            outcome = None if "outcome" in seen.conflicts else seen.outcome
        if not outcome:
            return decision
        return [
            replace(
                self._new("outcome", outcome), id=label_id(self._action, episode.id, "outcome")
            ),
            *decision,
        ]

    def _timeline(self, edit: MoveTrim | ChangePhases | ChangeSpans) -> list[Label]:
        """Builds on the reviewer's labels from other tabs too."""
        self._require_unchanged(edit.kind)
        episode, status = self._episode, self._episode.status_by(self._known)
        before = episode.timeline(edit.kind, status)
        if (after := edit.applied_to(before)) == before:
            return []
        return [self._new(edit.kind, _checked_in_ns(episode, edit.kind, after))]


def labels_for(episode: ReviewedEpisode, action: Action) -> list[Label]:
    """Returns the labels in the order of writing; none if the action would change nothing."""
    return _Labeller(episode, action).labels()


def without(episode: ReviewedEpisode, label: Label) -> list[tuple[Label, Any]] | None:
    """Returns the reviewer's later labels of the kind, each with its value had this one not been.

    A timeline label holds the whole value, and so repeats what earlier ones did. The result is
    None if later labels have replaced this one, so that undoing it would change nothing.
    """
    own = episode.own_in_force(label.kind)
    if label not in own:
        return None
    later, others = own[own.index(label) + 1 :], in_force(episode.visible)
    overruled = {target for other in others if other.by != label.by for target in other.over or ()}
    if overruled & {mine.id for mine in (label, *later)}:
        return None
    if not later or label.kind not in TIMELINE_EDITS:
        return None if later else []
    value, replayed = episode.timeline_before(label), []
    for mine in later:
        value = episode.timeline_edit(mine).applied_to(value)
        replayed.append((mine, value))
    return None if value == episode.in_seconds(later[-1].value) else replayed


def _undoing(episode: ReviewedEpisode, action: Action, undone_action: str) -> list[Label]:
    undone = [label for label in in_force(episode.own) if label.action == undone_action]
    if not undone:
        return []
    if (replayed := without(episode, undone[-1])) is None:
        if stance(undone[-1]) == "together":
            return []
        raise RigError("a later label has replaced it")
    rewritten = [
        replace(
            label,
            id=label_id(action, episode.id, label.id),
            value=_checked_in_ns(episode, label.kind, value),
        )
        for label, value in replayed
    ]
    ids = [label.id for label in undone] + [label.id for label, _ in replayed]
    undo_id, now_ns = label_id(action, episode.id), time.time_ns()
    return [
        *rewritten,
        Label(undo_id, "undo", ids, episode.reviewer, now_ns, action=str(action.id)),
    ]
