"""`rig remote`: runs a second PC's drivers, and the relay that takes their samples to the rig."""

import asyncio
import logging
import shutil
import signal

from rig.config import Config
from rig.config.remote import RemoteSettings
from rig.daemon.devices import Devices
from rig.daemon.locks import lock_sockets
from rig.daemon.notify import Notifier
from rig.daemon.remote.keys import load_host_keys
from rig.daemon.remote.protocol import agreement, queue_lengths
from rig.process.link import Message
from rig.process.supervisor import Child
from rig.tap import socket_folder

log = logging.getLogger(__name__)
_EXIT_GRACE_S = 2


class SecondPc:
    def __init__(self, config: Config, remote: RemoteSettings, host: str) -> None:
        load_host_keys(remote.keys, host)  # fails here, rather than in each new relay
        self._remote, self._sockets = remote, socket_folder(config.path)
        self._devices, names = Devices(config, host), remote.hosts[host].devices
        setup = {
            "host": host,
            "endpoint": remote.endpoint,
            "keys": str(remote.keys),
            "sockets": str(self._sockets),
            "queues": queue_lengths(config, names),
            "agreement": agreement(config, names),
        }
        lock = lock_sockets(self._sockets)
        self._relay = Child(
            "relay", "rig.daemon.remote.relay", setup, self._on_report, lambda _: None, [lock]
        )
        self._connected = False
        self._notifier = Notifier(lambda: "connected" if self._connected else "calling", list)
        self._logged: dict[str, str | None] = {}

    def _on_report(self, report: Message) -> None:
        if report["connected"] and not self._connected:
            log.info("connected to the rig at %s", self._remote.endpoint)
        elif self._connected and not report["connected"]:
            log.error("the rig does not answer; check the cable, and that its daemon is running")
        self._connected = report["connected"]
        for device, error in self._devices.errors.items():
            if error and error != self._logged.get(device):
                log.error("%s: %s", device, error)
        self._logged = dict(self._devices.errors)
        self._relay.tell({"errors": self._logged})

    async def run(self) -> None:
        stopping = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        log.info("calling the rig at %s; it answers only an admitted key", self._remote.endpoint)
        async with asyncio.TaskGroup() as group:
            jobs = (self._relay, self._devices, self._notifier)
            tasks = [group.create_task(it.run()) for it in jobs]
            await stopping.wait()
            await asyncio.gather(
                *(it.stop(_EXIT_GRACE_S) for it in self._devices.children.values())
            )
            await self._relay.stop(_EXIT_GRACE_S)
            for task in tasks:
                task.cancel()
        shutil.rmtree(self._sockets, ignore_errors=True)
        log.info("stopped")
