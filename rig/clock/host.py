"""This machine's two clocks."""

import ctypes
import time

from rig.clock.state import ClockState

_TIME_ERROR, _STA_NANO = 5, 0x2000


class _Timex(ctypes.Structure):
    """The start of the kernel's `struct timex`, with room for the rest."""

    _fields_ = (
        ("modes", ctypes.c_uint),
        *((name, ctypes.c_long) for name in ("offset", "freq", "maxerror", "esterror")),
        ("status", ctypes.c_int),
        ("rest", ctypes.c_byte * 256),
    )


def kernel_clock() -> ClockState:
    """Returns `ntp` while a time service keeps the kernel synchronised, else `host`. Only reads."""
    timex = _Timex()
    if ctypes.CDLL(None).adjtimex(ctypes.byref(timex)) in (-1, _TIME_ERROR):
        return ClockState("host", None)
    return ClockState("ntp", timex.offset * (1 if timex.status & _STA_NANO else 1000))


def wall_offset_ns() -> int:
    """Returns the wall clock less the monotonic clock."""
    readings = []
    for _ in range(3):  # the tightest bracket is one that no other thread interrupted
        before_ns, wall_ns, after_ns = time.monotonic_ns(), time.time_ns(), time.monotonic_ns()
        readings.append((after_ns - before_ns, wall_ns - (before_ns + after_ns) // 2))
    return min(readings)[1]
