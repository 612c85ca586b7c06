"""The other PCs of a rig: whether each is connected, and how far its clock is from ours."""

import time
from typing import Any

from rig.config import Config
from rig.config.remote import RemoteSettings
from rig.daemon.component import Alert, DaemonComponent, OpenTake
from rig.daemon.devices import Devices
from rig.daemon.remote.keys import load_rig_keys
from rig.daemon.remote.protocol import agreement, queue_lengths
from rig.process.link import Message
from rig.process.supervisor import Child
from rig.quality.desync import certain_offset_ns
from rig.tap import socket_folder

_COMPLAINT_STANDS_S = 5


class Hosts(DaemonComponent):
    def __init__(self, config: Config, remote: RemoteSettings, devices: Devices) -> None:
        load_rig_keys(remote.keys, remote.hosts)  # fails here, rather than in each new gateway
        self._clock, self._remote, self._devices = config.sections.clock, remote, devices
        self._setups: dict[str, Message] = {
            name: {"devices": it.devices, "agreement": agreement(config, it.devices), "runs": []}
            for name, it in remote.hosts.items()
        }
        setup = {
            "endpoint": remote.endpoint,
            "keys": str(remote.keys),
            "sockets": str(socket_folder(config.path)),
            "queues": queue_lengths(config, list(filter(remote.host_of, config.devices))),
            "hosts": self._setups,
        }
        self.gateway = Child(
            "gateway", "rig.daemon.remote.gateway", setup, self._on_report, self._on_exit
        )
        self._measured: dict[str, dict[str, Any]] = {}
        self._complaints: dict[str, tuple[float, Alert]] = {}
        self._take: OpenTake | None = None
        self._on_exit("is starting")

    async def run(self) -> None:
        await self.gateway.run()

    def _on_exit(self, how: str) -> None:
        self._measured = {}
        for host in self._remote.hosts.values():
            for device in host.devices:
                self._devices.errors[device] = f"the gateway to other PCs {how}; wait a moment"

    def _on_report(self, report: Message) -> None:
        self._measured = {}
        for name, news in report["hosts"].items():
            devices = self._remote.hosts[name].devices
            # A new gateway must call each publisher what this one did, or losses are miscounted.
            self._setups[name]["runs"] = news["runs"]
            for device in devices:
                self._devices.errors[device] = self._remedy(name, device, report)
            if news["clock"]:
                self._measured[name] = {"devices": devices, **news["clock"]}
            if news["complaint"]:
                text = f"the rig is ignoring a message from {name}: {news['complaint']}"
                self._complain("host_stray", text, "correct the publisher there, or the config")
        if report["refused"]:
            text = f"a PC at {report['refused']} was refused, because its key is not admitted"
            self._complain("host_refused", text, "if it is yours, copy its key to it again")
        if self._take:
            worst = self._take.ending["hosts"]
            for name, now in self._measured.items():
                worst[name] = max(worst.get(name, now), now, key=certain_offset_ns)

    def _remedy(self, host: str, device: str, report: Message) -> str:
        """For when the device is down."""
        news, where = report["hosts"][host], f"{self._remote.address}:{self._remote.port}"
        if report["unbound"]:
            return f"the rig cannot listen at {where} ({report['unbound']}); correct [remote]"
        if not news["connected"]:
            return f"{host} is not connected; check its cable, and that `rig remote` runs there"
        if not news["agrees"]:
            return f"{host} has other settings for its devices; copy this config there and restart"
        usual = "samples arrive too late; use a faster link, or send fewer or smaller images"
        if not news["late"]:
            usual = "check the device or its publisher"
        return f"on {host}, {news['errors'].get(device, usual)}"

    def _complain(self, check: str, text: str, remedy: str) -> None:
        until_s = time.monotonic() + _COMPLAINT_STANDS_S
        self._complaints[check] = until_s, Alert(check, "warning", text, remedy)

    def alerts(self) -> list[Alert]:
        alerts = [it for until_s, it in self._complaints.values() if time.monotonic() < until_s]
        for name, host in self._measured.items():
            if self._clock.require and certain_offset_ns(host) > self._clock.max_offset_ms * 1e6:
                text = f"the clock of {name} is {host['offset_ns'] / 1e6:+.1f} ms from this PC's"
                alerts.append(Alert("host_clock", "fault", text, "check PTP there", blocks=True))
        return alerts

    def prepare(self, take: OpenTake) -> None:
        take.attrs["hosts"], take.ending["hosts"] = dict(self._measured), dict(self._measured)

    def started(self, take: OpenTake) -> None:
        self._take = take

    def stopped(self, take: OpenTake) -> None:
        self._take = None

    def status(self) -> dict[str, Any]:
        return {"hosts": self._measured}
