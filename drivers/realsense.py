"""RealSense cameras: colour and optional depth, timed by the camera's own clock."""

import logging
import time
from contextlib import ExitStack
from typing import Annotated, Any, Literal, Self

import msgspec
from pydantic import PrivateAttr, field_validator, model_validator

from rig.driver import (
    AttachedDevice,
    DeviceError,
    Diagnosis,
    Facts,
    Reading,
    Readings,
    Sdk,
    UsbLoad,
)
from rig.drivers import realsense_search
from rig.drivers.camera import WAIT_MS, Camera, FrameWatchdog
from rig.drivers.camera_model import Mode
from rig.drivers.capture import Record, Records
from rig.drivers.realsense_sdk import USB3_FIX, explained
from rig.drivers.realsense_search import Search
from rig.drivers.realsense_time import CameraClock, Frame
from rig.settings import AnyCase
from rig.streams import Side, StreamSpec

_RESET_S = 3.0
_TIME_SOURCES = ("arrival", "kernel", "device")  # the best comes last
_NO_COUNTER = "drops are counted from the timestamps"
_KERNEL_FIX = "use Linux 6.5 or later, or install librealsense2-dkms"

log = logging.getLogger(__name__)


class _Opened(msgspec.Struct):
    """The record that comes before a camera's frames, by channel."""

    modes: dict[str, Mode]
    facts: dict[str, dict[str, Any]]


class _Stream:
    """Turns the frames of one channel into readings."""

    def __init__(self, serial: str, mode: Mode, clock: CameraClock) -> None:
        self._serial, self._mode, self._clock = serial, mode, clock
        self._time_source: str | None = None
        self._skipped = 0

    def readings(self, frame: Frame, arrival_mono_ns: int) -> Readings:
        reading = self._reading(frame, arrival_mono_ns)
        self._skipped = 0 if reading else self._skipped + 1
        if self._skipped > max(self._mode.rate_hz, 5):
            raise DeviceError(
                f"RealSense {self._serial} sends only damaged or repeated {frame.channel} "
                "frames; check its cable, or move it to another USB bus"
            )
        if reading and frame.time_source != self._time_source:
            self._time_source = frame.time_source
            yield self._timing_facts(frame)
        yield reading

    def _reading(self, frame: Frame, arrival_mono_ns: int) -> Reading | None:
        """Returns None for a frame that is cut short, repeated, or lacks its stream's clock."""
        import numpy as np

        _, width, height, _ = self._mode
        rank = _TIME_SOURCES.index
        if rank(frame.time_source) < rank(self._time_source or "arrival"):
            return None
        if len(frame.data) < width * height * 2:
            return None
        if frame.channel == "depth":
            image = np.ndarray((height, width), np.uint16, frame.data)
        else:
            image = np.ndarray((height, width, 2), np.uint8, frame.data)
        when = self._clock.time_of(frame, arrival_mono_ns)
        return Reading(frame.channel, image, *when) if when else None

    def _timing_facts(self, frame: Frame) -> Facts:
        if frame.frame_us is None:
            counter = "none"
            lack = "metadata, so frames have the host's time and drops in the camera go uncounted"
        elif frame.counter is None:
            counter, lack = "timestamps", f"frame counter, so {_NO_COUNTER}"
        else:
            counter, lack = "camera", None
        warning = lack and f"RealSense {self._serial} gives no {frame.channel} {lack}"
        if warning:
            log.warning("%s; %s", warning, _KERNEL_FIX)
        stamp = "readout" if frame.time_source == "device" else frame.time_source
        info = {"time_source": frame.time_source, "stamp": stamp, "counter": counter}
        return Facts(frame.channel, info | {"warning": warning, "remedy": warning and _KERNEL_FIX})


