"""The /sys and /dev of a PC with emulated cameras, in a folder, and the pictures that they see."""

import itertools
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
from numpy.typing import NDArray

from rig.drivers import usb, uvc_paths


def yuyv_image(number: int, width: int, height: int) -> NDArray[np.uint8]:
    """Grey, with a brightness that tells the frame's number, and lighter on the right."""
    image = np.full((height, width, 2), 128, np.uint8)
    image[..., 0] = 20 + number % 100 * 2
    image[:, width // 2 :, 0] += 10
    return image


def depth_image(number: int, width: int, height: int) -> NDArray[np.uint16]:
    return (np.arange(width * height).reshape(height, width) + number).astype(np.uint16)


class Host:
    """Bus 1 is USB 2 and bus 2 is USB 3, as with one xHCI controller."""

    def __init__(self, root: Path) -> None:
        self.sys, self.dev = root / "sys", root / "dev"
        self._addresses = itertools.count(2)
        self.dev.mkdir(parents=True, exist_ok=True)
        for bus, mbps in (("usb1", 480), ("usb2", 5000)):
            self._add(self.sys / "devices/xhci" / bus, speed=mbps)

    def _add(self, folder: Path, **attributes: object) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, value in attributes.items():
            if value:
                (folder / name).write_text(f"{value}\n")
        link(self.sys / "bus/usb/devices" / folder.name, folder)

    def plug(self, port: str, product: str, serial: str = "", mbps: int | None = None) -> Path:
        """Returns the folder of the device's first interface."""
        bus = port.partition("-")[0]
        folder = self.sys / f"devices/xhci/usb{bus}" / port
        self._add(
            folder,
            product=product,
            serial=serial,
            speed=mbps or {"1": 480, "2": 5000}[bus],
            devnum=next(self._addresses),
            idVendor="1d6b",
            idProduct=f"{sum(product.encode()):04x}",
        )
        self._add(folder / f"{port}:1.0")
        return folder / f"{port}:1.0"

    def unplug(self, port: str) -> None:
        devices = self.sys / "bus/usb/devices"
        shutil.rmtree((devices / port).resolve())
        (devices / port).unlink()

    @contextmanager
    def installed(self) -> Iterator["Host"]:
        with patch.object(usb, "SYSFS", self.sys), patch.object(uvc_paths, "DEV", self.dev):
            yield self


def link(name: Path, target: Path) -> None:
    """Replaces an earlier link of that name, as udev does."""
    name.parent.mkdir(parents=True, exist_ok=True)
    name.unlink(missing_ok=True)
    name.symlink_to(target)
