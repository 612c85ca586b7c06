"""A child's end of the socket pair that it shares with the daemon."""

import queue
import socket
import sys
import threading
from typing import TYPE_CHECKING, Any

import msgspec

from rig.process.messages import Message, Reply, Request, decode, encode, frame, take_frames
from rig.process.spawn import join_parent

if TYPE_CHECKING:
    from typing_extensions import TypeForm

_MAX_UNSENT_REPORTS = 50


class DaemonLink:
    """The line to the daemon. A child makes it first thing, before any slow import."""

    def __init__(self) -> None:
        self.socket = socket.socket(fileno=join_parent())
        self.closed = False
        self._received = bytearray()
        self._unsent: queue.Queue[bytes] = queue.Queue()
        threading.Thread(target=self._send_queued, name="link", daemon=True).start()

    def setup[Setup](self, kind: type[Setup]) -> Setup:
        """Waits for the message that the daemon sends first."""
        while (body := next(take_frames(self._received), None)) is None:
            self._read(0)
            if self.closed:
                sys.exit(0)
        setup: Setup = decode(body, kind)
        return setup

    def receive[Received](self, kinds: "TypeForm[Received]") -> list[Received]:
        """Returns what has arrived, without waiting. Sets `closed` when the child is to stop."""
        self._read(socket.MSG_DONTWAIT)
        return [decode(body, kinds) for body in take_frames(self._received)]

    def _read(self, flags: int) -> None:
        try:
            chunk = self.socket.recv(1 << 16, flags)
        except BlockingIOError:
            return
        except ConnectionError:
            chunk = b""
        self.closed = not chunk
        self._received += chunk

    def send(self, message: Message) -> None:
        """Queues the message, so that a stalled daemon cannot stall the child."""
        self._unsent.put(frame(message))

    def report(self, message: Message) -> None:
        """Sends news that is worthless to a daemon that has fallen behind, unless it has."""
        if self._unsent.qsize() < _MAX_UNSENT_REPORTS:
            self.send(message)

    def reply[Result](self, request: Request[Result], result: Result) -> None:
        self.send(Reply(request.request_id, msgspec.Raw(encode(result))))

    def refuse(self, request: Request[Any], reason: str) -> None:
        """Makes the daemon's `ask` raise a RigError with this text."""
        self.send(Reply(request.request_id, msgspec.Raw(encode(None)), reason))

    def flush(self) -> None:
        self._unsent.join()

    def _send_queued(self) -> None:
        while True:
            try:
                self.socket.sendall(self._unsent.get())
            except OSError:
                self.closed = True
            self._unsent.task_done()