class RealSense(Camera):
    sdk = Sdk("pyrealsense2", "3.12")
    # Opening waits, with the GIL held, for the processes of all other cameras to do the same.
    opening_limit_s = 30

    serial: str
    depth: bool = False
    depth_width: Side | None = None
    depth_height: Side | None = None
    align_depth: bool = False
    sync: Annotated[Literal["off", "master", "slave"], AnyCase] = "off"
    _search: Search = PrivateAttr(default_factory=Search)

    @field_validator("serial", mode="before")
    @classmethod
    def _as_typed(cls, value: Any) -> str:
        if isinstance(value, bool) or not str(value).strip().isalnum():
            raise ValueError("give the serial number that `rig init` lists, in quotes")
        return str(value).strip()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        of_depth = self.depth_width, self.depth_height, self.align_depth, self.sync != "off"
        if any(of_depth) and not self.depth:
            raise ValueError("depth_width, depth_height, align_depth and sync need depth = true")
        return self

    @property
    def _modes(self) -> dict[str, Mode]:
        modes = {"color": Mode("yuyv", self.width, self.height, self.rate_hz)}
        if self.depth:
            size = self.depth_width or self.width, self.depth_height or self.height
            modes["depth"] = Mode("depth", *size, self.rate_hz)
        return modes

    @property
    def _frame_modes(self) -> dict[str, Mode]:
        """Returns the modes of the frames that come from the SDK, after any alignment."""
        modes = self._modes
        if self.align_depth:
            modes["depth"] = modes["color"]._replace(format="aligned depth")
        return modes

    def streams(self) -> dict[str, StreamSpec]:
        keys: dict[str, dict[str, Any]] = {
            "color": {"format": "yuyv"},
            "depth": {"scale_m": 0.001},  # until the camera says
        }
        return {
            channel: self.spec(mode, kind=channel, time_source="device", **keys[channel])
            for channel, mode in self._frame_modes.items()
        }

    def decode(self, records: Records) -> Readings:
        modes, clock = self._frame_modes, CameraClock(self.rate_hz)
        streams = {channel: _Stream(self.serial, mode, clock) for channel, mode in modes.items()}
        for record in records:
            if record is None:
                yield None
            elif record.kind == "camera":
                opened = record.decoded(_Opened)
                for channel, mode in modes.items():
                    self.check_captured(mode, opened.modes.get(channel))
                    yield Facts(channel, opened.facts[channel])
            elif (frame := record.decoded(Frame)).channel in streams:
                yield from streams[frame.channel].readings(frame, record.mono_ns)
            else:
                yield None

    def live(self) -> Records:
        camera = yield from self._search.find(self.serial)
        yield None
        with explained(f"RealSense {self.serial}"):
            camera.choose(self._modes, self.sync)
            controls = camera.controls()
            self.check_controls(controls)
            yield None
            facts = camera.set_up(self.sync, self.align_depth)
            with ExitStack() as held:
                yield from camera.start(held)
                facts["color"]["controls"] = held.enter_context(self.controlled(controls))
                yield Record(time.monotonic_ns(), "camera", _Opened(self._frame_modes, facts))
                watchdog = FrameWatchdog(self._modes, self.rate_hz)
                while True:
                    record = camera.next_frame()
                    if record is not None:
                        watchdog.heard(record.data.channel)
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
        return realsense_search.attached()

    @property
    def _bytes_per_s(self) -> int:
        return sum(mode.bytes_per_s for mode in self._modes.values())

    def diagnose_camera(self) -> list[Diagnosis]:
        camera = realsense_search.find(self.serial)
        with explained(f"RealSense {self.serial}"):
            camera.choose(self._modes, self.sync)
            name, firmware = camera.info("name"), camera.info("firmware_version")
            text = f"{name} {self.serial} is attached, with firmware {firmware}"
            lines = [Diagnosis("ok", text), *self.check_controls(camera.controls())]
            if camera.on_usb2:
                lines.append(Diagnosis("warning", "it is on a USB 2 link", USB3_FIX))
            if camera.kernel_hides_counter:
                text = f"this kernel passes on no frame counter, so {_NO_COUNTER}"
                lines.append(Diagnosis("warning", text, _KERNEL_FIX))
            if device := camera.usb_device():
                remedy = f"{USB3_FIX}, or lower the size or rate"
                lines.append(device.diagnose(self._bytes_per_s, remedy))
        return lines

    def usb_load(self) -> UsbLoad | None:
        try:
            device = None if self.playback else realsense_search.find(self.serial).usb_device()
        except DeviceError:
            return None
        return device.load(self._bytes_per_s) if device else None
