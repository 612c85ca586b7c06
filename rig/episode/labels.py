"""What people say about an episode. Labels are never changed; `rig.catalog.status` weighs them."""

import time
import uuid
from collections.abc import Iterable
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Struct

from rig.episode.hold import held
from rig.episode.names import LABELS
from rig.errors import DamagedError
from rig.storage import checksummed, durable
from rig.storage.location import Location, replace_file

Outcome = Literal["success", "failure"]
Decision = Literal["accept", "reject"]
Stance = Literal["independent", "informed", "together"]
Abstention = Literal[
    "too few labels", "precision not shown", "new scene", "uncertain", "no last frame"
]

CONFIDENT = 0.9
"""The least probability at which a model calls an outcome."""
INTERVENTION, INTERVENTION_END = "intervention", "intervention_end"
"""The marks of a person taking over from a policy, and of handing back to it."""


class Span(Struct, frozen=True):
    start_ns: int
    stop_ns: int


class PhaseStart(Struct, frozen=True):
    name: str
    start_ns: int


class Flag(Struct, frozen=True):
    """A fault that was found after the checks had run."""

    check: str = ""
    cause: str = ""
    streams: tuple[str, ...] = ()
    text: str = ""
    remedy: str = ""


class Prediction(Struct, frozen=True):
    """What a model makes of an episode. It is no opinion: it conflicts with nothing."""

    outcome: Outcome | None = None
    probability: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.5
    """Of success; a half where the model cannot judge."""
    abstained: Abstention | None = None

    def contradicts(self, outcome: Outcome | None) -> bool:
        if outcome == "success":
            return self.probability <= 1 - CONFIDENT
        return outcome == "failure" and self.probability >= CONFIDENT


OPINIONS: dict[str, object] = {
    "review": Decision,
    "outcome": Outcome,
    "grade": Annotated[float, msgspec.Meta(ge=0, le=1)],
    "instruction": str,
    "trim": Span,
    "phases": list[PhaseStart],
    "recoveries": list[Span],
    "interventions": list[Span],
}
"""The kinds that have one value at a time, so that people can disagree, and the value's type."""
_VALUE_TYPES = OPINIONS | {
    "mark": str,
    "tags": dict[str, str],
    "discarded": bool,
    "flag": Flag,
    "prediction": Prediction,
    "undo": list[str],
}


class Label(Struct, frozen=True, omit_defaults=True):
    id: str
    kind: str
    value: Any
    """Of the type that its kind declares. That of an unknown kind is kept as JSON."""
    by: str | None
    written_ns: int
    t_ns: int | None = None
    """The moment of a mark."""
    over: list[str] | None = None
    """The ids of the labels that its writer saw, and overrules."""
    reason: str | None = None
    action: str | None = None
    stance: Stance | None = None

    def __post_init__(self) -> None:
        value = msgspec.convert(self.value, _VALUE_TYPES.get(self.kind, Any))
        msgspec.structs.force_setattr(self, "value", value)


def new_label(kind: str, value: object, by: str | None, **fields: Any) -> Label:
    return Label(str(uuid.uuid4()), kind, value, by, **{"written_ns": time.time_ns(), **fields})


def label_file(label: Label) -> tuple[str, bytes]:
    """Returns the label's path in the episode, and its content."""
    return f"{LABELS}/{label.id}.json", checksummed.dumps(label)


def read_labels(episode: Location) -> list[Label]:
    """Returns an episode's labels, oldest first."""
    labels = []
    for path in (episode / LABELS).glob("[!.]*.json"):
        try:
            labels.append(checksummed.loads(path.read_bytes(), Label))
        except ValueError as error:
            raise DamagedError(
                f"the label {path} is damaged ({error})", "restore it from a copy, or remove it"
            ) from None
    return oldest_first(labels)


def oldest_first(labels: Iterable[Label]) -> list[Label]:
    return sorted(labels, key=lambda label: (label.written_ns, label.id))


def overruled_by(kind: str, seen: list[Label]) -> list[str]:
    """Returns the ids that a new label answers: those of its kind, and a decision's flags."""
    kinds = (kind, "flag") if kind == "review" else (kind,)
    return [label.id for label in seen if label.kind in kinds]


def add_label(episode: Location, label: Label) -> None:
    """Stores a label durably. It sorts after those already there, even if the clock was set back.

    It overrules those of its kind, unless its own `over` says which its writer saw.
    """
    with held(episode):
        present = read_labels(episode)
        if label.kind in OPINIONS and label.over is None:
            label = msgspec.structs.replace(label, over=overruled_by(label.kind, present))
        written_ns = max([label.written_ns, *(earlier.written_ns + 1 for earlier in present)])
        name, content = label_file(msgspec.structs.replace(label, written_ns=written_ns))
        replace_file(episode / name, content, durable.READ_ONLY)
