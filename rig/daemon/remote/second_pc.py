"""`rig remote`: runs a second PC's drivers, and the relay that takes their samples to the rig."""

import asyncio
import logging
import shutil
import signal

from rig.config import Config
from rig.config.remote import RemoteSettings
from rig.daemon.component import EXIT_GRACE_S
from rig.daemon.drivers import Drivers
from rig.daemon.locks import lock_sockets
from rig.daemon.notify import notify_systemd
from rig.daemon.remote.keys import load_host_keys
from rig.daemon.remote.messages import DeviceErrors, RelayReport, RelaySetup
from rig.daemon.remote.protocol import agreement, queue_lengths
from rig.process.supervisor import Child
from rig.tap import socket_folder

log = logging.getLogger(__name__)


class SecondPc:
    def __init__(self, config: Config, remote: RemoteSettings, host: str) -> None:
        load_host_keys(remote.keys, host)  # fails here, rather than in each new relay
        self._config, self._remote, self._sockets = config, remote, socket_folder(config.path)
        self._drivers, devices = Drivers(config, host, lambda _: None), remote.hosts[host].devices
        queues, digest = queue_lengths(config, devices), agreement(config, devices)
        self._relay = Child(
            "relay",
            "rig.daemon.remote.relay",
            RelaySetup(remote.endpoint, remote.keys, self._sockets, queues, host, digest),
            self._on_report,
            lambda _: None,
            inherit=[lock_sockets(self._sockets)],
            sends=RelayReport,
        )
        self._connected = False
        self._logged: dict[str, str | None] = {}

    def _on_report(self, report: RelayReport) -> None:
        if report.connected and not self._connected:
            log.info("connected to the rig at %s", self._remote.endpoint)
        elif self._connected and not report.connected:
            log.error("the rig does not answer; check the cable, and that its daemon is running")
        self._connected = report.connected
        for device, error in self._drivers.errors.items():
            if error and error != self._logged.get(device):
                log.error("%s: %s", device, error)
        self._logged = dict(self._drivers.errors)
        self._relay.tell(DeviceErrors(self._logged))

    async def run(self) -> None:
        stopping = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        log.info("calling the rig at %s; it answers only an admitted key", self._remote.endpoint)
        async with asyncio.TaskGroup() as group:
            notify = notify_systemd(lambda: ("connected" if self._connected else "calling", []))
            tasks = list(map(group.create_task, (notify, self._relay.run())))
            await self._drivers.start(self._config)
            await stopping.wait()
            await self._drivers.stop()
            await self._relay.stop(EXIT_GRACE_S)
            for task in tasks:
                task.cancel()
        shutil.rmtree(self._sockets, ignore_errors=True)
        log.info("stopped")
