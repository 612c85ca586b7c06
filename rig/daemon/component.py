"""The daemon is a list of components. Each watches one thing, and may gate or describe a take."""

import asyncio
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import cast

from rig.catalog.episode import Episode
from rig.config import Config
from rig.control.status import Alert as Alert
from rig.control.status import Processes, ProcessStatus, Status
from rig.daemon.locks import lock_data
from rig.episode.metadata import EpisodeMetadata
from rig.recorder.messages import Report, Sealed

log = logging.getLogger(__name__)
EXIT_GRACE_S = 2
"""How long a child process has to end by itself."""
_STOPPING = Alert("stopping", "warning", "the rig is shutting down", "start it again", blocks=True)


@dataclass
class OpenTake:
    start_mono_ns: int
    metadata: EpisodeMetadata
    """It is stored at the start, and again at the stop."""
    intervening: bool = False
    handed_over_mono_ns: int = 0
    """When `intervening` last changed."""

    @property
    def id(self) -> str:
        return self.metadata.id


def command[Method: Callable[..., object]](method: Method) -> Method:
    """Marks `async def name(self, request: SomeRequest) -> ItsReply` as the request's handler."""
    method.__dict__["is_command"] = True
    return method


class DaemonComponent:
    """Its methods run on the daemon's event loop, and must not block it."""

    def __init__(self, rig: RunningRig) -> None:
        self.rig, self.config = rig, rig.config

    @staticmethod
    def depends_on(config: Config) -> object:
        """When this part of the config changes, the component is closed and built again."""
        return config.text

    async def reconfigure(self) -> None:
        """The component has been kept, and `self.config` is new."""

    async def run(self) -> None:
        """Works in the background. It may return early, and is started again if it raises."""

    async def close(self) -> None:
        """Stops the component's processes and saves its state, before `run` is cancelled."""

    def alerts(self) -> list[Alert]:
        """Returns the alerts that stand now."""
        return []

    def fill_status(self, status: Status) -> None:
        """Sets the component's own fields."""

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
        self,
        config: Config,
        components_of: Callable[[Config], Iterable[type[DaemonComponent]]],
        locks: list[int],
    ) -> None:
        """`locks` are those of the data folder and of the sockets."""
        self.config, self._components_of, self.locks = config, components_of, locks
        self.stopping = False
        self._kinds = list(components_of(config))
        self._built: dict[type[DaemonComponent], DaemonComponent] = {}
        self._tasks: dict[DaemonComponent, asyncio.Task[None]] = {}

    def start(self) -> None:
        for component in list(self):  # all are built before any runs
            if component not in self._tasks:
                self._tasks[component] = asyncio.create_task(_keep_running(component))

    async def close(self, components: Sequence[DaemonComponent]) -> None:
        await asyncio.gather(*(component.close() for component in components))
        tasks = [self._tasks.pop(component) for component in components if component in self._tasks]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def reconfigure(self, config: Config) -> None:
        """Call it between takes. After an error, call it again with the old config."""
        if config.rig.data.resolve() != self.config.rig.data.resolve():
            old, self.locks[0] = self.locks[0], lock_data(config.rig.data)
            os.close(old)
        kept = {
            kind: component
            for kind, component in self._built.items()
            if kind.depends_on(config) == kind.depends_on(self.config)
        }
        await self.close([self._built[kind] for kind in self._built.keys() - kept.keys()])
        self.config, self._kinds, self._built = config, list(self._components_of(config)), kept
        survivors = list(kept.values())
        for component in survivors:
            component.config = config
        self.start()
        for component in survivors:
            await component.reconfigure()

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


async def _keep_running(component: DaemonComponent) -> None:
    """A fault in one component must not end a recording."""
    while True:
        try:
            return await component.run()
        except Exception:
            log.exception("%s failed, and is started again", type(component).__name__)
            await asyncio.sleep(1)
