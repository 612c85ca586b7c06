"""Loads pyrealsense2, and with it lists cameras, sets one up and takes its frames."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from rig.clock.host import wall_offset_ns
from rig.driver import DeviceError
from rig.drivers import usb
from rig.drivers.camera import WAIT_MS
from rig.drivers.camera_model import DeviceIntrinsics, Mode, choose_instead
from rig.drivers.capture import Record
from rig.drivers.realsense_align import Aligner
from rig.drivers.realsense_controls import RealSenseControls
from rig.drivers.realsense_time import Frame

SYNC_MODES = {"off": 0, "master": 1, "slave": 2}
ACCESS_FIX = (
    "install librealsense's udev rules (99-realsense-libusb.rules), add this user to the groups "
    "video and plugdev, and plug the camera in again"
)
USB3_FIX = "use a USB 3 port and cable, and push the plug in quickly"
# Two seconds of both streams. A full queue drops its oldest frame, which the counters then show.
_QUEUE_S = 2
_OLDEST_NS = 60_000_000_000
_CLOCK_STEP_NS = 1_000_000
_IDENTITY = [[float(row == column) for column in range(4)] for row in range(4)]
_INSTALL = "run `rig install-sdk realsense`"


def load() -> Any:
    try:
        import pyrealsense2
    except ModuleNotFoundError as error:
        raise DeviceError("the RealSense SDK is not installed", _INSTALL) from error
    except (ImportError, OSError) as error:
        if "libusb" in str(error) or "libudev" in str(error):
            remedy = "run `sudo apt install libusb-1.0-0 libudev1`"
        elif "GLIBC" in str(error):
            remedy = "use a newer system (Ubuntu 24.04, Debian 13), or build librealsense here"
        else:
            remedy = _INSTALL
        raise DeviceError(f"the RealSense SDK does not load ({error})", remedy) from error
    return pyrealsense2


@contextmanager
def explained(subject: str) -> Iterator[None]:
    """Gives the SDK's errors, which are all of one type, a remedy."""
    try:
        yield
    except RuntimeError as error:
        text = " ".join(str(error).split())
        if "busy" in text.lower():
            remedy = "close the other program that uses it, or take the camera out of its config"
        elif "permission" in text.lower() or "power state" in text.lower():
            remedy = ACCESS_FIX
        else:
            remedy = "check its cable and plug it in again"
        raise DeviceError(f"{subject} failed ({text})", remedy) from error


def on_usb() -> list[usb.UsbDevice]:
    """Lists the cameras that the kernel sees, whose USB serial numbers are not the SDK's."""
    return [device for device in usb.attached() if "RealSense" in device.product]


def cameras() -> Iterator["Handle | RuntimeError"]:
    """Yields each camera, or the error that opening it gave: one bad camera hides no other."""
    rs = load()
    context = rs.context()
    devices = context.query_devices()
    for index in range(len(devices)):
        try:
            handle = Handle(rs, context, devices[index])
        except RuntimeError as error:
            yield error
        else:
            if handle.serial and "Platform Camera" not in handle.info("name"):
                yield handle


