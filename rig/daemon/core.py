"""Runs the daemon's components until it is told to stop."""

import asyncio
import contextlib
import logging
import shutil
import signal
from collections.abc import Iterator

from rig.config import Config
from rig.daemon.calibration import components as calibration
from rig.daemon.clock import Clock
from rig.daemon.component import DaemonComponent, RunningRig
from rig.daemon.control import ControlServer
from rig.daemon.devices import Devices
from rig.daemon.disk import Disk
from rig.daemon.locks import lock_data, lock_sockets
from rig.daemon.monitor import Monitor
from rig.daemon.notify import Notifier, take_notify_socket
from rig.daemon.operator.announcer import Announcer
from rig.daemon.operator.comparison import BlindComparison
from rig.daemon.operator.operators import Operators
from rig.daemon.operator.pedals import Pedals
from rig.daemon.operator.policy import RunningPolicy
from rig.daemon.operator.series import TimedTakes
from rig.daemon.operator.tasks import Tasks
from rig.daemon.recorder import RecorderProcess
from rig.daemon.reload import Reloader
from rig.daemon.remote.hosts import Hosts
from rig.daemon.reporter import StatusReporter
from rig.daemon.saving import Saving
from rig.daemon.takes import Takes
from rig.tap import CONTROL_SOCKET, socket_folder

log = logging.getLogger(__name__)
_SEAL_GRACE_S = 20


def components_of(config: Config) -> Iterator[type[DaemonComponent]]:
    """Lists the components, in the order in which they hear of each event."""
    yield from (RecorderProcess, Devices, Takes, Saving, TimedTakes, RunningPolicy)
    yield from (BlindComparison, Operators, Tasks, Disk, Clock)
    if config.sections.remote:
        yield Hosts
    yield from calibration.COMPONENTS
    yield Monitor  # the last to judge, so that a verdict shows that every other judge has run
    yield from (Announcer, Pedals, Reloader, StatusReporter, Notifier)
    if config.sections.metrics:
        from rig.daemon.metrics.server import Metrics  # other rigs need not load its library

        yield Metrics


class Daemon:
    def __init__(self, config: Config) -> None:
        take_notify_socket()
        self._sockets = socket_folder(config.path)
        locks = [lock_data(config.rig.data), lock_sockets(self._sockets)]
        self._rig = RunningRig(config, components_of, locks)

    async def run(self) -> None:
        rig, stop = self._rig, asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        rig.start()
        server = await ControlServer(rig).listen(self._sockets / CONTROL_SOCKET)
        await stop.wait()

        rig.stopping = True
        rig[Takes].interrupt("the daemon was stopped")
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(rig[Saving].settle(), _SEAL_GRACE_S)
        await rig[Reloader].settle()
        await rig.close(list(rig))
        server.close()
        shutil.rmtree(self._sockets, ignore_errors=True)
        log.info("stopped")
