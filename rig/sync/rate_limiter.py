"""Holds a sync to its rate, which is lower while a take is recorded."""

import math
import threading
import time
from collections.abc import Iterable
from concurrent.futures import CancelledError
from contextlib import suppress
from pathlib import Path

from rig.episode.layout import open_folder

FILE_BYTES = 32_000
"""What a file counts for beyond its size: a small one still costs a request or a flush."""
_LOOK_EVERY_S = 0.05
_ABANDONED_S = 10  # a recorder writes its journal three times a second


def is_recording(data: Path) -> bool:
    for journal in open_folder(data).glob("*.journal"):
        with suppress(FileNotFoundError):
            if abs(time.time() - journal.stat().st_mtime) < _ABANDONED_S:
                return True
    return False


class RateLimiter:
    """One budget for all threads."""

    def __init__(
        self, data_folders: Iterable[Path], bytes_per_s: float, take_bytes_per_s: float
    ) -> None:
        self._data_folders = list(data_folders)
        self._bytes_per_s, self._take_bytes_per_s = bytes_per_s, take_bytes_per_s
        self._turn, self._stopped = threading.Lock(), threading.Event()
        self._recording, self._looked_s = False, -math.inf

    def stop(self) -> None:
        """Every thread raises at its next block."""
        self._stopped.set()

    def wait(self, seconds: float = _LOOK_EVERY_S) -> None:
        if self._stopped.wait(seconds):
            raise CancelledError

    def _rate(self, is_local: bool) -> float:
        if time.monotonic() - self._looked_s >= _LOOK_EVERY_S:
            self._recording = any(map(is_recording, self._data_folders))
            self._looked_s = time.monotonic()
        limit = math.inf if is_local else self._bytes_per_s
        return min(limit, self._take_bytes_per_s) if self._recording else limit

    def spend(self, size_bytes: float, is_local: bool = False) -> None:
        """Returns when that much more may be moved. Only a take limits what stays on the rig."""
        if self._rate(is_local) == math.inf and not self._stopped.is_set():
            return
        with self._turn:
            while size_bytes > (rate := self._rate(is_local)) * _LOOK_EVERY_S:
                self.wait()
                size_bytes -= rate * _LOOK_EVERY_S
            self.wait(size_bytes / rate if size_bytes else 0)
