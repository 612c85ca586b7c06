"""The other PCs of a rig: whether each is connected, and how far its clock is from ours."""

import time
from typing import cast

from rig.config.remote import RemoteSettings
from rig.control.status import Alert, Status
from rig.daemon.component import EXIT_GRACE_S, DaemonComponent, OpenTake, RunningRig
from rig.daemon.devices import Devices
from rig.daemon.recorder import process_status
from rig.daemon.remote.keys import load_rig_keys
from rig.daemon.remote.messages import GatewayReport, GatewaySetup, PeerSetup
from rig.daemon.remote.protocol import agreement, queue_lengths
from rig.daemon.takes import Takes
from rig.process.supervisor import Child
from rig.tap import socket_folder

_COMPLAINT_STANDS_S = 5


class Hosts(DaemonComponent):
    def __init__(self, rig: RunningRig) -> None:
        super().__init__(rig)
        config, self._devices = self.config, rig[Devices]
        remote = self._remote = cast(RemoteSettings, config.sections.remote)
        load_rig_keys(remote.keys, remote.hosts)  # fails here, rather than in each new gateway
        self._peers = {
            name: PeerSetup(host.devices, agreement(config, host.devices))
            for name, host in remote.hosts.items()
        }
        queues = queue_lengths(config, list(filter(remote.host_of, config.devices)))
        self._gateway = Child(
            "gateway",
            "rig.daemon.remote.gateway",
            GatewaySetup(
                remote.endpoint, remote.keys, socket_folder(config.path), queues, self._peers
            ),
            self._on_gateway_report,
            self._on_exit,
            sends=GatewayReport,
        )
        self._complaints: dict[str, tuple[float, Alert]] = {}

    async def run(self) -> None:
        self._on_exit("is starting")
        await self._gateway.run()

    async def close(self) -> None:
        await self._gateway.stop(EXIT_GRACE_S)

    def _on_exit(self, how: str) -> None:
        self._devices.host_clocks = {}
        for device in filter(self._remote.host_of, self.config.devices):
            self._devices.drivers.errors[device] = f"the gateway to other PCs {how}; wait a moment"

    def _on_gateway_report(self, report: GatewayReport) -> None:
        clocks = self._devices.host_clocks = {}
        for name, peer in report.hosts.items():
            # A new gateway must call each publisher what this one did, or losses are miscounted.
            self._peers[name].runs = peer.runs
            for device in self._peers[name].devices:
                self._devices.drivers.errors[device] = self._remedy(name, device, report)
            if peer.clock:
                clocks[name] = peer.clock
            if peer.complaint:
                text = f"the rig is ignoring a message from {name}: {peer.complaint}"
                self._complain("host_stray", text, "correct the publisher there, or the config")
        if report.refused:
            text = f"a PC at {report.refused} was refused, because its key is not admitted"
            self._complain("host_refused", text, "if it is yours, copy its key to it again")
        if take := self.rig[Takes].running:
            worst = take.metadata.hosts
            for name, now in clocks.items():
                worst[name] = max(
                    worst.get(name, now), now, key=lambda clock: clock.certain_offset_ns
                )

    def _remedy(self, host: str, device: str, report: GatewayReport) -> str:
        """Returns what to do if the device is down."""
        peer, where = report.hosts[host], f"{self._remote.address}:{self._remote.port}"
        if report.unbound:
            return f"the rig cannot listen at {where} ({report.unbound}); correct [remote]"
        if not peer.connected:
            return f"{host} is not connected; check its cable, and that `rig remote` runs there"
        if not peer.agrees:
            return f"{host} has other settings for its devices; copy this config there and restart"
        default = "samples arrive too late; use a faster link, or send fewer or smaller images"
        if not peer.late:
            default = "check the device or its publisher"
        return f"on {host}, {peer.errors.get(device, default)}"

    def _complain(self, check: str, text: str, remedy: str) -> None:
        until_s = time.monotonic() + _COMPLAINT_STANDS_S
        self._complaints[check] = until_s, Alert(check, "warning", text, remedy)

    def alerts(self) -> list[Alert]:
        now_s, clock = time.monotonic(), self.config.sections.clock
        alerts = [alert for until_s, alert in self._complaints.values() if now_s < until_s]
        for name, host in self._devices.host_clocks.items():
            if clock.require and host.certain_offset_ns > clock.max_offset_ms * 1e6:
                text = f"the clock of {name} is {host.offset_ns / 1e6:+.1f} ms from this PC's"
                alerts.append(Alert("host_clock", "fault", text, "check PTP there", blocks=True))
        return alerts

    def prepare(self, take: OpenTake) -> None:
        take.metadata.hosts = dict(self._devices.host_clocks)

    def fill_status(self, status: Status) -> None:
        status.processes.gateway = process_status(self._gateway)
