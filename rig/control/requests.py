"""The commands of the control socket. Each is one line of JSON, and so is its reply."""

import math
import re
from typing import Annotated, Any, ClassVar

from msgspec import Meta, Struct, structs

from rig.catalog.row import EpisodeSummary, plain_text
from rig.control.status import CalibrationStatus, ComparisonStatus, Status, TaskStatus
from rig.episode.labels import Outcome
from rig.episode.metadata import Source
from rig.errors import RigError

Text = Annotated[str, Meta(max_length=2000)]
ShortText = Annotated[str, Meta(max_length=200)]
Tags = Annotated[dict[ShortText, ShortText], Meta(max_length=50)]
MAX_COMPARED = 10
SLOW_TIMEOUT_S = 120
"""For a command that waits for the disk."""


def _snake_case(name: str) -> str:
    return re.sub("(?<=.)(?=[A-Z])", "_", name).lower()


class Request[Reply](Struct, tag_field="command", tag=_snake_case, forbid_unknown_fields=True):
    """A command that is answered by a `Reply`. Text is stripped; required text cannot be blank."""

    timeout_s: ClassVar[float] = 30
    holds_config: ClassVar[bool] = True
    """Whether it waits for a changed config to take effect, and holds off the next change."""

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
    timeout_s = 10
    holds_config = False


class Start(Request[TakeId]):
    task: Text | None = None
    """A task's id, or any instruction."""
    source: Source | None = None
    tags: Tags = {}

    def __post_init__(self) -> None:
        super().__post_init__()
        self.tags = {key.strip(): value.strip() for key, value in self.tags.items()}
        for key in self.tags:
            if not key or "=" in key:
                raise RigError(f"{key!r} cannot be a tag's key, which is a word without `=`")


class Record(Request[None]):
    """Begins a series of timed takes. It ends unless `FollowSeries` comes every few seconds."""

    takes: Annotated[int, Meta(ge=1, le=100_000)]
    seconds: Annotated[float, Meta(gt=0)]
    reset_s: Annotated[float, Meta(ge=0, le=86_400)]
    start: Start
    """What each take is started with."""

    def __post_init__(self) -> None:
        if math.isnan(self.seconds + self.reset_s):
            raise RigError("a take and a reset last a number of seconds, not NaN")


class FollowSeries(Request[Status]):
    holds_config = False


class EndSeries(Request[Status]):
    """A take that is still running is saved as interrupted."""

    timeout_s = SLOW_TIMEOUT_S


class Stop(Request[SavedTake]):
    """Is answered once the episode is durable and judged. The next take may start before that."""

    timeout_s = SLOW_TIMEOUT_S
    outcome: Outcome | None = "success"


class Mark(Request[TakeId]):
    """Marks this moment of the running take; between takes, the last take as a whole."""

    label: ShortText


class Intervention(Request[None]):
    """Marks that a person takes over, or hands back. Repeating either changes nothing."""

    active: bool
    mono_ns: int | None = None
    """When it happened, if not now."""


class PolicyIsRunning(Request[None]):
    """Makes the running take, and any that starts within a second, a rollout."""

    holds_config = False
    checkpoint: ShortText = ""


class Compare(Request[ComparisonStatus | None]):
    """Begins a blind comparison on the task in hand."""

    policies: list[ShortText]
    rounds: Annotated[int, Meta(ge=1, le=1000)] = 100

    def __post_init__(self) -> None:
        self.policies = [name.strip() for name in self.policies]
        names = set(map(plain_text, self.policies)) - {""}
        if not 2 <= len(names) == len(self.policies) <= MAX_COMPARED:
            raise RigError(f"give 2 to {MAX_COMPARED} different names, with spaces between them")


class NextPolicy(Request[str | None]):
    """Asks which policy the running or the next trial is of; None once the comparison is over."""

    timeout_s = SLOW_TIMEOUT_S


class EndComparison(Request[ComparisonStatus | None]):
    pass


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


class Reload(Request[None]):
    """Takes up the config now, or is refused with what is wrong with it."""

    holds_config = False


class Inject(Request[None]):
    device: str
    fault: dict[str, Any]
    """Its keys are the driver's own."""
