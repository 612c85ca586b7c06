"""Single key presses in a terminal."""

import contextlib
import os
import select
import sys
import termios
import time
import tty
from collections.abc import Callable, Iterator

_HELD_S = 0.7  # terminals report no release, and a held key repeats after at most 0.66 s
_NAMES = {" ": "space", "\n": "enter", "\x1b": "escape"} | {
    f"\x1b{mode}{letter}": name for mode in "[O" for letter, name in (("C", "right"), ("D", "left"))
}


class RepeatFilter:
    """Tells a new press from the auto-repeat of a held key."""

    def __init__(self) -> None:
        self._key, self._at_s = "", 0.0

    def is_new(self, key: str) -> bool:
        now_s = time.monotonic()
        held = key == self._key and now_s - self._at_s < _HELD_S
        self._key, self._at_s = key, now_s
        return not held


def has_keyboard() -> bool:
    """Returns whether standard input is a terminal that a background job would not stall on."""
    with contextlib.suppress(OSError):
        return os.tcgetpgrp(0) == os.getpgrp()
    return os.isatty(0)


@contextlib.contextmanager
def key_presses() -> Iterator[Callable[[float], str | None]]:
    """Yields a function that waits some seconds for a key, and returns its name."""
    if not has_keyboard():
        yield time.sleep
        return
    repeats = RepeatFilter()

    def wait(timeout_s: float) -> str | None:
        if not select.select([sys.stdin], [], [], timeout_s)[0]:
            return None
        typed = os.read(0, 64).decode(errors="replace")
        key = _NAMES.get(typed, typed.lower())
        return key if repeats.is_new(key) else None

    before = tty.setcbreak(0)
    try:
        yield wait
    finally:
        with contextlib.suppress(termios.error):  # the terminal may have closed
            termios.tcsetattr(0, termios.TCSAFLUSH, before)
