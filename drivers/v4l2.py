"""A V4L2 capture node: its modes, its controls and its memory-mapped buffers."""

import ctypes
import errno
import itertools
import os
import select
import time
from collections.abc import Iterator
from contextlib import ExitStack
from fcntl import ioctl
from functools import partial
from mmap import mmap
from pathlib import Path
from typing import Self

import msgspec

from rig.drivers import v4l2_abi as abi
from rig.drivers.camera_model import Mode
from rig.drivers.capture import Record

FORMATS = {"mjpeg": abi.V4L2_PIX_FMT_MJPEG, "yuyv": abi.V4L2_PIX_FMT_YUYV}
# At 30 Hz the kernel holds half a second of frames while this process is kept waiting.
_BUFFERS = 16
_CAPTURE = abi.V4L2_BUF_TYPE_VIDEO_CAPTURE
_UNSUPPORTED = (errno.EINVAL, errno.ENOTTY)


class Frame(msgspec.Struct):
    data: bytes
    flags: int
    sequence: int
    age_ns: int
    """How long before its arrival the kernel's timestamp lies."""


def _buffer(index: int = 0) -> abi.Buffer:
    return abi.Buffer(index=index, type=_CAPTURE, memory=abi.V4L2_MEMORY_MMAP)


class Node:
    """An open node, whose methods raise OSError. Queries disturb no process that is streaming."""

    def __init__(self, path: Path) -> None:
        self._fd = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        self._held = ExitStack()
        # Closing the last descriptor and mapping stops the stream and frees the buffers.
        self._held.callback(os.close, self._fd)
        self._maps: list[mmap] = []
        self._poll = select.poll()
        self._poll.register(self._fd, select.POLLIN)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def _call[T: ctypes.Structure | ctypes.c_int32](self, request: int, argument: T) -> T:
        ioctl(self._fd, request, argument)
        return argument

    def _offers(self, request: int, argument: ctypes.Structure) -> bool:
        try:
            self._call(request, argument)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
            return False
        return True

    def _listed[T: ctypes.Structure](self, request: int, entry: type[T], **of: int) -> Iterator[T]:
        entries = (entry(index=index, **of) for index in itertools.count())
        return itertools.takewhile(partial(self._offers, request), entries)

    def camera_name(self) -> str | None:
        """Returns the camera's name, or None for a node without video, such as its metadata's."""
        about = abi.Capability()
        needed = abi.V4L2_CAP_VIDEO_CAPTURE | abi.V4L2_CAP_STREAMING
        if not self._offers(abi.VIDIOC_QUERYCAP, about) or about.device_caps & needed != needed:
            return None
        return bytes(about.card).decode(errors="replace")

    def modes(self) -> list[Mode]:
        """Lists the discrete modes, which are all that webcams have."""
        return [
            Mode(name, size.width, size.height, round(period.denominator / period.numerator, 2))
            for name, code in FORMATS.items()
            for size in self._listed(abi.VIDIOC_ENUM_FRAMESIZES, abi.FrameSize, pixel_format=code)
            if size.type == abi.V4L2_FRMSIZE_TYPE_DISCRETE
            for period in self._listed(
                abi.VIDIOC_ENUM_FRAMEINTERVALS,
                abi.FrameInterval,
                pixel_format=code,
                width=size.width,
                height=size.height,
            )
            if period.type == abi.V4L2_FRMIVAL_TYPE_DISCRETE and period.numerator
        ]

    def set_mode(self, wanted: Mode) -> tuple[Mode, int]:
        """Returns the mode that the kernel chose, silently the nearest, and its bytes per row."""
        image = abi.Format(type=_CAPTURE, width=wanted.width, height=wanted.height)
        image.pixelformat, image.field = FORMATS[wanted.format], abi.V4L2_FIELD_NONE
        self._call(abi.VIDIOC_S_FMT, image)
        period = abi.StreamParm(type=_CAPTURE, numerator=1000)
        period.denominator = round(wanted.rate_hz * 1000)
        settable = self._offers(abi.VIDIOC_S_PARM, period) and period.numerator
        rate_hz = round(period.denominator / period.numerator, 2) if settable else wanted.rate_hz
        name = wanted.format if image.pixelformat == FORMATS[wanted.format] else "other"
        return Mode(name, image.width, image.height, rate_hz), image.bytesperline

    def control_limits(self, control_id: int) -> tuple[int, int, int] | None:
        """Returns a control's minimum, maximum and step, or None if the camera lacks it."""
        query = abi.QueryControl(control_id)
        if not self._offers(abi.VIDIOC_QUERYCTRL, query):
            return None
        if query.flags & abi.V4L2_CTRL_FLAG_DISABLED:
            return None
        return query.minimum, query.maximum, max(query.step, 1)

    def control(self, control_id: int) -> int:
        return int(self._call(abi.VIDIOC_G_CTRL, abi.Control(control_id)).value)

    def set_control(self, control_id: int, value: int) -> None:
        """Sets a control. The kernel silently takes the nearest value that the camera has."""
        self._call(abi.VIDIOC_S_CTRL, abi.Control(control_id, value))

    def can_hold_rate(self) -> bool:
        return self._offers(abi.VIDIOC_G_CTRL, abi.Control(abi.V4L2_CID_EXPOSURE_AUTO_PRIORITY))

    def hold_rate(self) -> bool:
        """Forbids auto-exposure to lower the frame rate, and tells whether the camera agreed."""
        try:
            self.set_control(abi.V4L2_CID_EXPOSURE_AUTO_PRIORITY, 0)
        except OSError:  # some cameras list the control and then refuse it, yet stream well
            return False
        return True

    def start(self) -> None:
        wish = abi.RequestBuffers(count=_BUFFERS, type=_CAPTURE, memory=abi.V4L2_MEMORY_MMAP)
        for index in range(self._call(abi.VIDIOC_REQBUFS, wish).count):
            buffer = self._call(abi.VIDIOC_QUERYBUF, _buffer(index))
            # `offset` is the low half of a union.
            mapping = mmap(self._fd, buffer.length, offset=buffer.offset & 0xFFFFFFFF)
            self._maps.append(self._held.enter_context(mapping))
            self._call(abi.VIDIOC_QBUF, buffer)
        self._call(abi.VIDIOC_STREAMON, ctypes.c_int32(_CAPTURE))

    def next_frame(self, timeout_ms: int) -> Record | None:
        if not self._poll.poll(timeout_ms):
            return None
        try:
            buffer = self._call(abi.VIDIOC_DQBUF, _buffer())
        except BlockingIOError:
            return None
        now_ns = time.monotonic_ns()
        age_ns = now_ns - buffer.tv_sec * 1_000_000_000 - buffer.tv_usec * 1000
        data = self._maps[buffer.index][: buffer.bytesused]
        frame = Frame(data, buffer.flags, buffer.sequence, age_ns)
        self._call(abi.VIDIOC_QBUF, buffer)
        return Record(now_ns, "frame", frame)
