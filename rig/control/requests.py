"""The commands of the control socket. Each is one line of JSON, and so is its reply."""

import re
from typing import Annotated, Any, ClassVar

from msgspec import Meta, Struct, structs

from rig.catalog.row import EpisodeSummary
from rig.control.status import CalibrationStatus, Status, TaskStatus
from rig.episode.labels import Outcome
from rig.episode.metadata import Source
from rig.errors import RigError

Text = Annotated[str, Meta(max_length=2000)]
ShortText = Annotated[str, Meta(max_length=200)]
SLOW_TIMEOUT_S = 120
"""For a command that waits for the disk."""


def _snake_case(name: str) -> str:
    return re.sub("(?<=.)(?=[A-Z])", "_", name).lower()


class Request[Reply](Struct, tag_field="command", tag=_snake_case, forbid_unknown_fields=True):
    """A command that is answered by a `Reply`. Text is stripped; required text cannot be blank."""

    timeout_s: ClassVar[float] = 10

    def __post_init__(self) -> None:
        for field in structs.fields(self) if self.__struct_fields__ else ():
            if isinstance(text := getattr(self, field.name), str):
                setattr(self, field.name, text.strip())
                if field.required and not text.strip():
                    raise RigError(f"the {field.name} is blank")


class TakeId(Struct):
    id: str


class MarkedPhase(TakeId):
    phase: str


class SavedTake(EpisodeSummary, frozen=True):
    error: str | None = None
    """Why the take could not be judged."""


class GetStatus(Request[Status], tag="status"):
    pass


class Start(Request[TakeId]):
    task: Text | None = None
    """A task's id, or any instruction."""
    source: Source | None = None


class Stop(Request[SavedTake]):
    """Is answered once the episode is durable and judged. The next take may start before that."""

    timeout_s = SLOW_TIMEOUT_S
    outcome: Outcome = "success"


class Mark(Request[TakeId]):
    """Marks this moment of the running take; between takes, the last take as a whole."""

    label: ShortText


class MarkPhase(Request[MarkedPhase], tag="phase"):
    """Marks the beginning of the running take's next phase."""


class SetOutcome(Request[EpisodeSummary], tag="outcome"):
    """Relabels the last take."""

    timeout_s = SLOW_TIMEOUT_S
    value: Outcome


class Discard(Request[EpisodeSummary]):
    """Discards a take: by default the running one, which it stops, or else the last."""

    timeout_s = SLOW_TIMEOUT_S
    id: str | None = None


class Restore(Request[EpisodeSummary]):
    timeout_s = SLOW_TIMEOUT_S
    id: str


class Login(Request[Status]):
    name: ShortText


class Logout(Request[None]):
    pass


class Override(Request[Status]):
    """Puts off a break that is due."""

    reason: ShortText


class ChooseTask(Request[TaskStatus | None], tag="task"):
    """Chooses the task of the takes to come, or none. Choosing it again draws a new scene."""

    timeout_s = SLOW_TIMEOUT_S
    id: Text | None = None


class CalibrationOverride(Request[CalibrationStatus]):
    """Allows takes although the calibration check refuses them."""

    timeout_s = SLOW_TIMEOUT_S
    reason: ShortText


class Relearn(Request[None]):
    """Forgets the rig's baselines."""


class Inject(Request[None]):
    device: str
    fault: dict[str, Any]
    """Its keys are the driver's own."""
