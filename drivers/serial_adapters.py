"""What can be known of USB serial adapters without opening them."""

import grp
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, Field

from rig.driver import AttachedDevice, Diagnosis
from rig.drivers.link import LinkDriver
from rig.settings import ConfigPath

LINKS = Path("/dev/serial")
SYSFS = Path("/sys/class/tty")

Use = Literal["feetech", "dynamixel", "robotiq", "unknown"]


class Adapter(NamedTuple):
    node: Path
    port: Path
    """A path that stays with this adapter, or with its socket if it has no identity."""
    product: str
    use: Use
    """A guess from the make of the adapter."""


def _usb_attribute(node: Path, name: str) -> str:
    device = (SYSFS / node.name / "device").resolve()
    usb = next((f for f in (device, *device.parents) if (f / "idVendor").exists()), device)
    with suppress(OSError):
        return (usb / name).read_text(errors="replace").strip()
    return ""


def _use(node: Path) -> Use:
    usb_id = f"{_usb_attribute(node, 'idVendor')}:{_usb_attribute(node, 'idProduct')}"
    if re.search("RS.?485", _usb_attribute(node, "product")):
        return "robotiq"
    # The CH343 of the SO-101's servo board, and the FT232H of ROBOTIS's U2D2.
    known: dict[str, Use] = {"1a86:55d3": "feetech", "0403:6014": "dynamixel"}
    return known.get(usb_id, "unknown")


def adapters() -> list[Adapter]:
    by_id, by_path = (
        {link.resolve(): link for link in sorted((LINKS / folder).glob("*"), reverse=True)}
        for folder in ("by-id", "by-path")
    )
    serials = {node: _usb_attribute(node, "serial") for node in sorted(by_id | by_path)}
    found = []
    for node, serial in serials.items():
        # Twins without serial numbers of their own take turns at one by-id link.
        unique = serial and list(serials.values()).count(serial) == 1
        port = (by_path | by_id if unique else by_id | by_path)[node]
        found.append(Adapter(node, port, _usb_attribute(node, "product") or "serial", _use(node)))
    return found


def ports_for(use: Use) -> list[Adapter]:
    return [adapter for adapter in adapters() if adapter.use == use]


def tapped(name: str, what: str, ports: list[Adapter], **table: Any) -> list[AttachedDevice]:
    """Suggests one tap device for all `ports`, as one program drives a leader and its follower."""
    listed = ", ".join(f"{adapter.product} at {adapter.port}" for adapter in ports)
    return [AttachedDevice(name, f"{what}: {listed}", {"driver": "tap", **table})] if ports else []


def _stable(port: Path) -> Path:
    if re.fullmatch(r"/dev/tty(USB|ACM)\d+", os.path.normpath(port)):
        stable = next((a.port for a in adapters() if a.node == port), f"a link under {LINKS}")
        raise ValueError(f"{port} can be another device after a reboot; use {stable}")
    return port


class SerialDriver(LinkDriver):
    port: Annotated[ConfigPath, AfterValidator(_stable)]
    baud: int = Field(default=115_200, ge=300, le=12_000_000)

    @classmethod
    def diagnose_attached(cls) -> list[Diagnosis]:
        drivers = (cls.model_construct(port=adapter.port) for adapter in adapters())
        return [line for driver in drivers for line in driver.diagnose()]

    def diagnose(self) -> list[Diagnosis]:
        return [] if self.playback else list(self._findings())

    def _findings(self) -> Iterator[Diagnosis]:
        port, node = self.port, self.port.resolve()
        if not node.is_char_device():
            present = ", ".join(str(adapter.port) for adapter in adapters()) or "none"
            fix = f"plug it in, or correct `port` (attached: {present})"
            yield Diagnosis("problem", f"there is no serial port at {port}", fix)
            return
        if os.access(node, os.R_OK | os.W_OK):
            yield Diagnosis("ok", f"{port} can be opened")
        else:
            gid = node.stat().st_gid
            group = next((g.gr_name for g in grp.getgrall() if gid and g.gr_gid == gid), "dialout")
            fix = f"sudo usermod -aG {shlex.quote(group)} $USER, then log in again"
            yield Diagnosis("problem", f"no permission to use {port}", fix)
        for adapter in adapters():
            if adapter.node == node and port.parent.name == "by-id" and adapter.port != port:
                text = f"{port} has no serial number of its own, so a twin can take its name"
                yield Diagnosis("warning", text, f'set port = "{adapter.port}"')
        with suppress(OSError):  # only FTDI adapters have the timer
            latency_ms = int((SYSFS / node.name / "device/latency_timer").read_text())
            if latency_ms <= 1:
                yield Diagnosis("ok", f"{port} passes data on within {latency_ms} ms")
            else:
                rule = (
                    'ACTION=="add", SUBSYSTEM=="usb-serial", DRIVER=="ftdi_sio", '
                    'ATTR{latency_timer}="1"'
                )
                fix = f"put {rule} in /etc/udev/rules.d/99-rig-ftdi.rules, then plug it in again"
                yield Diagnosis("warning", f"{port} holds data back for {latency_ms} ms", fix)
