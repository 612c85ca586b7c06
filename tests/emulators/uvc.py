"""Webcams beneath `ioctl` and `mmap`, behaving as the kernel's uvcvideo does.

A node is a FIFO, so opening and polling it are real; the buffers are real shared memory.
"""

import errno
import itertools
import mmap
import os
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import cv2
import numpy as np

from rig.drivers import v4l2
from rig.drivers import v4l2_abi as abi
from rig.drivers.camera_model import Mode
from tests.emulators.camera_host import Host, link, yuyv_image
from tests.emulators.jpeg import END_MARKER, logitech_jpeg

MODES = (
    Mode("mjpeg", 640, 480, 30),
    Mode("mjpeg", 1280, 720, 30),
    Mode("mjpeg", 64, 48, 100),
    Mode("yuyv", 640, 480, 30),
    Mode("yuyv", 1920, 1080, 30),
    Mode("yuyv", 64, 48, 100),
    Mode("yuyv", 64, 48, 29.97),
)
_BUFFER_BYTES = 4 << 20
_META_CAPTURE = 0x800000


def _fail(code: int) -> OSError:
    return OSError(code, os.strerror(code))


@dataclass
class Control:
    minimum: int
    maximum: int
    step: int
    value: int
    menu: tuple[int, ...] = ()
    switch: int | None = None
    """The id of its automatic mode."""
    found: int | None = None
    """What it reads while that mode is on."""


EXPOSURE, GAIN, WHITE_BALANCE, FOCUS, POWER_LINE = 0x9A0902, 0x980913, 0x98091A, 0x9A090A, 0x980918
EXPOSURE_MODE, AUTO_WHITE_BALANCE, AUTOFOCUS, PRIORITY = 0x9A0901, 0x98090C, 0x9A090C, 0x9A0903


def c920_controls() -> dict[int, Control]:
    """Returns the controls that `v4l2-ctl` lists for a Logitech C920, in a dim room."""
    return {
        EXPOSURE_MODE: Control(0, 3, 1, 3, menu=(1, 3)),
        EXPOSURE: Control(3, 2047, 1, 250, switch=EXPOSURE_MODE, found=583),
        GAIN: Control(0, 255, 1, 0, switch=EXPOSURE_MODE, found=219),
        PRIORITY: Control(0, 1, 1, 1),
        AUTO_WHITE_BALANCE: Control(0, 1, 1, 1),
        WHITE_BALANCE: Control(2000, 6500, 1, 4000, switch=AUTO_WHITE_BALANCE, found=2892),
        AUTOFOCUS: Control(0, 1, 1, 1),
        FOCUS: Control(0, 250, 5, 0, switch=AUTOFOCUS, found=40),
        POWER_LINE: Control(0, 2, 1, 2, menu=(0, 1, 2)),
    }


