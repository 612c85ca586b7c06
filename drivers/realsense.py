"""RealSense cameras: colour and optional depth, stamped at mid-exposure."""

import logging
import time
from collections.abc import Generator
from contextlib import ExitStack, closing
from typing import Annotated, Any, Literal, Self

from pydantic import PrivateAttr, field_validator, model_validator

from rig.driver import AttachedDevice, DeviceError, Diagnosis, Facts, Reading, Readings, UsbLoad
from rig.drivers import realsense_sdk as sdk
from rig.drivers.camera import WAIT_MS, Camera, FrameWatchdog, Mode
from rig.drivers.capture import Record, Records
from rig.drivers.realsense_time import CameraClock
from rig.drivers.usb import UsbDevice
from rig.settings import AnyCase
from rig.streams import Side, StreamSpec

_RESET_S = 3.0
# A camera that has just enumerated takes a while to become usable.
_SETTLING_S = 10.0
_NO_METADATA = (
    "RealSense %s gives no %s metadata, so frames are stamped on arrival and drops in the camera "
    "go uncounted; install librealsense2-dkms or a newer kernel"
)

log = logging.getLogger(__name__)


class _Search:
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
        settled = bool(seen) and now_s - self._changed_s > _SETTLING_S
        if self._failure and settled and now_s - self._failed_s < _SETTLING_S:
            raise DeviceError(self._failure)
        self._failure = self._found = None
        try:
            self._found = yield from _look_for(serial)
        except DeviceError as error:
            self._failure, self._failed_s = str(error), now_s
            raise
        return self._found


def _look_for(serial: str) -> Generator[None, None, sdk.Handle]:
    """Yields after each other camera: opening several could take long enough to pass for a hang."""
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
        raise DeviceError(f"the SDK cannot see a RealSense that is plugged in; {sdk.ACCESS_FIX}")
    only = f", only {', '.join(others)}" if others else ""
    raise DeviceError(f"RealSense {serial} is not attached{only}; check its cable and `serial`")


def _find(serial: str) -> sdk.Handle:
    steps = _look_for(serial)
    try:
        while True:
            next(steps)
    except StopIteration as done:
        camera: sdk.Handle = done.value
        return camera


