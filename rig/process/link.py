"""The private line between the daemon and a process that it started: msgpack on a socket pair."""

import ctypes
import os
import queue
import signal
import socket
import sys
import threading
from typing import Any

import msgpack

Message = dict[str, Any]
_PR_SET_PDEATHSIG = 1
_MAX_UNSENT_REPORTS = 50


def end_with_parent(by: signal.Signals) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, by)


class DaemonLink:
    """The child's end. Made first thing, from the arguments that the supervisor passes."""

    def __init__(self) -> None:
        descriptor, daemon_pid = map(int, sys.argv[1:3])
        end_with_parent(signal.SIGKILL)  # even when hung
        if os.getppid() != daemon_pid:
            sys.exit(1)
        # Ctrl-C and a closing terminal signal the whole group; the daemon stops its children.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        self.socket = socket.socket(fileno=descriptor)
        self.closed = False
        self._unpacker = msgpack.Unpacker()
        self._unsent: queue.Queue[Message] = queue.Queue()
        threading.Thread(target=self._send_queued, name="link", daemon=True).start()

    def first(self) -> Message:
        """Waits for the set-up message."""
        while (message := next(self._unpacker, None)) is None:
            self._feed(0)
            if self.closed:
                sys.exit(0)
        return dict(message)

    def receive(self) -> list[Message]:
        """Does not wait. Sets `closed` when the daemon asks the child to stop."""
        self._feed(socket.MSG_DONTWAIT)
        return list(self._unpacker)

    def _feed(self, flags: int) -> None:
        try:
            chunk = self.socket.recv(1 << 16, flags)
        except BlockingIOError:
            return
        except ConnectionError:
            chunk = b""
        self.closed = not chunk
        self._unpacker.feed(chunk)

    def send(self, message: Message) -> None:
        """Does not wait, so a stalled daemon cannot stall the child."""
        self._unsent.put(message)

    def report(self, message: Message) -> None:
        """Like `send`, for news that is worthless to a daemon that has fallen behind."""
        if self._unsent.qsize() < _MAX_UNSENT_REPORTS:
            self.send(message)

    def flush(self) -> None:
        self._unsent.join()

    def _send_queued(self) -> None:
        while True:
            try:
                self.socket.sendall(msgpack.packb(self._unsent.get()))
            except OSError:
                self.closed = True
            self._unsent.task_done()
