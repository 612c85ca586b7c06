"""The daemon is a list of components. Each watches one thing, and may gate or describe a take."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

import msgspec

from rig.catalog.episode import Episode
from rig.config import Config
from rig.control.status import Alert as Alert
from rig.control.status import Processes, ProcessStatus, Status
from rig.daemon.untyped import Attrs
from rig.daemon.untyped import Command as Command
from rig.daemon.untyped import ShortText as ShortText
from rig.episode.metadata import EpisodeMetadata
from rig.errors import RigError
from rig.recorder.messages import Report, Sealed

EXIT_GRACE_S = 2
"""How long a child process has to end by itself."""
_STOPPING = Alert("stopping", "warning", "the rig is shutting down", "start it again", blocks=True)


class RefusedError(RigError):
    """A command cannot be obeyed now. At a pedal, only the cause is spoken."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause}; {remedy}")
        self.cause, self.remedy = cause, remedy


@dataclass
class OpenTake:
    start_mono_ns: int
    metadata: EpisodeMetadata
    """It is stored at the start, and again at the stop."""

    @property
    def id(self) -> str:
        return self.metadata.id

    @property
    def attrs(self) -> dict[str, Any]:
        return Attrs(self.metadata)

    @attrs.setter
    def attrs(self, attrs: dict[str, Any]) -> None:
        pass


def command[Method: Callable[..., object]](method: Method) -> Method:
    """Marks `async def name(self, request: SomeRequest) -> ItsReply` as the request's handler."""
    method.__dict__["is_command"] = True
    return method


class DaemonComponent:
    """Its methods run on the daemon's event loop, and must not block it."""

    def __init__(self, rig: RunningRig) -> None:
        self.rig, self.config = rig, rig.config

    async def run(self) -> None:
        """Works in the background. It may return early, and is started again if it raises."""

    async def close(self) -> None:
        """Stops the component's processes and saves its state, before `run` is cancelled."""

    def commands(self) -> dict[str, Command]:
        return {}

    def alerts(self) -> list[Alert]:
        """Returns the alerts that stand now."""
        return []

    def fill_status(self, status: Status) -> None:
        """Sets the component's own fields."""
        for key, value in getattr(self, "status", dict)().items():
            setattr(status, key, msgspec.convert(value, Status.__annotations__[key]))

    def prepare(self, take: OpenTake) -> None:
        """Adds to the metadata, or raises RigError to refuse. A later component may refuse too."""

    def started(self, take: OpenTake) -> None:
        """No component has refused the take."""

    def stopped(self, take: OpenTake) -> None:
        """The take has ended, for whatever reason. The next may start before it is sealed."""

    async def judge(self, episode: Episode) -> None:
        """Writes what must be there when `rig stop` returns."""

    def saved(self, episode: Episode) -> None:
        """An episode was sealed and judged, or was recovered."""

    def relabelled(self, episode: Episode) -> None:
        """A saved episode got another label."""

    def on_report(self, report: Report) -> None:
        """The recorder has reported."""

    def on_sealed(self, sealed: Sealed) -> None:
        """The recorder has sealed a take, or has failed to."""

    def on_recorder_exit(self, how: str) -> None:
        """The recorder has ended, and is being restarted."""


class RunningRig:
    """The components of a daemon. `rig[Takes]` finds one, and builds it when it is first needed."""

    def __init__(
        self, config: Config, kinds: Sequence[type[DaemonComponent]], locks: Sequence[int]
    ) -> None:
        self.config, self._kinds, self.locks = config, kinds, locks
        self.stopping = False
        self._built: dict[type[DaemonComponent], DaemonComponent] = {}

    def __getitem__[Component: DaemonComponent](self, kind: type[Component]) -> Component:
        if kind not in self._built:
            self._built[kind] = kind(self)
        return cast(Component, self._built[kind])

    def __iter__(self) -> Iterator[DaemonComponent]:
        return (self[kind] for kind in self._kinds)

    def alerts(self) -> list[Alert]:
        """Returns the alerts of all components, worst first."""
        alerts = [_STOPPING] * self.stopping
        alerts += [alert for component in self for alert in component.alerts()]
        return sorted(alerts, key=lambda alert: (not alert.blocks, alert.severity != "fault"))

    def status(self) -> Status:
        status = Status(
            rig=self.config.rig.id,
            state="ready",
            alerts=self.alerts(),
            data=str(self.config.rig.data),
            processes=Processes(ProcessStatus(os.getpid()), {}),
        )
        for component in self:
            component.fill_status(status)
        if self.stopping:
            status.state = "stopping"
        return status
