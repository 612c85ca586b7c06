"""RealSense cameras made of the real SDK's software device.

Sensors, profiles, options, queues, frames and metadata are the SDK's own. A software device cannot
be unplugged or reset, so the list of devices and those two calls are stood in for.
"""

import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np
import pyrealsense2 as rs
from numpy.typing import NDArray

from tests.emulators.camera_host import Host
from tests.emulators.uvc import yuyv_image

MODES = ((640, 480, 30), (64, 48, 60), (32, 24, 60))
# A quarter turn, so that a transposed matrix cannot pass for the right one.
ROTATION_BY_COLUMN = [0, 1, 0, -1, 0, 0, 0, 0, 1]
TRANSLATION_M = [0.015, 0.001, -0.002]
_REBOOT_S = 0.3


def depth_image(number: int, width: int, height: int) -> NDArray[np.uint16]:
    return (np.arange(width * height).reshape(height, width) + number).astype(np.uint16)


def _video_stream(channel: str, form: Any, mode: tuple[int, int, int], uid: int) -> Any:
    lens, stream = rs.intrinsics(), rs.video_stream()
    stream.width, stream.height, stream.fps = mode
    lens.width, lens.height, lens.ppx, lens.ppy = mode[0], mode[1], mode[0] / 2 + 1, mode[1] / 2 - 1
    lens.fx, lens.fy = (600, 601) if channel == "color" else (380, 381)
    lens.model, lens.coeffs = rs.distortion.inverse_brown_conrady, [0.125, -0.25, 0, 0, 0.5]
    stream.type, stream.fmt, stream.uid = getattr(rs.stream, channel), form, uid
    stream.intrinsics, stream.bpp = lens, 3 if form == rs.format.rgb8 else 2
    return stream


def _range(most: int, default: int) -> Any:
    limits = rs.option_range()
    limits.min, limits.max, limits.step, limits.default = 0, most, 1, default
    return limits


class _Sensor:
    """A software sensor can deadlock if it is stopped while a frame is fed to it, so this waits."""

    def __init__(self, sensor: Any, feeding: threading.RLock) -> None:
        self._sensor, self._feeding = sensor, feeding

    def __getattr__(self, name: str) -> Any:
        if name not in ("open", "start", "stop", "close"):
            return getattr(self._sensor, name)

        def between_frames(*arguments: Any) -> None:
            with self._feeding:
                getattr(self._sensor, name)(*arguments)

        return between_frames


class _Boot:
    """The camera between one enumeration and the next. It acts as the SDK's `device`."""

    def __init__(self, camera: "Camera", port: str) -> None:
        self._camera, self.connected = camera, True
        self.began_ns = time.monotonic_ns()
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
        pose = rs.extrinsics()
        pose.rotation, pose.translation = ROTATION_BY_COLUMN, TRANSLATION_M
        profiles = []
        for number, mode in enumerate(MODES):
            color.add_video_stream(_video_stream("color", rs.format.rgb8, mode, 3 * number))
            seen = _video_stream("color", rs.format.yuyv, mode, 3 * number + 1)
            ranged = _video_stream("depth", rs.format.z16, mode, 3 * number + 2)
            profiles.append((stereo.add_video_stream(ranged), color.add_video_stream(seen)))
        for depth_profile, _ in profiles:
            for _, color_profile in profiles:
                depth_profile.register_extrinsics_to(color_profile, pose)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._device, name)

    def query_sensors(self) -> list[_Sensor]:
        return [_Sensor(sensor, self._camera.lock) for sensor in self._device.query_sensors()]

    def is_connected(self) -> bool:
        return self.connected

    def hardware_reset(self) -> None:
        self._camera.resets += 1
        self._camera.unplug(for_s=_REBOOT_S)


class Camera:
    """Exposes colour and depth together, on a clock that runs 100 ppm fast."""

    def __init__(self, host: Host, serial: str, port: str = "2-1", model: str = "D435") -> None:
        self._host, self.serial, self.port, self.model = host, serial, port, model
        self.faults: dict[int, str] = {}
        """By frame counter: "lost", "repeat" or "bare" (no metadata)."""
        self.mute: set[str] = set()
        """The channels that send nothing until the camera enumerates again."""
        self.metadata = True
        self.dim = False
        self.exposure_us = 16_000
        self.color_delay_s = 0.0
        self.clock_start_us = 5_000_000
        self.resets = 0
        self.exposed_ns: dict[int, int] = {}
        """The true middle of each frame's exposure."""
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

    def option(self, channel: str, name: str) -> float | None:
        key = getattr(rs.option, name)
        sensor = self.boot.sensors[channel] if self.boot else None
        return float(sensor.get_option(key)) if sensor and sensor.supports(key) else None

    def _run(self) -> None:
        jitter = random.Random(0)
        due_s, period_s = time.monotonic(), 0.01
        while not self._stop.wait(due_s + jitter.uniform(0, 0.003) - time.monotonic()):
            with self.lock:
                if self._back_at_s is not None and due_s > self._back_at_s:
                    self.plug()
                if self.boot and (rate_hz := self._expose(self.boot, round(due_s * 1e9))):
                    slowed = self.dim and self.option("color", "auto_exposure_priority")
                    period_s = (2 if slowed else 1) / rate_hz
            due_s += period_s

    def _expose(self, boot: _Boot, readout_ns: int) -> int | None:
        """Sends a frame on each open stream. Returns their rate, if there are any."""
        active = {
            channel: profile.as_video_stream_profile()
            for channel, sensor in boot.sensors.items()
            for profile in sensor.get_active_streams()
            if profile.stream_type() == getattr(rs.stream, channel)
        }
        if not active:
            return None
        self._counter += 1
        self.exposed_ns[self._counter] = readout_ns - self.exposure_us * 500
        frame_us = self.clock_start_us + round((readout_ns - boot.began_ns) / 1000 * 1.0001)
        for channel, profile in active.items():
            if channel == "color":
                time.sleep(self.color_delay_s)
            copies = {"lost": 0, "repeat": 2}.get(self.faults.get(self._counter, ""), 1)
            for _ in range(0 if channel in self.mute else copies):
                self._send(boot.sensors[channel], channel, profile, frame_us % 2**32)
        return int(profile.fps())

    def _send(self, sensor: Any, channel: str, profile: Any, frame_us: int) -> None:
        key = rs.frame_metadata_value
        frame = rs.software_video_frame()
        draw = depth_image if channel == "depth" else yuyv_image
        frame.pixels = draw(self._counter, profile.width(), profile.height())
        frame.bpp, frame.stride, frame.profile = 2, profile.width() * 2, profile
        frame.frame_number, frame.domain = self._counter, rs.timestamp_domain.system_time
        if self.metadata and self.faults.get(self._counter) != "bare":
            frame.timestamp, frame.domain = frame_us / 1000, rs.timestamp_domain.hardware_clock
            sensor.set_metadata(key.frame_timestamp, frame_us)
            # A plain subtraction in the SDK, so it is negative just after a wrap.
            sensor.set_metadata(key.sensor_timestamp, frame_us - self.exposure_us // 2)
            sensor.set_metadata(key.frame_counter, self._counter)
        sensor.on_video_frame(frame)


class Context:
    """Stands in for `rs.context`."""

    def __init__(self, cameras: list[Camera]) -> None:
        self.cameras = cameras
        self.queries = 0

    def query_devices(self) -> list[_Boot]:
        self.queries += 1
        return [boot for camera in self.cameras if (boot := camera.boot)]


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
