"""A serial port that gives way to any other program.

It takes no lock, since a lock would stop the user's own program from opening the port. It watches
the device node with inotify instead, which also sees the programs of other users.
"""

import ctypes
import errno
import os
import select
import struct
import termios
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import serial

from rig.driver import DeviceError, DeviceRetiredError

_READ, _WRITTEN, _OPENED = 0x1, 0x2, 0x20  # IN_ACCESS, IN_MODIFY, IN_OPEN
# /proc hides other users' files, so such a holder shows only by using the port.
_LISTEN_S = 0.25
_REPLY_S = 0.005


def _times_open(port: Path) -> int:
    """Counts the port's descriptors among the processes that /proc shows to this user."""
    node, count = port.resolve(), 0
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            for descriptor in (process / "fd").iterdir():
                with suppress(OSError):
                    count += descriptor.readlink() == node
    return count


class _Watch:
    def __init__(self, port: Path) -> None:
        self._port, self._libc = port, ctypes.CDLL(None, use_errno=True)
        self.fd = self._checked(self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))

    @staticmethod
    def _checked(result: int) -> int:
        if result < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return result

    def look_for(self, events: int) -> None:
        self._checked(self._libc.inotify_add_watch(self.fd, os.fsencode(self._port), events))

    def events(self, timeout_s: float = 0) -> int:
        """Returns the mask of what has happened since the last call."""
        seen = 0
        if select.select([self.fd], [], [], timeout_s)[0]:
            for _, mask, _, _ in struct.iter_unpack("iIII", os.read(self.fd, 1 << 16)):
                seen |= mask
        return seen & (_READ | _WRITTEN | _OPENED)


class SerialPort:
    def __init__(self, port: Path, polled: bool, watch: _Watch) -> None:
        self._port, self._polled, self._watch = port, polled, watch
        self._others_did = 0
        self._fd, self._asked_s = -1, 0.0

    def open(self, baud: int, stack: ExitStack) -> None:
        # Look first: opening would already change the holder's baud rate and empty its buffer.
        self._watch.look_for(_READ | _WRITTEN | _OPENED)
        if _times_open(self._port) or self._watch.events(_LISTEN_S):
            raise _taken(self._port, self._polled)
        self._watch.look_for(_WRITTEN | _OPENED)
        port = stack.enter_context(serial.Serial(str(self._port), baud, timeout=0))
        self._fd = port.fileno()
        self._watch.events()  # our own opening, with which inotify may have merged another
        if _times_open(self._port) > 1:
            raise _taken(self._port, self._polled)
        with suppress(ValueError):  # sets an FTDI adapter's latency timer to 1 ms
            port.set_low_latency_mode(True)

    def write(self, data: bytes) -> None:
        self.idle(0)
        termios.tcflush(self._fd, termios.TCIFLUSH)  # whatever is there answers an older request
        self._asked_s = time.monotonic()
        os.write(self._fd, data)
        self._others_did |= self._watch.events() & ~_WRITTEN

    def read(self, timeout_s: float) -> bytes:
        ready = select.select([self._fd, self._watch.fd], [], [], timeout_s)[0]
        self._others_did |= self._watch.events()
        # A newcomer would take the reply to us for its own, so we still collect it, unless it is
        # so overdue that what comes now may be the reply to the newcomer.
        overdue = time.monotonic() - self._asked_s > _REPLY_S
        if self._others_did and (not self._polled or (overdue and self._others_did & _WRITTEN)):
            raise _taken(self._port, self._polled)
        if self._fd not in ready:
            return self.read(timeout_s) if ready else b""
        with suppress(BlockingIOError):
            data = os.read(self._fd, 1 << 16)
            if not data:  # the device has hung up, or else a newcomer emptied the buffer
                self.idle(0)
                raise OSError(errno.EIO, "hung up")
            return data
        return b""

    def idle(self, duration_s: float) -> None:
        if self._others_did or self._watch.events(duration_s):
            raise _taken(self._port, self._polled)


def _taken(port: Path, polled: bool) -> DeviceError:
    if not polled:
        return DeviceError(f"another program is using {port}; close it")
    return DeviceRetiredError(
        f"another program is using {port}, and a bus has one master, so the rig leaves it "
        'alone until restarted. Let that program publish this device (driver = "tap")'
    )


@contextmanager
def open_port(port: Path, baud: int, *, polled: bool) -> Iterator[SerialPort]:
    """Opens a port. If another program uses it, a polled one is given up for good."""
    try:
        with ExitStack() as stack:
            watch = _Watch(port)
            stack.callback(os.close, watch.fd)
            wire = SerialPort(port, polled, watch)
            wire.open(baud, stack)
            yield wire
    except (OSError, termios.error) as error:
        if error.args[0] == errno.EBUSY:
            raise _taken(port, polled) from error
        raise DeviceError(_trouble(port, error.args[0])) from error


def _trouble(port: Path, code: int | str) -> str:
    if code == errno.ENOENT:
        return f"there is no {port}; plug the device in, or find its path with `rig init`"
    if code == errno.EACCES:
        return f"no permission to use {port}; `rig doctor` gives the fix"
    if code in (errno.EMFILE, errno.ENOSPC):
        return f"cannot watch {port} for other programs; raise the limits in fs.inotify with sysctl"
    reason = os.strerror(code) if isinstance(code, int) else code
    return f"lost {port} ({reason}); check its cable, and that it is a serial port"
