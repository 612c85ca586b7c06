"""RealSense cameras made of the real SDK's software device.

Sensors, profiles, options, queues, frames and metadata are the SDK's own. A software device cannot
be unplugged or reset, so the list of devices and those two calls are stood in for.
"""

import ctypes
import heapq
import random
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pyrealsense2 as rs

from rig.clock.host import wall_offset_ns
from tests.emulators.camera_host import Host, depth_image, yuyv_image
from tests.emulators.realsense_dumps import FULL_METADATA

MODES = ((640, 480, 30), (64, 48, 60), (32, 24, 60))
# A quarter turn, so that a transposed matrix cannot pass for the right one.
ROTATION_BY_COLUMN = [0, 1, 0, -1, 0, 0, 0, 0, 1]
DISTORTION = [0.125, -0.25, 2**-7, -(2**-6), 0.5]
TRANSLATION_M = [0.015, 0.001, -0.002]
FOUND_EXPOSURE_US, FOUND_GAIN = 12_345, 57
_REBOOT_S = 0.3


def _video_stream(
    channel: str, form: Any, mode: tuple[int, int, int], uid: int, distortion: list[float]
) -> Any:
    intrinsics, stream = rs.intrinsics(), rs.video_stream()
    stream.width, stream.height, stream.fps = mode
    intrinsics.width, intrinsics.height = mode[:2]
    intrinsics.ppx, intrinsics.ppy = mode[0] / 2 + 1, mode[1] / 2 - 1
    intrinsics.fx, intrinsics.fy = (600, 601) if channel == "color" else (380, 381)
    intrinsics.model = rs.distortion.inverse_brown_conrady
    intrinsics.coeffs = distortion
    stream.type, stream.fmt, stream.uid = getattr(rs.stream, channel), form, uid
    stream.intrinsics, stream.bpp = intrinsics, 3 if form == rs.format.rgb8 else 2
    return stream


def _range(most: int, default: int, least: int = 0, step: int = 1) -> Any:
    limits = rs.option_range()
    limits.min, limits.max, limits.step, limits.default = least, most, step, default
    return limits


class _Sensor:
    """A software sensor can deadlock if it is stopped while a frame is fed to it, so this waits."""

    def __init__(self, sensor: Any, feeding: threading.RLock) -> None:
        self._sensor, self._feeding = sensor, feeding

    def open(self, profiles: list[Any]) -> None:
        if len({(profile.width(), profile.height()) for profile in profiles}) > 1:
            raise RuntimeError("one imager cannot stream at two sizes")
        with self._feeding:
            self._sensor.open(profiles)

    def __getattr__(self, name: str) -> Any:
        if name not in ("start", "stop", "close"):
            return getattr(self._sensor, name)

        def between_frames(*arguments: Any) -> None:
            with self._feeding:
                getattr(self._sensor, name)(*arguments)

        return between_frames


class _Boot:
    """The camera between one enumeration and the next. It acts as the SDK's `device`."""

    def __init__(self, camera: "Camera", port: str) -> None:
        self.camera, self.connected = camera, True
        self._device = rs.software_device()
        for key, value in {
            "name": f"RealSense {camera.model}",
            "serial_number": camera.serial,
            "firmware_version": "5.16.0.1",
            "usb_type_descriptor": "3.2" if camera.port.startswith("2") else "2.1",
            "physical_port": port,
        }.items():
            self._device.register_info(getattr(rs.camera_info, key), value)
        d405 = camera.model == "D405"
        stereo = self._device.add_sensor("Stereo Module")
        color = stereo if d405 else self._device.add_sensor("RGB Camera")
        self.sensors = {"depth": stereo, "color": color}
        stereo.add_read_only_option(rs.option.depth_units, 0.0001 if d405 else 0.001)
        stereo.add_option(rs.option.global_time_enabled, _range(1, 1))
        if not d405:
            # As another program might have left it.
            stereo.add_option(rs.option.inter_cam_sync_mode, _range(260, 3))
            color.add_option(rs.option.global_time_enabled, _range(1, 1))
            color.add_option(rs.option.auto_exposure_priority, _range(1, 1))
        # The colour sensor's ranges are those that `rs-enumerate-devices` lists for a real camera.
        for name, limits in {
            "exposure": _range(165_000, 33_000, 1) if d405 else _range(10_000, 166, 41),
            "gain": _range(248, 16, 16) if d405 else _range(128, 64),
            "white_balance": _range(6500, 4600, 2800, step=10),
            "power_line_frequency": _range(2, 2),
            "enable_auto_exposure": _range(1, 1),
            "enable_auto_white_balance": _range(1, 1),
        }.items():
            color.add_option(getattr(rs.option, name), limits)
        pose = rs.extrinsics()
        pose.rotation, pose.translation = camera.rotation, TRANSLATION_M
        profiles, bent = [], camera.distortion
        for number, mode in enumerate(camera.modes):
            color.add_video_stream(_video_stream("color", rs.format.rgb8, mode, 3 * number, bent))
            seen = _video_stream("color", rs.format.yuyv, mode, 3 * number + 1, bent)
            ranged = _video_stream("depth", rs.format.z16, mode, 3 * number + 2, [0] * 5)
            profiles.append((stereo.add_video_stream(ranged), color.add_video_stream(seen)))
        for depth_profile, _ in profiles:
            for _, color_profile in profiles:
                depth_profile.register_extrinsics_to(color_profile, pose)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._device, name)

    def query_sensors(self) -> list[_Sensor]:
        return [_Sensor(sensor, self.camera.lock) for sensor in self._device.query_sensors()]

    def is_connected(self) -> bool:
        return self.connected

    def hardware_reset(self) -> None:
        self.camera.resets += 1
        self.camera.unplug(for_s=_REBOOT_S)


