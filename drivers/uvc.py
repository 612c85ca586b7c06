"""Ordinary webcams, through V4L2."""

import errno
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from pydantic import field_validator

from rig.driver import AttachedDevice, DeviceError, Diagnosis, Facts, Reading, Readings, UsbLoad
from rig.drivers import uvc_paths, v4l2
from rig.drivers import v4l2_abi as abi
from rig.drivers.camera import WAIT_MS, Camera, FrameWatchdog
from rig.drivers.camera_model import Mode, choose_instead
from rig.drivers.capture import Record, Records
from rig.drivers.uvc_controls import UvcControls
from rig.settings import AnyCase, ConfigPath
from rig.streams import StreamSpec

_USUAL = Mode("mjpeg", 640, 480, 30)
# uvcvideo's `clock` parameter changes the clock but not the buffer's flag, so the age is checked.
_OLDEST_NS = 60_000_000_000
_LESS_DATA = 'move it to another USB bus, use format = "mjpeg", or lower the size or rate'
_GONE = "is not attached", "check its cable, or find its path with `rig init`"
_CAUSES = {
    errno.ENOENT: _GONE,
    errno.ENODEV: _GONE,
    errno.ENXIO: _GONE,
    errno.EACCES: (
        "may not be opened by this user",
        "run `sudo usermod -aG video $USER` and log in again",
    ),
    errno.EBUSY: (
        "is in use by another program",
        "close that program, or take the camera out of its config",
    ),
    errno.ENOSPC: ("finds too little bandwidth left on its USB bus", _LESS_DATA),
}


class _Opened(msgspec.Struct):
    """The record that comes before a camera's frames."""

    mode: Mode
    row_bytes: int
    facts: dict[str, Any]


