"""The daemon is a list of parts. Each watches one thing, and may gate or describe a take."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import StringConstraints

from rig.catalog.episode import Episode
from rig.episode.metadata import Source

Command = Callable[..., Awaitable[Any]]
"""Its annotations validate what clients send. It returns JSON, or raises RigError to refuse."""

Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000)]
ShortText = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]


class Alert(NamedTuple):
    check: str
    severity: Literal["warning", "fault"]
    text: str
    remedy: str
    streams: tuple[str, ...] = ()
    blocks: bool = False
    """A take is refused while it stands."""

    def __str__(self) -> str:
        return f"{self.text}: {self.remedy}"


@dataclass
class OpenTake:
    start_mono_ns: int
    source: Source
    task: str | None
    """As the operator gave it."""
    attrs: dict[str, Any] = field(default_factory=dict)
    """The episode's provenance."""
    ending: dict[str, Any] = field(default_factory=dict)
    """Replaces keys of `attrs` when the take stops."""

    @property
    def id(self) -> str:
        return str(self.attrs["id"])


class DaemonComponent:
    """All of these run on the daemon's event loop, and must not block it."""

    async def run(self) -> None:
        """For as long as the daemon runs. It may return early, and is restarted if it raises."""

    def commands(self) -> dict[str, Command]:
        return {}

    def alerts(self) -> list[Alert]:
        """What stands now."""
        return []

    def status(self) -> dict[str, Any]:
        """Keys for `rig status --json`."""
        return {}

    def prepare(self, take: OpenTake) -> None:
        """Adds to `take.attrs`, or raises RigError to refuse. A later part may still refuse."""

    def started(self, take: OpenTake) -> None:
        """The recorder has been told."""

    def stopped(self, take: OpenTake) -> None:
        """For whatever reason. The next take may start before this one is sealed."""

    async def judge(self, episode: Episode) -> None:
        """Writes what must be there when `rig stop` returns."""

    def saved(self, episode: Episode) -> None:
        """An episode was sealed and judged, a recovered one too."""

    def relabelled(self, episode: Episode) -> None:
        """A saved episode got another label."""
