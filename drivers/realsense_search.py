"""Finds RealSense cameras, disturbing those that are streaming as little as possible."""

import time
from collections.abc import Generator
from typing import Any

from rig.driver import AttachedDevice, DeviceError
from rig.drivers import realsense_sdk as sdk
from rig.drivers.camera_model import Mode
from rig.drivers.usb import UsbDevice

# A camera that has just enumerated takes a while to become usable.
SETTLING_S = 10.0


class Search:
    """Asking the SDK for serial numbers sends commands to every camera, also those streaming.

    So ours is remembered while it stays on the bus. While it is missing, the SDK is asked seldom,
    except just after a camera comes or goes.
    """

    def __init__(self) -> None:
        self._seen: list[UsbDevice] = []
        self._changed_s = self._failed_s = 0.0
        self._failure: str | None = None
        self._found: sdk.Handle | None = None

    def find(self, serial: str) -> Generator[None, None, sdk.Handle]:
        now_s, seen = time.monotonic(), sdk.on_usb()
        if seen != self._seen:
            self._seen, self._changed_s, self._found = seen, now_s, None
        if self._found and seen and self._found.is_connected():
            return self._found
        settled = bool(seen) and now_s - self._changed_s > SETTLING_S
        if self._failure and settled and now_s - self._failed_s < SETTLING_S:
            raise DeviceError(self._failure)
        self._failure = self._found = None
        try:
            self._found = yield from _look_for(serial)
        except DeviceError as error:
            self._failure, self._failed_s = str(error), now_s
            raise
        return self._found


def _look_for(serial: str) -> Generator[None, None, sdk.Handle]:
    """Returns the camera, and yields after each other one so that the process can be stopped."""
    others, errors = [], []
    with sdk.explained("the search for RealSense cameras"):
        for camera in sdk.cameras():
            if isinstance(camera, RuntimeError):
                errors.append(camera)
            # A serial number typed as a TOML integer has lost its leading zeros.
            elif camera.serial.lstrip("0") == serial.lstrip("0"):
                return camera
            else:
                others.append(camera.serial)
            yield None
    if errors:
        with sdk.explained(f"RealSense {serial} was not found, and opening a camera"):
            raise errors[0]
    if len(sdk.on_usb()) > len(others):
        raise DeviceError("the SDK cannot see a RealSense that is plugged in", sdk.ACCESS_FIX)
    only = f", only {', '.join(others)}" if others else ""
    raise DeviceError(f"RealSense {serial} is not attached{only}", "check its cable and `serial`")


def find(serial: str) -> sdk.Handle:
    steps = _look_for(serial)
    try:
        while True:
            next(steps)
    except StopIteration as done:
        camera: sdk.Handle = done.value
        return camera


def attached() -> list[AttachedDevice]:
    found, unseen = [], sdk.on_usb()
    trouble = f"the SDK cannot open it; {sdk.ACCESS_FIX}"
    try:
        with sdk.explained("the search for RealSense cameras"):
            for camera in sdk.cameras():
                if isinstance(camera, sdk.Handle):
                    unseen = [device for device in unseen if device != camera.usb_device()]
                    about = f"{camera.info('name')}, serial {camera.serial}"
                    about += ", on USB 2" if camera.on_usb2 else ""
                    if table := _table_for(camera):
                        found.append((about, table))
    except DeviceError as error:
        trouble = str(error)
    # Only the SDK knows the serial number, but the camera must not go unmentioned.
    blank = {"driver": "realsense", "serial": "unknown"}
    found += [(f"{lost.product} at USB port {lost.port}: {trouble}", blank) for lost in unseen]
    return [
        AttachedDevice(f"realsense{number}", about, table)
        for number, (about, table) in enumerate(found, 1)
    ]


def _table_for(camera: sdk.Handle) -> dict[str, Any] | None:
    """Drafts the mode nearest to the default, with depth if the camera has it in that mode."""
    usual = Mode("yuyv", 640, 480, 30)
    mode = min(camera.offered("color"), key=usual.distance, default=None)
    if mode is None:
        return None
    depth = mode._replace(format="depth") in camera.offered("depth")
    size = {"width": mode.width, "height": mode.height, "rate_hz": mode.rate_hz}
    return {"driver": "realsense", "serial": camera.serial, **size, "depth": depth}
