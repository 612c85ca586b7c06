"""Turns a pedal's bouncing edges into presses, and tells a hold from a tap."""

import asyncio
import time
from collections.abc import Callable


class Switch:
    """A press counts at its first edge, so debouncing delays nothing."""

    def __init__(
        self,
        debounce_ms: float,
        hold_s: float,
        on_press: Callable[[int, asyncio.Future[bool]], None],
        on_hold_end: Callable[[int], None] = lambda mono_ns: None,
    ) -> None:
        """Both get the moment. `on_press` also gets whether it will turn out to be a hold."""
        self._on_hold_end = on_hold_end
        self._debounce_ns, self._hold_ns, self._on_press = debounce_ms * 1e6, hold_s * 1e9, on_press
        self._down, self._edge_ns, self._pressed_ns = False, 0, 0
        self._held: asyncio.Future[bool] | None = None

    def edge(self, down: bool, mono_ns: int) -> None:
        """A release at time 0 is one whose moment is unknown: it completes no hold."""
        if down and mono_ns - self._edge_ns >= self._debounce_ns:
            self._decide(not self._down and self._was_long())
            self._pressed_ns, self._held = mono_ns, asyncio.get_running_loop().create_future()
            self._check_at(mono_ns + self._hold_ns, self._held)
            self._on_press(mono_ns, self._held)
        was_down, self._down, self._edge_ns = self._down, down, mono_ns
        if was_down and not down and self._was_long():
            settled_s = (mono_ns + self._debounce_ns) / 1e9
            asyncio.get_running_loop().call_at(settled_s, self._end_hold, mono_ns)

    def _end_hold(self, mono_ns: int) -> None:
        if self._edge_ns == mono_ns:  # else that release was a bounce
            self._on_hold_end(mono_ns)

    def _was_long(self) -> bool:
        return self._edge_ns - self._pressed_ns >= self._hold_ns

    def _check_at(self, mono_ns: float, held: asyncio.Future[bool]) -> None:
        asyncio.get_running_loop().call_at(mono_ns / 1e9, self._check, held)

    def _check(self, held: asyncio.Future[bool]) -> None:
        if held.done():
            return
        if self._down or self._was_long():
            self._decide(True)
        elif time.monotonic_ns() < (settled_ns := self._edge_ns + self._debounce_ns):
            self._check_at(settled_ns, held)  # that release may be a bounce
        else:
            self._decide(False)

    def _decide(self, was_held: bool) -> None:
        if self._held and not self._held.done():
            self._held.set_result(was_held)
