"""What the page sends when a reviewer presses a key. Times count from the start of the take."""

import unicodedata
from typing import Annotated, Self
from uuid import UUID

from msgspec import Meta, Struct

from rig.catalog.rubric import RUBRIC
from rig.episode.labels import Decision, Outcome
from rig.errors import RigError

MAX_NAME_CHARS, MAX_INSTRUCTION_CHARS = 200, 2000
Seconds = Annotated[float, Meta(ge=0, le=1e9)]


def one_line(text: str, what: str, max_chars: int) -> str:
    line = " ".join(unicodedata.normalize("NFC", text).split())
    if not line:
        raise RigError(f"{what} must not be empty")
    if len(line) > max_chars:
        raise RigError(f"{what} has {len(line)} characters, and may have {max_chars}")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in line):
        raise RigError(f"{what} must not hold control characters")
    return line


def reviewer_name(text: str) -> str:
    """Returns a name in lower case: "Ann" and "ann" must not pass for two reviewers."""
    return one_line(text, "a reviewer's name", MAX_NAME_CHARS).lower()


class Interval(Struct, frozen=True, order=True, forbid_unknown_fields=True):
    start_s: Seconds
    stop_s: Seconds


class PhaseMark(Struct, frozen=True, order=True, forbid_unknown_fields=True):
    start_s: Seconds
    name: str


class _Edit(Struct, tag_field="kind", forbid_unknown_fields=True, omit_defaults=True):
    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class Decide(_Edit, tag="review"):
    value: Decision
    reason: str | None = None
    outcome: Outcome | None = None
    """Given with the decision, in a blind review."""

    def __post_init__(self) -> None:
        if self.reason not in (RUBRIC if self.value == "reject" else [None]):
            raise RigError(f"a rejection, and nothing else, has a reason: {', '.join(RUBRIC)}")


class SetOutcome(_Edit, tag="outcome"):
    value: Outcome


class SetGrade(_Edit, tag="grade"):
    value: Annotated[float, Meta(ge=0, le=1)]


class SetInstruction(_Edit, tag="instruction"):
    value: str

    def __post_init__(self) -> None:
        self.value = one_line(self.value, "an instruction", MAX_INSTRUCTION_CHARS)


# Edits on the timeline are differences, so that one never carries a stale copy of another.


class MoveTrim(_Edit, tag="trim"):
    start_s: Seconds | None = None
    stop_s: Seconds | None = None

    @classmethod
    def between(cls, before: Interval, after: Interval) -> Self:
        return cls(
            after.start_s if after.start_s != before.start_s else None,
            after.stop_s if after.stop_s != before.stop_s else None,
        )

    def applied_to(self, trim: Interval) -> Interval:
        return Interval(
            trim.start_s if self.start_s is None else self.start_s,
            trim.stop_s if self.stop_s is None else self.stop_s,
        )


class ChangePhases(_Edit, tag="phases"):
    add: list[PhaseMark] = []
    remove: list[PhaseMark] = []

    def __post_init__(self) -> None:
        self.add = [
            PhaseMark(phase.start_s, one_line(phase.name, "a phase's name", MAX_NAME_CHARS))
            for phase in self.add
        ]

    @classmethod
    def between(cls, before: list[PhaseMark], after: list[PhaseMark]) -> Self:
        return cls(sorted({*after} - {*before}), sorted({*before} - {*after}))

    def applied_to(self, phases: list[PhaseMark]) -> list[PhaseMark]:
        """A new phase replaces one that begins at the same step."""
        kept = [phase for phase in phases if phase not in self.remove]
        return sorted({phase.start_s: phase for phase in kept + self.add}.values())


class ChangeSpans(_Edit):
    add: list[Interval] = []
    remove: list[Interval] = []

    @classmethod
    def between(cls, before: list[Interval], after: list[Interval]) -> Self:
        return cls(sorted({*after} - {*before}), sorted({*before} - {*after}))

    def applied_to(self, spans: list[Interval]) -> list[Interval]:
        return sorted({*spans} - {*self.remove} | {*self.add})


class ChangeRecoveries(ChangeSpans, tag="recoveries"):
    pass


class ChangeInterventions(ChangeSpans, tag="interventions"):
    pass


class Settle(_Edit, tag="settle"):
    """Takes one side of a conflict."""

    label: str


class Undo(_Edit, tag="undo"):
    action: str
    together: bool = False
    """The action labelled many episodes, and is undone on them all."""


type ValueEdit = Decide | SetOutcome | SetGrade | SetInstruction
type TimelineEdit = MoveTrim | ChangePhases | ChangeRecoveries | ChangeInterventions


class Action(Struct, forbid_unknown_fields=True):
    """One key press. Sent twice, it is saved once."""

    id: UUID
    episode: str
    """The one that was shown."""
    edit: ValueEdit | TimelineEdit | Settle | Undo
    seen: frozenset[str] = frozenset()
    """The ids of the labels that the page showed, and of its actions that were still unsaved."""
    group: dict[str, int] | None = None
    """The episodes to label instead, each with the `fingerprint` that it was listed with."""