class RealSense(Camera):
    serial: str
    depth: bool = False
    depth_width: Side | None = None
    depth_height: Side | None = None
    sync: Annotated[Literal["off", "master", "slave"], AnyCase] = "off"
    _search: _Search = PrivateAttr(default_factory=_Search)

    @field_validator("serial", mode="before")
    @classmethod
    def _as_typed(cls, value: Any) -> str:
        if isinstance(value, bool) or not str(value).strip().isalnum():
            raise ValueError("give the serial number that `rig init` lists, in quotes")
        return str(value).strip()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.depth and (self.depth_width or self.depth_height or self.sync != "off"):
            raise ValueError("depth_width, depth_height and sync need depth = true")
        return self

    @property
    def _modes(self) -> dict[str, Mode]:
        modes = {"color": Mode("yuyv", self.width, self.height, self.rate_hz)}
        if self.depth:
            size = self.depth_width or self.width, self.depth_height or self.height
            modes["depth"] = Mode("depth", *size, self.rate_hz)
        return modes

    def streams(self) -> dict[str, StreamSpec]:
        specs = {}
        for channel, mode in self._modes.items():
            table = {"kind": channel, "time_source": "device", **mode._asdict()}
            if channel == "depth":
                del table["format"]
                table["scale_m"] = 0.001  # until the camera says
            specs[channel] = StreamSpec.model_validate(table)
        return specs

    def read(self) -> Readings:
        modes, clock = self._modes, CameraClock()
        facts: dict[str, dict[str, Any]] = {}
        skipped = dict.fromkeys(modes, 0)
        with closing(self.records(self._live)) as records:
            for record in records:
                if record is not None and record.kind == "camera":
                    for channel, mode in modes.items():
                        self.check_captured(mode, Mode(*record.data["modes"][channel]))
                    facts = dict(record.data["facts"])
                elif record is None or record.data["channel"] not in modes:
                    yield None
                else:
                    channel = record.data["channel"]
                    on_device = facts[channel].get("time_source") == "device"
                    reading = _reading(record, modes[channel], clock, on_device)
                    skipped[channel] = 0 if reading else skipped[channel] + 1
                    if skipped[channel] > max(self.rate_hz, 5):
                        raise DeviceError(
                            f"RealSense {self.serial} sends only damaged or repeated {channel} "
                            "frames; check its cable, or move it to another USB bus"
                        )
                    timing = _timing(record.data)
                    if reading and not timing.items() <= facts[channel].items():
                        if timing["time_source"] == "arrival":
                            log.warning(_NO_METADATA, self.serial, channel)
                        facts[channel] = facts[channel] | timing
                        yield Facts(channel, facts[channel])
                    yield reading

    def _live(self) -> Records:
        camera = yield from self._search.find(self.serial)
        yield None
        with sdk.explained(f"RealSense {self.serial}"):
            camera.choose(self._modes, self.sync)
            yield None
            about = {"modes": self._modes, "facts": camera.set_up(self.sync)}
            yield Record(time.monotonic_ns(), "camera", about)
            with ExitStack() as held:
                yield from camera.start(held)
                watchdog = FrameWatchdog(self._modes, self.rate_hz)
                while True:
                    record = camera.next_frame()
                    if record is not None:
                        watchdog.heard(record.data["channel"])
                    yield record
                    # After a stall of this process, the frames that seem overdue are waiting.
                    if (quiet := watchdog.overdue()) and not camera.backlog:
                        break
            if quiet in watchdog.started or not camera.is_connected():
                raise DeviceError(
                    f"RealSense {self.serial} stopped sending {quiet}; check its cable"
                )
            camera.reset()
            # Opening it before it has left the bus would give a handle that is about to die.
            deadline_s = time.monotonic() + _RESET_S
            while camera.is_connected() and time.monotonic() < deadline_s:
                yield None
                time.sleep(WAIT_MS / 1000)
        raise DeviceError(
            f"RealSense {self.serial} opened but sent no {quiet}, so it was reset; "
            "if this goes on, change its cable or move it to another USB bus"
        )

    @classmethod
    def discover(cls) -> list[AttachedDevice]:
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
        found += [(f"{one.product} at USB port {one.port}: {trouble}", blank) for one in unseen]
        return [AttachedDevice(f"realsense{n}", *one) for n, one in enumerate(found, 1)]

    @property
    def _bytes_per_s(self) -> int:
        return sum(mode.bytes_per_s for mode in self._modes.values())

    def diagnose_camera(self) -> list[Diagnosis]:
        try:
            camera = _find(self.serial)
            with sdk.explained(f"RealSense {self.serial}"):
                camera.choose(self._modes, self.sync)
                name, firmware = camera.info("name"), camera.info("firmware_version")
                device, slow = camera.usb_device(), camera.on_usb2
        except DeviceError as error:
            cause, _, remedy = str(error).rpartition("; ")
            return [Diagnosis("problem", cause, remedy)]
        lines = [Diagnosis("ok", f"{name} {self.serial} is attached, with firmware {firmware}")]
        if slow:
            lines.append(Diagnosis("warning", "it is on a USB 2 link", sdk.USB3_FIX))
        if device:
            remedy = f"{sdk.USB3_FIX}, or lower the size or rate"
            lines.append(device.diagnose(self._bytes_per_s, remedy))
        return lines

    def usb_load(self) -> UsbLoad | None:
        try:
            device = None if self.playback else _find(self.serial).usb_device()
        except DeviceError:
            return None
        return device.load(self._bytes_per_s) if device else None


def _timing(frame: dict[str, Any]) -> dict[str, str]:
    if frame["frame_us"] is None:
        return {"time_source": "arrival", "stamp": "arrival"}
    stamp = "readout" if frame["sensor_us"] is None else "mid-exposure"
    return {"time_source": "device", "stamp": stamp}


def _reading(record: Record, mode: Mode, clock: CameraClock, on_device: bool) -> Reading | None:
    """None for a frame that is cut short, repeated, or lacks the clock that its stream goes by."""
    import numpy as np

    frame = record.data
    channel, frame_us = frame["channel"], frame["frame_us"]
    if len(frame["data"]) < mode.width * mode.height * 2:
        return None
    if channel == "depth":
        image = np.ndarray((mode.height, mode.width), np.uint16, frame["data"])
    else:
        image = np.ndarray((mode.height, mode.width, 2), np.uint8, frame["data"])
    if frame_us is None:
        return None if on_device else Reading(channel, image, record.mono_ns)
    if clock.is_repeat(channel, frame_us):
        return None
    mono_ns, device_ns = clock.stamp(channel, frame_us, frame["sensor_us"], record.mono_ns)
    return Reading(channel, image, mono_ns, device_ns, frame["counter"])


def _table_for(camera: sdk.Handle) -> dict[str, Any] | None:
    """The mode nearest to the default, with depth where the camera has it in the same mode."""
    usual = Mode("yuyv", 640, 480, 30)
    mode = min(camera.offered("color"), key=usual.distance, default=None)
    if mode is None:
        return None
    depth = mode._replace(format="depth") in camera.offered("depth")
    size = {"width": mode.width, "height": mode.height, "rate_hz": mode.rate_hz}
    return {"driver": "realsense", "serial": camera.serial, **size, "depth": depth}
