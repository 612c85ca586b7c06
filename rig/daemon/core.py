"""Runs the daemon's components until it is told to stop."""

import asyncio
import contextlib
import logging
import shutil
import signal
from collections.abc import Iterator

from rig.config import Config
from rig.control.client import CONTROL_SOCKET
from rig.daemon.adapters import Monitor, calibration_components
from rig.daemon.clock import Clock
from rig.daemon.component import DaemonComponent, RunningRig
from rig.daemon.control import ControlServer
from rig.daemon.devices import Devices
from rig.daemon.disk import Disk
from rig.daemon.locks import lock_data, lock_sockets
from rig.daemon.notify import Notifier, take_notify_socket
from rig.daemon.operator.announcer import Announcer
from rig.daemon.operator.operators import Operators
from rig.daemon.operator.pedals import Pedals
from rig.daemon.operator.tasks import Tasks
from rig.daemon.recorder import RecorderProcess
from rig.daemon.remote.hosts import Hosts
from rig.daemon.reporter import StatusReporter
from rig.daemon.saving import Saving
from rig.daemon.takes import Takes
from rig.tap import socket_folder

log = logging.getLogger(__name__)
_SEAL_GRACE_S = 20


def components_of(config: Config) -> Iterator[type[DaemonComponent]]:
    """Lists the components, in the order in which they hear of each event."""
    yield from (RecorderProcess, Devices, Takes, Saving, Operators, Tasks, Disk, Clock)
    if config.sections.remote:
        yield Hosts
    yield from calibration_components()
    yield Monitor  # the last to judge, so that a verdict shows that every other judge has run
    yield from (Announcer, Pedals, StatusReporter, Notifier)
    if config.sections.metrics:
        from rig.daemon.metrics.server import Metrics  # other rigs need not load its library

        yield Metrics


class Daemon:
    def __init__(self, config: Config) -> None:
        take_notify_socket()
        self._sockets = socket_folder(config.path)
        locks = lock_data(config.rig.data), lock_sockets(self._sockets)
        self._rig = RunningRig(config, list(components_of(config)), locks)

    async def run(self) -> None:
        rig, stop = self._rig, asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        tasks = [asyncio.create_task(_keep_running(component)) for component in list(rig)]
        server = await ControlServer(rig).listen(self._sockets / CONTROL_SOCKET)
        await stop.wait()

        rig.stopping = True
        rig[Takes].interrupt("the daemon was stopped")
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(rig[Saving].settle(), _SEAL_GRACE_S)
        await asyncio.gather(*(component.close() for component in rig))
        server.close()
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        shutil.rmtree(self._sockets, ignore_errors=True)
        log.info("stopped")


async def _keep_running(component: DaemonComponent) -> None:
    """A fault in one component must not end a recording."""
    while True:
        try:
            return await component.run()
        except Exception:
            log.exception("%s failed, and is started again", type(component).__name__)
            await asyncio.sleep(1)
