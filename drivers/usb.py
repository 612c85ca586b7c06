"""What sysfs says of USB devices and their links."""

import re
from dataclasses import dataclass
from pathlib import Path

from rig.driver import Diagnosis, UsbLoad

SYSFS = Path("/sys")
_PORT = re.compile(r"\d+-\d+(\.\d+)*")


def _attribute(folder: Path, name: str) -> str:
    try:
        return (folder / name).read_text(errors="replace").strip()
    except OSError:  # strings are optional, and the device may leave at any moment
        return ""


def _payload_bytes_per_s(mbps: float) -> int:
    """Estimates a link's payload: line coding, headers and reserved time take about a third."""
    return round(mbps * 1e6 / 8 * 2 / 3)


@dataclass(frozen=True)
class UsbDevice:
    port: str
    """The bus and then the socket on each hub, as in "2-1.3"."""
    address: str
    """The address changes each time the device enumerates."""
    model_id: str
    product: str
    serial: str
    link_mbps: float
    bus_mbps: float

    def load(self, bytes_per_s: int) -> UsbLoad:
        bus = int(self.port.partition("-")[0])
        return UsbLoad(bus, self.link_mbps, bytes_per_s, _payload_bytes_per_s(self.bus_mbps))

    def diagnose(self, bytes_per_s: int, remedy: str) -> Diagnosis:
        """Says whether the link can carry this device alone."""
        link = f"the {self.link_mbps:g} Mbit/s link at USB port {self.port}"
        room = _payload_bytes_per_s(self.link_mbps)
        use = f"{bytes_per_s / 1e6:.0f} MB/s, and {link} carries about {room / 1e6:.0f}"
        if bytes_per_s > room:
            return Diagnosis("problem", f"the camera needs {use}", remedy)
        return Diagnosis("ok", f"the camera needs {use}")


def at_port(port: str) -> UsbDevice | None:
    devices = SYSFS / "bus/usb/devices"
    folder, root_hub = devices / port, devices / f"usb{port.partition('-')[0]}"
    try:
        speeds = float(_attribute(folder, "speed")), float(_attribute(root_hub, "speed"))
    except ValueError:
        return None
    model_id = f"{_attribute(folder, 'idVendor')}:{_attribute(folder, 'idProduct')}"
    product, serial = _attribute(folder, "product"), _attribute(folder, "serial")
    return UsbDevice(port, _attribute(folder, "devnum"), model_id, product, serial, *speeds)


def holding(sysfs_path: Path) -> UsbDevice | None:
    """Returns the USB device that something in sysfs is part of."""
    ports = [part for part in sysfs_path.resolve().parts if _PORT.fullmatch(part)]
    return at_port(ports[-1]) if ports else None


def attached() -> list[UsbDevice]:
    names = sorted(path.name for path in SYSFS.glob("bus/usb/devices/*"))
    return [device for name in names if _PORT.fullmatch(name) and (device := at_port(name))]
