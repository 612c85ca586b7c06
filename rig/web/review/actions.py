"""What a reviewer may ask for, and the labels that it becomes."""

import unicodedata
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter, model_validator

from rig.catalog.episode import Episode
from rig.catalog.rubric import RUBRIC
from rig.catalog.status import WATCHED, in_force, stance
from rig.episode.labels import Label, add_label, new_label, overruled_by
from rig.errors import RigError
from rig.web.review.sheet import Sheet

MAX_SPANS = 200


def _one_line(text: str) -> str:
    if not (line := " ".join(unicodedata.normalize("NFC", text).split())):
        raise ValueError("it must not be empty")
    if any(unicodedata.category(it) in ("Cc", "Cs") for it in line):
        raise ValueError("it must not hold control characters")
    return line


Words = Annotated[str, Field(max_length=200), AfterValidator(_one_line)]
# "Ann" on Monday and "ann" on Tuesday must not pass for two reviewers.
REVIEWER: TypeAdapter[str] = TypeAdapter(Annotated[Words, AfterValidator(str.lower)])
Seconds = Annotated[float, Field(ge=0, le=1e9)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Phase(_Strict):
    name: Words
    start_s: Seconds


class Span(_Strict):
    start_s: Seconds
    stop_s: Seconds

    @model_validator(mode="after")
    def _runs_forward(self) -> Self:
        if self.stop_s <= self.start_s:
            raise ValueError("it must end after it begins")
        return self


class Decision(_Strict):
    review: Literal["accept", "reject"] | None = None
    reason: str | None = None

    @model_validator(mode="after")
    def _has_its_reason(self) -> Self:
        if self.reason not in (RUBRIC if self.review == "reject" else [None]):
            raise ValueError(f"a rejection, and nothing else, has a reason: {', '.join(RUBRIC)}")
        return self


class Change(Decision):
    """Each field that is given becomes a label of that kind."""

    seen: list[str]
    """The ids of the labels that the page had, which are the ones it can overrule."""
    outcome: Literal["success", "failure"] | None = None
    grade: Annotated[float, Field(ge=0, le=1)] | None = None
    instruction: Annotated[str, Field(max_length=2000), AfterValidator(_one_line)] | None = None
    trim: Span | None = None
    phases: Annotated[list[Phase], Field(max_length=MAX_SPANS)] | None = None
    recoveries: Annotated[list[Span], Field(max_length=MAX_SPANS)] | None = None


class GroupDecision(Decision):
    review: Literal["accept", "reject"]
    ids: Annotated[list[str], Field(min_length=1)]


class Undo(_Strict):
    action: str
    ids: list[str]


def _in_ns(value: Any, episode: Episode) -> Any:
    if isinstance(value, list):
        return sorted((_in_ns(item, episode) for item in value), key=lambda it: it["start_ns"])
    if not isinstance(value, dict):
        return value
    stored = {key: item for key, item in value.items() if not key.endswith("_s")}
    for key in sorted(value.keys() - stored.keys()):
        if value[key] > episode.duration_s:
            raise RigError(f"{value[key]:g} s is past the end, at {episode.duration_s:g} s")
        stored[key.replace("_s", "_ns")] = episode.attrs["start_ns"] + round(value[key] * 1e9)
    return stored


def _write(sheet: Sheet, kind: str, value: Any, **fields: Any) -> None:
    label = new_label(kind, value, sheet.reviewer, **fields)
    for copy in sheet.copies:
        add_label(copy, label)


def _say(sheet: Sheet, said: dict[str, Any], seen: list[Label], **fields: Any) -> None:
    reason = said.pop("reason", None)
    # The decision comes last: a crash must not leave it without the outcome that it rests on.
    for kind in sorted(said, key="review".__eq__):
        why = {"reason": reason} if kind == "review" and reason else {}
        _write(sheet, kind, said[kind], over=overruled_by(kind, seen), **fields, **why)


def apply(sheet: Sheet, change: Change, action: str) -> None:
    given = change.model_dump(exclude={"seen"}, exclude_none=True)
    said = {kind: _in_ns(value, sheet.episode) for kind, value in given.items()}
    seen = [label for label in sheet.labels if label.id in change.seen]
    if trim := said.get("trim"):
        t_ns = sheet.episode.steps.t_ns
        if ((t_ns >= trim["start_ns"]) & (t_ns <= trim["stop_ns"])).sum() < 3:
            raise RigError("that trim leaves under three steps; reject the episode instead")
    if change.review and not change.outcome:
        before = sheet.standing_by(sheet.told(seen))
        if sheet.blind and not before.outcome:
            raise RigError("give the outcome first: S for success, F for failure")
        own = [it for it in in_force(seen) if it.by == sheet.reviewer and stance(it)]
        settled = "outcome" not in before.conflicts
        # Letting the outcome stand is a judgement too: it audits the operator's, and can conflict.
        if before.outcome and settled and not any(it.kind == "outcome" for it in own):
            said["outcome"] = before.outcome
    informed = any(stance(it) in WATCHED and it.by != sheet.reviewer for it in seen)
    _say(sheet, said, seen, action=action, stance="informed" if informed else "independent")


def decide_together(sheet: Sheet, decision: Decision, action: str) -> None:
    said = {"review": decision.review, "reason": decision.reason}
    _say(sheet, said, sheet.labels, action=action, stance="together")


def undo(sheet: Sheet, action: str) -> bool:
    """Takes back the labels of one of the reviewer's own actions. False if there are none."""
    own = [it for it in in_force(sheet.labels) if it.by == sheet.reviewer]
    if ids := [label.id for label in own if label.action == action]:
        _write(sheet, "undo", ids)
    return bool(ids)