class Uvc(Camera):
    path: ConfigPath
    format: Annotated[Literal["mjpeg", "yuyv"], AnyCase] = "mjpeg"

    @field_validator("path", mode="before")
    @classmethod
    def _survives_a_reboot(cls, value: Any) -> Any:
        # OpenCV and LeRobot users are used to giving the number alone.
        path = uvc_paths.DEV / f"video{value}" if str(value).isdigit() else Path(str(value))
        if uvc_paths.is_numbered(path):
            remedy = uvc_paths.use_instead(path)
            raise ValueError(f"{path} may be another camera after a reboot; {remedy}")
        return value

    @field_validator("format", mode="before")
    @classmethod
    def _by_fourcc(cls, value: Any) -> Any:
        return {"mjpg": "mjpeg", "yuy2": "yuyv"}.get(str(value).strip().lower(), value)

    @property
    def _mode(self) -> Mode:
        return Mode(self.format, self.width, self.height, self.rate_hz)

    def streams(self) -> dict[str, StreamSpec]:
        # A JPEG is decoded here to be rotated, and otherwise by the recorder.
        sent = "rgb" if self.format == "mjpeg" and self.rotation else self.format
        return {"color": self.spec(self._mode, kind="color", format=sent, time_source="kernel")}

    def decode(self, records: Records) -> Readings:
        time_source = None
        row_bytes = damaged = 0
        for record in records:
            if record is None:
                yield None
            elif record.kind == "camera":
                opened = record.decoded(_Opened)
                self.check_captured(self._mode, opened.mode)
                row_bytes = opened.row_bytes
                yield Facts("color", opened.facts)
            elif (image := self._image(frame := record.decoded(v4l2.Frame), row_bytes)) is None:
                # The gap that this leaves in the sequence numbers counts it as lost.
                damaged += 1
                if damaged > max(2 * self.rate_hz, 5):
                    raise DeviceError(
                        f"{self.path} sends only damaged frames; check its cable, {_LESS_DATA}"
                    )
                yield None
            else:
                damaged = 0
                age_ns = _kernel_age_ns(frame)
                source = "arrival" if age_ns is None else "kernel"
                # One frame without a kernel timestamp marks the stream until it is reopened.
                if time_source not in (source, "arrival"):
                    time_source = source
                    yield Facts("color", {"time_source": source})
                mono_ns = record.mono_ns - (age_ns or 0)
                yield Reading("color", image, mono_ns, device_seq=frame.sequence)

    def _image(self, frame: v4l2.Frame, row_bytes: int) -> Any:
        """Returns the value to publish, or None for a damaged frame."""
        data = frame.data
        if frame.flags & abi.V4L2_BUF_FLAG_ERROR:
            return None
        if self.format == "mjpeg":
            if not data.startswith(b"\xff\xd8"):
                return None
            return self._decoded(data) if self.rotation else data
        import numpy as np

        row_bytes = max(row_bytes, self.width * 2)
        if len(data) < self.height * row_bytes:
            return None
        return np.ndarray((self.height, self.width, 2), np.uint8, data, strides=(row_bytes, 2, 1))

    def _decoded(self, jpeg: bytes) -> Any:
        from rig.recorder.jpeg import decode_jpeg

        try:
            return decode_jpeg(jpeg, self.width, self.height)
        except ValueError:
            return None

    @contextmanager
    def _node(self) -> Iterator[tuple[v4l2.Node, str]]:
        """Opens the node, gives it with the camera's name, and explains its errors."""
        try:
            with v4l2.Node(self.path) as node:
                name = node.camera_name()
                if name is None:
                    raise DeviceError(
                        f"{self.path} gives no video", "use the camera's link that ends in index0"
                    )
                if self.path.parent.name == "by-id" and uvc_paths.has_twin(self.path):
                    raise DeviceError(
                        f"{self.path} could be either of two cameras with one serial number",
                        uvc_paths.use_instead(self.path),
                    )
                yield node, name
        except OSError as error:
            other = f"failed ({error.strerror})", "plug it in again, and see `dmesg`"
            cause, remedy = _CAUSES.get(error.errno or 0, other)
            raise DeviceError(f"{self.path} {cause}", remedy) from error

    def _lacks_mode(self, offered: list[Mode]) -> DeviceError:
        return DeviceError(f"{self.path} has no {self._mode}", choose_instead(self._mode, offered))

    def live(self) -> Records:
        with self._node() as (node, name):
            mode, row_bytes = node.set_mode(self._mode)
            if not mode.matches(self._mode):
                raise self._lacks_mode(node.modes())
            controls = UvcControls(str(self.path), node)
            self.check_controls(controls)
            yield None
            facts: dict[str, Any] = {"model": name, "constant_rate": node.hold_rate()}
            if device := uvc_paths.usb_device(self.path):
                facts |= {"serial": device.serial, "usb_port": device.port}
            node.start()
            with self.controlled(controls) as settings:
                opened = _Opened(mode, row_bytes, facts | {"controls": settings})
                yield Record(time.monotonic_ns(), "camera", opened)
                yield from self._frames(node)

    def _frames(self, node: v4l2.Node) -> Records:
        watchdog = FrameWatchdog(["color"], self.rate_hz)
        while True:
            if record := node.next_frame(WAIT_MS):
                watchdog.heard("color")
            elif watchdog.overdue():
                raise DeviceError(f"{self.path} sends no frames; check its cable, {_LESS_DATA}")
            yield record

    @classmethod
    def discover(cls) -> list[AttachedDevice]:
        found: list[AttachedDevice] = []
        for path in uvc_paths.nodes():
            device, stable = uvc_paths.usb_device(path), uvc_paths.stable_name(path)
            if device is None or stable is None or "RealSense" in device.product:
                continue
            name, modes = device.product or device.model_id, [_USUAL]
            if os.access(path, os.R_OK | os.W_OK):
                try:
                    with v4l2.Node(path) as node:
                        modes = node.modes() if node.camera_name() is not None else []
                except OSError:
                    continue
            elif stable.name.endswith("index0"):
                name += ", which this user may not open"
            else:
                continue
            if modes:
                table = {"driver": "uvc", "path": str(stable)}
                table |= min(modes, key=_USUAL.distance)._asdict()
                about = f"{name} at USB port {device.port}"
                found.append(AttachedDevice(f"webcam{len(found) + 1}", about, table))
        return found

    def diagnose_camera(self) -> list[Diagnosis]:
        with self._node() as (node, name):
            modes, steady = node.modes(), node.can_hold_rate()
            warnings = self.check_controls(UvcControls(str(self.path), node))
        if modes and not any(map(self._mode.matches, modes)):
            raise self._lacks_mode(modes)
        lines = [Diagnosis("ok", f"{name} is attached, for {self._mode}"), *warnings]
        if not steady and not isinstance(self.exposure, int):
            fix = "light the scene well, or give `exposure` a number"
            lines.append(
                Diagnosis("warning", "it cannot be told to hold its rate in dim light", fix)
            )
        if device := uvc_paths.usb_device(self.path):
            lines.append(device.diagnose(self._mode.bytes_per_s, _LESS_DATA))
        return lines

    def usb_load(self) -> UsbLoad | None:
        device = None if self.playback else uvc_paths.usb_device(self.path)
        return device.load(self._mode.bytes_per_s) if device else None


def _kernel_age_ns(frame: v4l2.Frame) -> int | None:
    """Returns the age of a frame's kernel timestamp, or None if that is not on our clock."""
    clock = frame.flags & abi.V4L2_BUF_FLAG_TIMESTAMP_MASK
    usable = clock == abi.V4L2_BUF_FLAG_TIMESTAMP_MONOTONIC and 0 <= frame.age_ns < _OLDEST_NS
    return frame.age_ns if usable else None
