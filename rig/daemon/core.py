"""Puts the daemon's parts together and runs them until it is told to stop."""

import asyncio
import contextlib
import logging
import os
import shutil
import signal
from typing import Any

from rig.clock.host import wall_offset_ns
from rig.config import Config
from rig.control.client import CONTROL_SOCKET
from rig.daemon.calibration.component import Calibration
from rig.daemon.calibration.latency import Latency, recorder_streams
from rig.daemon.calibration.store import CalibrationStore
from rig.daemon.calibration.worker_client import WorkerClient
from rig.daemon.clock import Clock
from rig.daemon.component import Alert, DaemonComponent
from rig.daemon.control import serve
from rig.daemon.devices import Devices
from rig.daemon.disk import Disk
from rig.daemon.last_take import LastTake
from rig.daemon.locks import lock_data, lock_sockets
from rig.daemon.monitor import Monitor
from rig.daemon.notify import Notifier
from rig.daemon.operator.announcer import Announcer
from rig.daemon.operator.operators import Operators
from rig.daemon.operator.pedals import Pedals
from rig.daemon.operator.tasks import Tasks
from rig.daemon.remote.hosts import Hosts
from rig.daemon.takes import Takes
from rig.process.link import Message
from rig.process.supervisor import Child
from rig.tap import socket_folder

log = logging.getLogger(__name__)
_SEAL_GRACE_S, _EXIT_GRACE_S = 20, 2
_WATCH_EVERY_S = 0.2
_STARTING = Alert("starting", "warning", "the rig is starting", "wait a moment", blocks=True)
_STOPPING = Alert("stopping", "warning", "the rig is shutting down", "start it again", blocks=True)


class Daemon:
    def __init__(self, config: Config) -> None:
        self.config, self._sockets = config, socket_folder(config.path)
        locks = lock_data(config.rig.data), lock_sockets(self._sockets)
        self._stopping = asyncio.Event()
        self._logged: dict[tuple[Any, ...], Alert] = {}
        ledger = CalibrationStore(config, lambda: self.operators.name)
        setup = {
            "data": str(config.rig.data),
            "sockets": str(self._sockets),
            "color": config.rig.color,
            "streams": (streams := recorder_streams(config, ledger.record)),
            "wall_offset_ns": (offset_ns := wall_offset_ns()),
        }
        # The recorder shares the locks, so no new daemon starts while an old recorder writes.
        self._recorder = Child(
            "recorder", "rig.recorder", setup, self._on_message, self._on_exit, locks
        )
        self.parts: list[DaemonComponent] = []
        self.devices, self.operators = Devices(config, recorder=self._recorder), Operators(config)
        self.takes = Takes(
            config, self._recorder, self.parts, self.alerts, lambda: self.operators.name
        )
        self._disk = Disk(config, self.takes.interrupt)
        self.parts += [
            self.devices,
            self.takes,
            self.operators,
            tasks := Tasks(config, self.takes),
            self._disk,
            LastTake(config.rig.data),
            Clock(config.sections.clock),
        ]
        self._services = [self._recorder]
        if remote := config.sections.remote:
            self.parts.append(hosts := Hosts(config, remote, self.devices))
            self._services.append(hosts.gateway)
        self.monitor = Monitor(config, offset_ns, lambda: hosts.status()["hosts"] if remote else {})
        self._examiner = WorkerClient(config, self.devices.info)
        calibration = Calibration(config, ledger, self._examiner, self.takes, self.operators)
        self._latency = Latency(config, ledger, self.takes, self.monitor, self._recorder, streams)
        self.parts += [self._examiner, calibration, calibration.bumps, self._latency]
        announcer = Announcer(config, self.takes, self.operators, tasks, self.alerts)
        self.parts += [self.monitor, announcer, Pedals(config, self.takes, tasks, announcer)]
        self.parts.append(Notifier(lambda: self.state, self.alerts))
        if metrics := config.sections.metrics:
            from rig.daemon.metrics.server import Metrics  # other rigs need not load its library

            self.parts.append(Metrics(metrics, config.rig.data, self.status))

    def _on_message(self, message: Message) -> None:
        if message["event"] == "sealed":
            self.takes.on_sealed(message)
        else:
            self.devices.on_report(message)
            self.takes.on_report()
            self._disk.on_report(message)
            self.monitor.on_report(message)
            self._latency.on_report(message)

    def _on_exit(self, how: str) -> None:
        self.devices.on_recorder_exit()
        self.takes.on_recorder_exit(how)

    @property
    def state(self) -> str:
        if self._stopping.is_set():
            return "stopping"
        return (
            "recording" if self.takes.running else "starting" if self.devices.starting else "ready"
        )

    def alerts(self) -> list[Alert]:
        """Worst first."""
        own = {"starting": [_STARTING], "stopping": [_STOPPING]}.get(self.state, [])
        alerts = own + [alert for part in self.parts for alert in part.alerts()]
        return sorted(alerts, key=lambda alert: (not alert.blocks, alert.severity != "fault"))

    async def status(self) -> dict[str, Any]:
        children = {name: child.status() for name, child in self.devices.children.items()}
        status = {
            "rig": self.config.rig.id,
            "state": self.state,
            "alerts": [alert._asdict() for alert in self.alerts()],
            "data": str(self.config.rig.data),
            "processes": {
                "daemon": {"pid": os.getpid()},
                **{child.name: child.status() for child in self._services},
                "drivers": children,
            },
        }
        for part in self.parts:
            status |= part.status()
        return status

    async def _log_changes(self) -> None:
        was_starting = True
        while True:
            if was_starting and not self.devices.starting:
                log.info("%s is ready", self.config.rig.id)
            was_starting = self.devices.starting
            standing = {
                (alert.check, alert.severity, alert.streams): alert
                for alert in self.alerts()
                if alert not in (_STARTING, _STOPPING)
            }
            for key, alert in standing.items():
                if key not in self._logged:
                    level = logging.ERROR if alert.severity == "fault" else logging.WARNING
                    log.log(level, "%s: %s", alert.check, alert)
            for key in self._logged.keys() - standing.keys():
                log.info("over: %s", self._logged[key].text)
            self._logged = standing
            await asyncio.sleep(_WATCH_EVERY_S)

    async def run(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, self._stopping.set)
        jobs = [self._recorder.run, self._log_changes, *(part.run for part in self.parts)]
        tasks = [asyncio.create_task(_keep_running(job)) for job in jobs]
        commands = {name: it for part in self.parts for name, it in part.commands().items()}
        server = await serve(self._sockets / CONTROL_SOCKET, commands | {"status": self.status})
        await self._stopping.wait()

        self.takes.interrupt("the daemon was stopped")
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.takes.settle(), _SEAL_GRACE_S)
        children = [*self._services, self._examiner.child, *self.devices.children.values()]
        await asyncio.gather(*(child.stop(_EXIT_GRACE_S) for child in children))
        server.close()
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        shutil.rmtree(self._sockets, ignore_errors=True)
        log.info("stopped")


async def _keep_running(job: Any) -> None:
    """A fault in one part must not end a recording."""
    while True:
        try:
            await job()
            return
        except Exception:
            log.exception("%s failed, and is started again", job.__qualname__)
            await asyncio.sleep(1)
