"""Calls made in child processes, so that a crash in a codec costs one episode and no more.

They are plain subprocesses because a Dask worker may not start those of `multiprocessing`.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import Any, NamedTuple

from rig.errors import FatalError, RigError
from rig.jobs.watchdog import Overdue, Watchdog
from rig.process.spawn import module_command, parent_arguments

_ATTEMPTS = 2  # the first death may be no fault of the episode
IDLE_STATUS = 75
"""The exit status of a child that had no work, as on a cluster between jobs."""


class Failed(NamedTuple):
    """Stands in place of the result of an item that failed."""

    reason: str


def attempt[Out](function: Callable[[Any], Out], item: Any) -> Out | Failed:
    """Turns an error into `Failed`, so that the other episodes go on."""
    try:
        return function(item)
    except FatalError:
        raise
    except Exception as error:
        return Failed(str(error) if isinstance(error, RigError | OSError) else repr(error))


def pack(function: Callable[[Any], Any], item: Any) -> bytes:
    return pickle.dumps((function, item))


def unpack(answer: bytes) -> Any:
    if isinstance(result := pickle.loads(answer), FatalError):
        raise result
    return result


class _Child:
    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [*module_command("rig.jobs.worker"), *parent_arguments(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )

    def _cpu_s(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")  # utime and stime

    def call(self, packed: bytes, timeout_s: float) -> bytes:
        watchdog = Watchdog(timeout_s, self._cpu_s())
        self.connection.send_bytes(packed)
        while not self.connection.poll(watchdog.tick_s):
            watchdog.tick(self._cpu_s())
        return self.connection.recv_bytes()

    def end(self) -> int:
        """Waits a moment for the child, kills it, and returns its exit status."""
        with self.connection, self.process:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(1)
            self.process.kill()
        return self.process.returncode


class Children:
    """A pool with a child for each call at once. They end on `close`, or with this process."""

    def __init__(self) -> None:
        self._lock, self._closed = threading.Lock(), False
        self._idle: list[_Child] = []
        self._busy: set[_Child] = set()

    def call(self, packed: bytes, timeout_s: float) -> bytes:
        """Takes what `pack` gives, and gives what `unpack` takes."""
        deaths = 0
        while deaths < _ATTEMPTS:
            with self._lock:
                if self._closed:
                    raise FatalError("the job was stopped")
                self._busy.add(child := self._idle.pop() if self._idle else _Child())
            answer = overdue = None
            try:
                with suppress(EOFError, OSError):
                    answer = child.call(packed, timeout_s)
            except Overdue as error:
                overdue = Failed(str(error))
            with self._lock:
                self._busy.remove(child)
                if answer and not self._closed:
                    self._idle.append(child)
                    return answer
            deaths += (status := child.end()) != IDLE_STATUS
            if overdue:  # it would hang again
                return pickle.dumps(overdue)
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        remedy = "if memory ran out, run fewer at once; otherwise its files may be corrupt"
        return pickle.dumps(Failed(f"its worker died twice ({how}); {remedy}"))

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for child in (*self._idle, *self._busy):
                child.process.kill()
        while self._idle:
            self._idle.pop().end()
