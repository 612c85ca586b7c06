"""A serial device on a pseudo-terminal."""

import os
import select
import threading
import tty
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Self


class Terminal:
    """Answers on `port`, a link that comes and goes with the device as those in /dev/serial do."""

    def __init__(self, port: Path) -> None:
        self.port = port
        self.received = bytearray()
        self.requests: list[bytes] = []
        """Each intact request."""
        self.writes: list[bytes] = []
        """Each of those that was anything but a read."""
        self.faults: deque[Callable[[bytes], bytes]] = deque()
        """Each changes one reply, in turn."""

    def answer(self, data: bytes) -> tuple[bytes, int]:
        """The reply to the first request in `data`, and how many bytes are dealt with."""
        return b"", len(data)

    def say(self, data: bytes) -> None:
        os.write(self._master, data)

    def plug(self) -> None:
        self._master, slave = os.openpty()
        tty.setraw(slave)
        self.port.symlink_to(os.ttyname(slave))
        os.close(slave)  # or the emulator would count as a program that holds the port
        self._unplugged = threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def unplug(self) -> None:
        if not self._unplugged.is_set():
            self._unplugged.set()
            self._thread.join()
            self.port.unlink()
            os.close(self._master)

    def _serve(self) -> None:
        pending = b""
        while not self._unplugged.is_set():
            if not select.select([self._master], [], [], 0.02)[0]:
                continue
            try:
                data = os.read(self._master, 4096)
            except OSError:  # nobody has the port open
                self._unplugged.wait(0.002)
                continue
            self.received += data
            pending += data
            while pending:
                reply, used = self.answer(pending)
                if not used:
                    break
                pending = pending[used:]
                if reply:
                    self.say(self.faults.popleft()(reply) if self.faults else reply)

    def __enter__(self) -> Self:
        self.plug()
        return self

    def __exit__(self, *_: object) -> None:
        self.unplug()
