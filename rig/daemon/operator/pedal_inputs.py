"""Reads pedals: USB ones as Linux input events, and switches on a serial port's status lines."""

import asyncio
import contextlib
import errno
import fcntl
import os
import stat
import struct
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import serial

from rig.config.key_codes import key_code
from rig.config.operator import Action, PedalSettings

EVENT = struct.Struct("llHHi")
EV_SYN, EV_KEY, SYN_DROPPED = 0, 1, 3
EVIOCGRAB, EVIOCSCLOCKID = 0x40044590, 0x400445A0
_AUTO_REPEAT = 2
# From BTN_JOYSTICK, BTN_DPAD_UP and BTN_TRIGGER_HAPPY on, in linux/input-event-codes.h.
_GAMEPAD_BUTTONS = {*range(0x120, 0x140), *range(0x220, 0x224), *range(0x2C0, 0x2E8)}
_STALE_NS = 60 * 10**9
_POLL_S = 0.005  # not every serial adapter can wait for a change of its lines

OnEdge = Callable[[Action, bool, int], None]
"""What the switch means, whether it went down, and when on the monotonic clock."""


class Key(NamedTuple):
    code: int | None
    """None where the kernel dropped events, so that a release may be missing."""
    down: bool
    mono_ns: int


@contextlib.contextmanager
def open_events(path: Path, grab: bool) -> Iterator[int]:
    """Opens an input device, or a named pipe that carries the same events."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    try:
        if not stat.S_ISFIFO(os.fstat(descriptor).st_mode):
            fcntl.ioctl(descriptor, EVIOCSCLOCKID, struct.pack("i", time.CLOCK_MONOTONIC))
            if grab:
                fcntl.ioctl(descriptor, EVIOCGRAB, 1)  # until it is closed
        yield descriptor
    finally:
        os.close(descriptor)


def read_keys(descriptor: int) -> Iterator[Key]:
    """Yields the keys that are waiting. Raises OSError once the device is gone."""
    try:
        events = os.read(descriptor, 256 * EVENT.size)
    except BlockingIOError:
        return
    if not events:
        raise OSError(errno.ENODEV, os.strerror(errno.ENODEV))
    if len(events) % EVENT.size:
        raise OSError(errno.ENOTTY, os.strerror(errno.ENOTTY))
    now_ns = time.monotonic_ns()
    for seconds, micros, kind, code, value in EVENT.iter_unpack(events):
        mono_ns = seconds * 10**9 + micros * 1000
        if not now_ns - _STALE_NS < mono_ns <= now_ns:  # a pipe's writer may use any clock
            mono_ns = now_ns
        if kind == EV_KEY and value != _AUTO_REPEAT:
            yield Key(code, bool(value), mono_ns)
        elif (kind, code) == (EV_SYN, SYN_DROPPED):
            yield Key(None, False, mono_ns)


async def _listen_usb(
    path: Path, pedal: PedalSettings, on_open: Callable[[], None], on_edge: OnEdge
) -> None:
    loop = asyncio.get_running_loop()
    actions = {key_code(name): action for name, action in pedal.keys.items()}
    gone: asyncio.Future[None] = loop.create_future()

    def read() -> None:
        try:
            for code, down, mono_ns in read_keys(descriptor):
                if code is None:
                    for action in actions_of(pedal):
                        on_edge(action, False, 0)
                elif code in actions or not actions:
                    on_edge(actions.get(code, "take"), down, mono_ns)
        except OSError as error:
            if not gone.done():
                gone.set_exception(error)

    # A gamepad types nothing, and the teleoperation program may need its sticks.
    is_gamepad = bool(actions) and _GAMEPAD_BUTTONS.issuperset(actions)
    with open_events(path, grab=not is_gamepad) as descriptor:
        loop.add_reader(descriptor, read)
        try:
            on_open()
            await gone
        finally:
            loop.remove_reader(descriptor)


async def _listen_serial(
    url: str, pedal: PedalSettings, on_open: Callable[[], None], on_edge: OnEdge
) -> None:
    loop, done = asyncio.get_running_loop(), threading.Event()

    def poll() -> None:
        # Opening raises DTR and RTS; the switch joins one of them to a status line.
        with serial.serial_for_url(url, exclusive=True) as port:
            # A pedal that is down as it is plugged in has not been pressed.
            levels = {line: getattr(port, line) for line in pedal.lines}
            loop.call_soon_threadsafe(on_open)
            while not done.is_set():
                time.sleep(_POLL_S)
                for line, action in pedal.lines.items():
                    if (level := getattr(port, line)) != levels[line]:
                        levels[line], down = level, level != pedal.normally_closed
                        loop.call_soon_threadsafe(on_edge, action, down, time.monotonic_ns())

    # A thread of its own: the default pool is small, and judges the takes.
    pool = ThreadPoolExecutor(1, "pedal")
    try:
        await loop.run_in_executor(pool, poll)
    finally:
        done.set()
        pool.shutdown(wait=False)


async def listen(pedal: PedalSettings, on_open: Callable[[], None], on_edge: OnEdge) -> None:
    """Raises OSError once the pedal cannot be read, or ValueError for a wrong URL."""
    if pedal.device:
        await _listen_usb(pedal.device, pedal, on_open, on_edge)
    else:
        await _listen_serial(str(pedal.port), pedal, on_open, on_edge)


def actions_of(pedal: PedalSettings) -> set[Action]:
    return set(pedal.lines.values() if pedal.port else pedal.keys.values()) or {"take"}


def trouble(pedal: PedalSettings, error: Exception) -> tuple[str, str]:
    """Returns the rest of a sentence that begins with the pedal, and the remedy."""
    place, code = pedal.device or pedal.port, getattr(error, "errno", None)
    if code in (errno.ENOENT, errno.ENODEV, errno.ENXIO, errno.EIO):
        return "is unplugged", f"plug it in, so that {place} appears"
    if code in (errno.EACCES, errno.EPERM):
        group = "input" if pedal.device else "dialout"
        return "may not be read", f"give this user access to {place}, as by the group {group!r}"
    if code in (errno.EBUSY, errno.EAGAIN):
        return "is held by another program", f"stop the program that reads {place}"
    if code in (errno.ENOTTY, errno.EINVAL):
        kind = "a link in /dev/input/by-id with `event` in its name"
        return "is no pedal", f"replace {place} by {kind if pedal.device else 'a serial port'}"
    return "cannot be read", f"check {place} ({error})"
