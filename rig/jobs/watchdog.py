"""Tells an episode's call that hangs from one that is merely long."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

TIMEOUT_S = 6 * 3600.0
"""Several times what importing an hour of four 720p cameras takes."""
STALLED_S = 600.0
"""Without work, as when a mount or a device never answers. It outlasts S3's retries."""
_WORK_CPU_S = 0.5


class Overdue(BaseException):
    """It is no `Exception`, so that no reader can take it for damage to the episode."""


class Watchdog:
    """It counts its own ticks, so the time for which a job is suspended does not count."""

    def __init__(self, timeout_s: float, cpu_s: float) -> None:
        self.tick_s = min(5.0, timeout_s / 4, STALLED_S / 4)
        self._timeout_s, self._worked_cpu_s = timeout_s, cpu_s
        self._running_s = self._worked_s = 0.0

    def tick(self, cpu_s: float) -> None:
        """Takes the CPU time of the process that makes the call, and raises `Overdue`."""
        self._running_s += self.tick_s
        if cpu_s - self._worked_cpu_s >= _WORK_CPU_S:
            self._worked_s, self._worked_cpu_s = self._running_s, cpu_s
        if self._running_s >= self._timeout_s:
            raise Overdue(
                f"it was not done after {self._timeout_s:g} s; if it is that long, raise "
                "--timeout; otherwise its files may be corrupt"
            )
        if self._running_s - self._worked_s >= STALLED_S:
            raise Overdue(f"it hung for {STALLED_S:g} s; check the disk or share that it lies on")


@contextmanager
def watched_here(timeout_s: float) -> Iterator[None]:
    """Interrupts the main thread when it is overdue. Only a child can be ended within a codec."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    watchdog = Watchdog(timeout_s, time.process_time())
    handler = signal.signal(signal.SIGALRM, lambda *_: watchdog.tick(time.process_time()))
    timer = signal.setitimer(signal.ITIMER_REAL, watchdog.tick_s, watchdog.tick_s)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)