class Webcam:
    def __init__(self, host: Host, port: str = "1-1", serial: str = "A1") -> None:
        self._host, self._port, self._serial = host, port, serial
        self.by_id = host.dev / f"v4l/by-id/usb-Emulated_Webcam_{serial}-video-index0"
        self.by_path = host.dev / f"v4l/by-path/xhci-usb-0:{port}:1.0-video-index0"
        self.modes = list(MODES)
        self.faults: dict[int, str] = {}
        """By sequence number: "lost", "error" (flagged) or "short"."""
        self.refusals: dict[int, int] = {}
        """An errno for each ioctl that is to fail."""
        self.scene = yuyv_image
        self.dim = self.silent = False
        self.row_padding = 0
        self.clock = time.monotonic_ns
        self.sent: dict[int, tuple[int, bytes]] = {}
        """The kernel's timestamp and the bytes of each frame."""
        self._mode = self.modes[0]
        self._memory = tempfile.TemporaryFile()  # noqa: SIM115
        self._queued: deque[int] = deque()
        self._done: deque[abi.Buffer] = deque()
        self._maps: list[mmap.mmap] = []
        self._thread: threading.Thread | None = None
        self._stop = threading.Event()
        self._fifos: dict[Path, int] = {}
        self.plug()

    def plug(self) -> None:
        """Resets its controls, and takes the lowest free numbers for its two nodes."""
        self.controls = c920_controls()
        interface = self._host.plug(self._port, "Emulated Webcam", self._serial)
        for index in range(2):
            nodes = (self._host.dev / f"video{number}" for number in itertools.count())
            node = next(node for node in nodes if not node.exists())
            os.mkfifo(node)
            self._fifos[node] = os.open(node, os.O_RDWR | os.O_NONBLOCK)
            for name in (self.by_id, self.by_path):
                link(name.with_name(f"{name.name[:-1]}{index}"), node)
            link(self._host.sys / "class/video4linux" / node.name, interface / node.name)
        self.node = next(iter(self._fifos))

    def unplug(self) -> None:
        self._stop_stream()
        self._host.unplug(self._port)
        for node, fifo in self._fifos.items():
            node.unlink()
            os.write(fifo, b"!")  # wakes whoever is polling
            os.close(fifo)
        self._fifos = {}

    def close(self) -> None:
        if self._fifos:
            self.unplug()
        self._memory.close()

    def owns(self, fd: int) -> bool:
        return any(os.path.sameopenfile(fd, fifo) for fifo in self._fifos.values())

    @property
    def streaming(self) -> bool:
        return any(not mapping.closed for mapping in self._maps)

    def map(self, length: int, offset: int) -> mmap.mmap:
        self._maps.append(mmap.mmap(self._memory.fileno(), length, offset=offset))
        return self._maps[-1]

    def ioctl(self, fd: int, request: int, argument: Any) -> None:
        if request in self.refusals:
            raise _fail(self.refusals[request])
        is_video = os.path.sameopenfile(fd, self._fifos[self.node])
        if request == abi.VIDIOC_QUERYCAP:
            kind = abi.V4L2_CAP_VIDEO_CAPTURE if is_video else _META_CAPTURE
            argument.card, argument.device_caps = b"Emulated Webcam", kind | abi.V4L2_CAP_STREAMING
        elif not is_video:
            raise _fail(errno.ENOTTY)
        elif request in (abi.VIDIOC_QUERYCTRL, abi.VIDIOC_G_CTRL, abi.VIDIOC_S_CTRL):
            self._control(request, argument)
        elif request in (abi.VIDIOC_ENUM_FRAMESIZES, abi.VIDIOC_ENUM_FRAMEINTERVALS):
            self._list(request, argument)
        elif request in (abi.VIDIOC_S_FMT, abi.VIDIOC_S_PARM):
            self._negotiate(request, argument)
        else:
            self._exchange(fd, request, argument)

    def _control(self, request: int, argument: Any) -> None:
        if (control := self.controls.get(argument.id)) is None:
            raise _fail(errno.EINVAL)
        low, high, step = control.minimum, control.maximum, control.step
        switch = self.controls.get(control.switch)
        automatic = switch and switch.value != (1 if control.switch == EXPOSURE_MODE else 0)
        if request == abi.VIDIOC_QUERYCTRL:
            argument.minimum, argument.maximum, argument.step = low, high, step
        elif request == abi.VIDIOC_G_CTRL:
            argument.value = control.found if automatic else control.value
        elif automatic:
            raise _fail(errno.EACCES)
        elif control.menu and argument.value not in control.menu:
            raise _fail(errno.EINVAL if low <= argument.value <= high else errno.ERANGE)
        else:
            control.value = min(max(low + round((argument.value - low) / step) * step, low), high)

    def _list(self, request: int, entry: Any) -> None:
        modes = [mode for mode in self.modes if v4l2.FORMATS[mode.format] == entry.pixel_format]
        entry.type = 1
        try:
            if request == abi.VIDIOC_ENUM_FRAMESIZES:
                entry.width, entry.height = sorted({mode[1:3] for mode in modes})[entry.index]
            else:
                rates = [m.rate_hz for m in modes if m[1:3] == (entry.width, entry.height)]
                entry.numerator, entry.denominator = 100, round(rates[entry.index] * 100)
        except IndexError:
            raise _fail(errno.EINVAL) from None

    def _negotiate(self, request: int, wish: Any) -> None:
        """Never refuses a mode: it answers with the nearest."""
        if self.streaming:
            raise _fail(errno.EBUSY)
        if request == abi.VIDIOC_S_FMT:
            same = [mode for mode in self.modes if v4l2.FORMATS[mode.format] == wish.pixelformat]
            mode = min(same or self.modes, key=lambda mode: abs(mode.width - wish.width))
            wish.pixelformat, wish.width, wish.height = v4l2.FORMATS[mode.format], *mode[1:3]
            wish.bytesperline = mode.width * 2 + self.row_padding if mode.format == "yuyv" else 0
        else:
            same = [mode for mode in self.modes if mode[:3] == self._mode[:3]]
            mode = min(same, key=lambda mode: abs(mode.rate_hz - wish.denominator / wish.numerator))
            wish.numerator, wish.denominator = 100, round(mode.rate_hz * 100)
        self._mode = mode

    def _exchange(self, fd: int, request: int, argument: Any) -> None:
        if request == abi.VIDIOC_REQBUFS:
            self._stop_stream()
            self._memory.truncate(argument.count * _BUFFER_BYTES)
        elif request == abi.VIDIOC_QUERYBUF:
            argument.length, argument.offset = _BUFFER_BYTES, argument.index * _BUFFER_BYTES
        elif request == abi.VIDIOC_QBUF:
            self._queued.append(argument.index)
        elif request == abi.VIDIOC_STREAMON:
            self._stop.clear()
            self._thread = threading.Thread(target=self._stream, daemon=True)
            self._thread.start()
        elif request == abi.VIDIOC_DQBUF:
            os.read(fd, 1)
            memoryview(argument).cast("B")[:] = bytes(self._done.popleft())
        else:
            raise _fail(errno.ENOTTY)

    def _stop_stream(self) -> None:
        self._stop.set()
        if self._thread:
            self._thread.join()
        for _ in self._done:
            os.read(self._fifos[self.node], 1)
        self._queued.clear()
        self._done.clear()

    def _stream(self) -> None:
        due_s = time.monotonic()
        for sequence in itertools.count():
            held = PRIORITY in self.controls and not self.controls[PRIORITY].value
            due_s += (2 if self.dim and not held else 1) / self._mode.rate_hz
            if self._stop.wait(due_s - time.monotonic()) or not self.streaming:
                return
            fault = self.faults.get(sequence)
            if self._queued and fault != "lost" and not self.silent:
                self._fill(self._queued.popleft(), sequence, round(due_s * 1e6) * 1000, fault)

    def _fill(self, index: int, sequence: int, mono_ns: int, fault: str | None) -> None:
        image = self.scene(sequence, self._mode.width, self._mode.height)
        if self._mode.format == "mjpeg":
            data = logitech_jpeg(cv2.cvtColor(image, cv2.COLOR_YUV2BGR_YUYV))
            data = data.removesuffix(END_MARKER) if sequence % 2 else data
        else:
            rows = image.reshape(self._mode.height, -1)
            data = np.pad(rows, ((0, 0), (0, self.row_padding))).tobytes()
        data = data[100:] if fault == "short" else data
        os.pwrite(self._memory.fileno(), data, index * _BUFFER_BYTES)
        self.sent[sequence] = mono_ns, data
        timestamp_ns = mono_ns if self.clock is time.monotonic_ns else self.clock()
        buffer = abi.Buffer(index=index, bytesused=len(data), sequence=sequence)
        buffer.tv_sec, buffer.tv_usec = divmod(timestamp_ns // 1000, 1_000_000)
        buffer.flags = abi.V4L2_BUF_FLAG_TIMESTAMP_MONOTONIC
        buffer.flags |= abi.V4L2_BUF_FLAG_ERROR if fault == "error" else 0
        self._done.append(buffer)
        os.write(self._fifos[self.node], b"!")


@contextmanager
def kernel(webcams: list[Webcam]) -> Iterator[None]:
    """Answers this process's V4L2 calls from `webcams`, which may grow, and closes them after."""

    def owner(fd: int) -> Webcam:
        for webcam in webcams:
            if webcam.owns(fd):
                return webcam
        raise _fail(errno.ENODEV)

    try:
        with patch.multiple(
            v4l2,
            ioctl=lambda fd, request, argument: owner(fd).ioctl(fd, request, argument),
            mmap=lambda fd, length, offset: owner(fd).map(length, offset),
        ):
            yield
    finally:
        for webcam in webcams:
            webcam.close()