class _Transfer(NamedTuple):
    arrival_ns: int
    counter: int
    channel: str


class Camera:
    """Reads colour and depth out together, on a clock that runs 100 ppm fast."""

    def __init__(
        self,
        host: Host,
        serial: str,
        port: str = "2-1",
        model: str = "D435",
        rotation: list[float] = ROTATION_BY_COLUMN,
        distortion: list[float] = DISTORTION,
        modes: tuple[tuple[int, int, int], ...] = MODES,
    ) -> None:
        """`rotation` is from the depth to the colour sensor; `distortion` is the latter's."""
        self.rotation, self.distortion, self.modes = rotation, distortion, modes
        self._host, self.serial, self.port, self.model = host, serial, port, model
        self.faults: dict[int, str] = {}
        """By frame counter: "lost", "repeat" or "bare" (no metadata)."""
        self.mute: set[str] = set()
        """The channels that send nothing until the camera enumerates again."""
        self.dump = FULL_METADATA
        """The real frames whose metadata and delays it copies."""
        self.metadata = True
        self.libusb = self.dim = False
        self.busy_s = 0
        """How long other processes keep it from being opened."""
        self.scene = {"color": yuyv_image, "depth": depth_image}
        self.clock_start_us = 5_000_000
        self.resets = 0
        self.readout_ns: dict[int, int] = {}
        """The true start of each frame's readout."""
        self._in_transfer: list[_Transfer] = []
        self._jitter = random.Random(0)
        self.boot: _Boot | None = None
        self._back_at_s: float | None = None
        self.lock = threading.RLock()
        self._stop = threading.Event()
        self.plug()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def plug(self) -> None:
        with self.lock:
            interface = self._host.plug(self.port, f"Intel(R) RealSense(TM) {self.model}")
            self._counter, self._back_at_s, self.mute = 0, None, set()
            self._in_transfer.clear()
            self.boot = _Boot(self, str(interface / "video4linux/video0"))

    def unplug(self, for_s: float | None = None) -> None:
        with self.lock:
            if self.boot:
                self.boot.connected, self.boot = False, None
                self._host.unplug(self.port)
            self._back_at_s = None if for_s is None else time.monotonic() + for_s

    def close(self) -> None:
        self._stop.set()
        self._thread.join()

    def look_at(self, path: str) -> None:
        """Shows the `color` (YUYV) and `depth` of a .npz file, with a little noise."""
        with np.load(path) as arrays:
            color, depth = arrays["color"], arrays["depth"]
        grain = np.zeros((len(color) + 97, *color.shape[1:]), np.uint8)
        grain[..., 0] = np.random.default_rng(0).integers(0, 4, grain.shape[:2])
        self.scene = {
            "color": lambda number, *_: color + grain[number * 31 % 97 :][: len(color)],
            "depth": lambda number, *_: depth + (depth > 0) * np.uint16(number % 2),
        }

    def light_up(self, light: float, kelvins: int) -> None:
        """Has the picture follow the colour sensor's options, three frames late.

        `light` is the share of full scale that 10 ms without gain collect.
        """
        pending: deque[tuple[float, float]] = deque(maxlen=3)

        def picture(number: int, width: int, height: int) -> Any:
            option = partial(self.option, "color")
            level = light * option("exposure") / 100 * 2 ** (option("gain") / 32)
            level = 0.2 if option("enable_auto_exposure") else level
            tint = 1 if option("enable_auto_white_balance") else option("white_balance") / kelvins
            pending.append((level, tint))
            level, tint = pending[0]
            linear = level * np.linspace(0.2, 1.8, width)[:, None] * [tint, 1, 1 / tint]
            red, green, blue = (linear.clip(0, 1) ** (1 / 2.2)).T
            luma = 0.299 * red + 0.587 * green + 0.114 * blue
            chroma = np.where(np.arange(width) % 2, (red - luma) / 1.402, (blue - luma) / 1.772)
            row = np.stack([16 + 219 * luma + number % 2, 128 + 224 * chroma], axis=1)
            return np.tile(row.round().astype(np.uint8), (height, 1, 1))

        self.scene["color"] = picture

    def option(self, channel: str, name: str) -> float | None:
        key = getattr(rs.option, name)
        sensor = self.boot.sensors[channel] if self.boot else None
        return float(sensor.get_option(key)) if sensor and sensor.supports(key) else None

    def _run(self) -> None:
        due_ns = time.monotonic_ns()
        while True:
            next_ns = min([due_ns, *(frame.arrival_ns for frame in self._in_transfer)])
            if self._stop.wait((next_ns - time.monotonic_ns()) / 1e9):
                return
            with self.lock:
                if self._back_at_s is not None and time.monotonic() > self._back_at_s:
                    self.plug()
                if next_ns == due_ns:
                    due_ns += self._read_out(due_ns)
                elif self._in_transfer:
                    self._deliver(heapq.heappop(self._in_transfer))

    def _streaming(self) -> dict[str, Any]:
        return {
            channel: profile.as_video_stream_profile()
            for channel, sensor in (self.boot.sensors if self.boot else {}).items()
            for profile in sensor.get_active_streams()
            if profile.stream_type() == getattr(rs.stream, channel)
        }

    def _read_out(self, readout_ns: int) -> int:
        """Starts the transfer of a frame on each open stream. Returns the time until the next."""
        if not (streaming := self._streaming()):
            self._in_transfer.clear()
            return 10_000_000
        self._counter += 1
        self.readout_ns[self._counter] = readout_ns
        copies = {"lost": 0, "repeat": 2}.get(self.faults.get(self._counter, ""), 1)
        for channel in streaming.keys() - self.mute:
            arrival_ms = self.dump[channel].arrival_ms - self._earliest("backend_ms")
            arrival_ns = readout_ns + arrival_ms * 10**6 + self._jitter.randrange(3_000_000)
            for _ in range(copies):
                heapq.heappush(self._in_transfer, _Transfer(arrival_ns, self._counter, channel))
        slowed = self.dim and self.option("color", "auto_exposure_priority")
        return round((2e9 if slowed else 1e9) / next(iter(streaming.values())).fps())

    def _earliest(self, column: str) -> int:
        return min(getattr(row, column) for row in self.dump.values())

    def _deliver(self, transfer: _Transfer) -> None:
        _, counter, channel = transfer
        if not (profile := self._streaming().get(channel)):
            return
        sensor, row, key = self.boot.sensors[channel], self.dump[channel], rs.frame_metadata_value
        frame = rs.software_video_frame()
        frame.pixels = self.scene[channel](counter, profile.width(), profile.height())
        frame.bpp, frame.stride, frame.profile = 2, profile.width() * 2, profile
        frame.frame_number, frame.domain = counter, rs.timestamp_domain.system_time
        readout_ns, backend_ms = self.readout_ns[counter], 0
        if not self.libusb:
            # The SDK moves the kernel's timestamp by the difference of two whole milliseconds.
            now_ns = time.monotonic_ns()
            wall_offset_ms = (now_ns + wall_offset_ns()) // 10**6 - now_ns // 10**6
            backend_ms = readout_ns // 10**6 + row.backend_ms - self._earliest("backend_ms")
            backend_ms += wall_offset_ms
        sensor.set_metadata(key.backend_timestamp, backend_ms)
        if self.metadata and self.faults.get(counter) != "bare":
            frame_us = self.clock_start_us + round((readout_ns - self.readout_ns[1]) * 1.0001e-3)
            frame_us = (frame_us + row.frame_us - self._earliest("frame_us")) % 2**32
            frame.timestamp, frame.domain = frame_us / 1000, rs.timestamp_domain.hardware_clock
            sensor.set_metadata(key.frame_timestamp, frame_us)
            if row.counter is not None:
                sensor.set_metadata(key.frame_counter, counter)
                sensor.set_metadata(key.sensor_timestamp, frame_us - row.frame_us + row.sensor_us)
                # Only the stereo module tells what its automatic exposure has found.
                stereo = sensor is self.boot.sensors["depth"]
                sensor.set_metadata(key.actual_exposure, FOUND_EXPOSURE_US if stereo else 166)
                sensor.set_metadata(key.gain_level, FOUND_GAIN if stereo else 64)
        sensor.on_video_frame(frame)


class _DeviceList(list):
    def __getitem__(self, index: int) -> _Boot:
        """Waits for other processes with the GIL held, as the SDK's `device_list` does."""
        boot = super().__getitem__(index)
        if boot.camera.busy_s:
            time.sleep(0.2)  # the daemon hears of this process, and so expects to hear more
            ctypes.PyDLL(None).sleep(boot.camera.busy_s)
        return boot


class Context:
    """Stands in for `rs.context`."""

    def __init__(self, cameras: list[Camera]) -> None:
        self.cameras = cameras
        self.queries = 0

    def query_devices(self) -> list[_Boot]:
        self.queries += 1
        return _DeviceList(boot for camera in self.cameras if (boot := camera.boot))


@contextmanager
def attached(cameras: list[Camera]) -> Iterator[Context]:
    """Shows `cameras`, which may grow, to this process's SDK, and closes them after."""
    context = Context(cameras)
    try:
        with patch.object(rs, "context", lambda: context):
            yield context
    finally:
        for camera in cameras:
            camera.close()