class Handle:
    """One camera as the SDK sees it. Its methods raise the SDK's RuntimeError."""

    def __init__(self, rs: Any, context: Any, device: Any) -> None:
        self._rs, self._context, self._device = rs, context, device
        self.serial = self.info("serial_number")
        self._channels = {rs.stream.color: "color", rs.stream.depth: "depth"}
        self._chosen: dict[str, tuple[Any, Any]] = {}
        self._queue: Any = None
        self._aligner: Aligner | None = None
        self._color_frame: Any = None
        self._wall_offset_ns = wall_offset_ns()
        self._frames_before_step = 0

    def info(self, name: str) -> str:
        key = getattr(self._rs.camera_info, name)
        return str(self._device.get_info(key)) if self._device.supports(key) else ""

    @property
    def on_usb2(self) -> bool:
        return self.info("usb_type_descriptor").startswith("2")

    @property
    def _one_sensor(self) -> bool:
        """Tells whether the depth sensor gives the chosen colour too, as a D405's does."""
        return bool(self._chosen["color"][0].supports(self._rs.option.depth_units))

    @property
    def kernel_hides_counter(self) -> bool:
        """Before Linux 6.5, only a patched uvcvideo passes on more metadata than the timestamp."""
        module = usb.SYSFS / "module/uvcvideo/version"
        if not self.info("physical_port").startswith("/") or not module.exists():
            return False
        release = [int(number) for number in re.findall(r"\d+", os.uname().release)[:2]]
        return release < [6, 5] and "realsense" not in module.read_text()

    def usb_device(self) -> usb.UsbDevice | None:
        # A sysfs path with the V4L2 backend; the port and the address, as "2-1.2-3", with libusb.
        port = self.info("physical_port")
        if port.startswith("/"):
            return usb.holding(Path(port))
        return usb.at_port(port.rpartition("-")[0])

    def offered(self, channel: str) -> dict[Mode, tuple[Any, Any]]:
        """Returns the sensor and profile of each mode. A D405 has one sensor for both channels."""
        wanted_format = self._rs.format.yuyv if channel == "color" else self._rs.format.z16
        modes = {}
        for sensor in self._device.query_sensors():
            for any_profile in sensor.get_stream_profiles():
                kind = self._channels.get(any_profile.stream_type())
                if kind == channel and any_profile.format() == wanted_format:
                    profile = any_profile.as_video_stream_profile()
                    name = "yuyv" if channel == "color" else "depth"
                    mode = Mode(name, profile.width(), profile.height(), profile.fps())
                    modes[mode] = sensor, profile
        return modes

    def choose(self, modes: dict[str, Mode], sync: str) -> None:
        """Checks that the camera has these modes, and changes nothing in it."""
        for channel, wanted in modes.items():
            offered = self.offered(channel)
            mode = next(filter(wanted.matches, offered), None)
            if mode is None:
                cause, remedy = f"has no {wanted}", choose_instead(wanted, offered)
                if self.on_usb2:
                    cause, remedy = f"{cause} on a USB 2 link", f"{USB3_FIX}, or {remedy}"
                raise DeviceError(f"RealSense {self.serial} {cause}", remedy)
            self._chosen[channel] = offered[mode]
        if "depth" in modes and self._one_sensor and modes["depth"][1:3] != modes["color"][1:3]:
            raise DeviceError(
                f"{self.info('name')} takes colour and depth from one sensor, so at one size",
                "remove `depth_width` and `depth_height`",
            )
        option = self._rs.option.inter_cam_sync_mode
        if sync != "off" and not self._chosen["depth"][0].supports(option):
            raise DeviceError(f"{self.info('name')} has no hardware sync", "remove `sync`")

    def controls(self) -> RealSenseControls:
        def metadata(name: str) -> int | None:
            return None if self._color_frame is None else self._metadata(self._color_frame, name)

        sensor = self._chosen["color"][0]
        return RealSenseControls(self._rs, f"RealSense {self.serial}", sensor, metadata)

    def _set(self, sensor: Any, name: str, value: int) -> None:
        option = getattr(self._rs.option, name)
        if sensor.supports(option) and sensor.get_option(option) != value:
            sensor.set_option(option, value)

    def set_up(self, sync: str, align_depth: bool) -> dict[str, dict[str, Any]]:
        """Sets the options, which outlast the last program. Returns the facts of each channel."""
        facts: dict[str, dict[str, Any]] = {}
        for channel, (sensor, profile) in self._chosen.items():
            # The SDK's own fit polls the camera over USB, and follows steps of the wall clock.
            self._set(sensor, "global_time_enabled", 0)
            self._set(sensor, "auto_exposure_priority", 0)
            facts[channel] = {
                "model": self.info("name"),
                "serial": self.serial,
                "firmware": self.info("firmware_version"),
                "usb_type": self.info("usb_type_descriptor"),
                "intrinsics": msgspec.to_builtins(_intrinsics(profile)),
            }
        if "depth" in self._chosen:
            sensor, profile = self._chosen["depth"]
            self._set(sensor, "inter_cam_sync_mode", SYNC_MODES[sync])
            pose = profile.get_extrinsics_to(self._chosen["color"][1])
            # The SDK lists the rotation column by column.
            rows = [[*pose.rotation[row::3], pose.translation[row]] for row in range(3)]
            facts["depth"] |= {
                # A float32, in which a millimetre is 0.0010000000475.
                "scale_m": float(f"{sensor.get_option(self._rs.option.depth_units):.7g}"),
                "color_from_depth": [*rows, [0.0, 0.0, 0.0, 1.0]],
                "sync": sync,
                "aligned": align_depth,
            }
        self._aligner = Aligner(self._rs) if align_depth else None
        if align_depth:
            facts["depth"]["intrinsics"] = facts["color"]["intrinsics"]
            facts["depth"]["color_from_depth"] = _IDENTITY
        return facts

    def start(self, held: ExitStack) -> Iterator[None]:
        """Starts one sensor for each step, as each may take a while. `held` stops them."""
        rate_hz = sum(profile.fps() for _, profile in self._chosen.values())
        # Frames that are not kept come from a pool of 16, which a short stall would empty.
        self._queue = self._rs.frame_queue(_QUEUE_S * rate_hz, keep_frames=True)
        self._color_frame = None
        sensors: dict[str, tuple[Any, list[Any]]] = {}
        # Depth goes first: it is the sensor that the others follow.
        for sensor, profile in reversed(self._chosen.values()):
            sensors.setdefault(sensor.name, (sensor, []))[1].append(profile)
        for sensor, profiles in sensors.values():
            sensor.open(profiles)
            held.callback(_unless_gone, sensor.close)
            sensor.start(self._queue)
            held.callback(_unless_gone, sensor.stop)
            yield

    def next_frame(self) -> Record | None:
        arrived, frame = self._queue.try_wait_for_frame(WAIT_MS)
        now_ns = time.monotonic_ns()
        if not arrived:
            return None
        frame_us = counter = None
        # In this domain the SDK makes up the time and the frame number on the host.
        if frame.get_frame_timestamp_domain() != self._rs.timestamp_domain.system_time:
            frame_us = self._metadata(frame, "frame_timestamp")
            counter = self._metadata(frame, "frame_counter")
        channel, age_ns = self._channels[frame.profile.stream_type()], self._age_ns(frame, now_ns)
        if channel == "color":
            self._color_frame = frame
        elif self._aligner:
            if self._color_frame is None:
                return None
            frame = self._aligner.aligned(frame, self._color_frame)
        data = bytes(frame.get_data())
        return Record(now_ns, "frame", Frame(channel, data, frame_us, counter, age_ns))

    def _metadata(self, frame: Any, name: str) -> int | None:
        key = getattr(self._rs.frame_metadata_value, name)
        return int(frame.get_frame_metadata(key)) if frame.supports_frame_metadata(key) else None

    def _age_ns(self, frame: Any, now_ns: int) -> int | None:
        """Returns the age of the kernel's timestamp, which the SDK moves to the wall clock."""
        before_ns, self._wall_offset_ns = self._wall_offset_ns, wall_offset_ns()
        if abs(self._wall_offset_ns - before_ns) > _CLOCK_STEP_NS:
            self._frames_before_step = 1 + self.backlog
        if self._frames_before_step:
            self._frames_before_step -= 1
            return None
        # The SDK cuts it to whole milliseconds. With the libusb backend it is 0.
        wall_ms = (self._metadata(frame, "backend_timestamp") or 0) + 1
        age_ns = now_ns + self._wall_offset_ns - wall_ms * 1_000_000
        return max(age_ns, 0) if abs(age_ns) < _OLDEST_NS else None

    @property
    def backlog(self) -> int:
        return int(self._queue.size())

    def is_connected(self) -> bool:
        return bool(self._device.is_connected())

    def reset(self) -> None:
        """Makes the camera leave the bus a moment later, after which this handle is useless."""
        self._device.hardware_reset()


def _intrinsics(profile: Any) -> DeviceIntrinsics:
    own = profile.get_intrinsics()
    projection = own.fx, own.fy, own.ppx, own.ppy
    return DeviceIntrinsics(own.width, own.height, *projection, own.model.name, list(own.coeffs))


def _unless_gone(release: Any) -> None:
    with suppress(RuntimeError):
        release()
