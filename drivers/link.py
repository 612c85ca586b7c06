"""A two-way stream of bytes to a device, which can be captured and played back."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any, Protocol

from pydantic import PrivateAttr

from rig.driver import Facts, Reading
from rig.drivers.capture import Capturable, Record, Records


class Wire(Protocol):
    """The port or the socket. Each method raises DeviceError once the device is gone."""

    def write(self, data: bytes) -> None: ...

    def read(self, timeout_s: float) -> bytes:
        """Returns whatever has come as soon as anything has, or nothing after the timeout."""

    def idle(self, duration_s: float) -> None: ...


class Link(Protocol):
    """A driver that takes all its times from here decides alike live and in playback."""

    opened_ns: int

    def send(self, data: bytes, at_ns: int = 0) -> int:
        """Sends no earlier than `at_ns`, and returns when that was."""

    def receive(self, timeout_s: float) -> Record:
        """Returns the next bytes and when they came, or no bytes after the timeout."""


class _Live:
    def __init__(self, wire: Wire, keep: Callable[[Record], None]) -> None:
        self._wire, self._keep = wire, keep
        self.opened_ns = time.monotonic_ns()
        keep(Record(self.opened_ns, "ready"))

    def send(self, data: bytes, at_ns: int = 0) -> int:
        while (sent_ns := time.monotonic_ns()) < at_ns:
            self._wire.idle((at_ns - sent_ns) / 1e9)
        self._wire.write(data)
        self._keep(Record(sent_ns, "sent", data))
        return sent_ns

    def receive(self, timeout_s: float) -> Record:
        data = self._wire.read(max(timeout_s, 0))
        record = Record(time.monotonic_ns(), "received", data)
        self._keep(record)
        return record


class _Played:
    def __init__(self, records: Records) -> None:
        self._records = filter(None, records)
        self._early_send: Record | None = None
        self.opened_ns = next(self._records).mono_ns

    def send(self, data: bytes, at_ns: int = 0) -> int:
        record, self._early_send = self._early_send, None
        return (record or next(r for r in self._records if r.kind == "sent")).mono_ns

    def receive(self, timeout_s: float) -> Record:
        record = self._early_send or next(self._records)
        if record.kind == "received":
            return record
        # A corrected driver may wait for more than the one that made the capture did.
        self._early_send = record
        return Record(record.mono_ns, "received", b"")


class LinkDriver(Capturable):
    _bad_packets: int = PrivateAttr(0)

    @contextmanager
    def linked(self, connect: Callable[[], AbstractContextManager[Wire]]) -> Iterator[Link]:
        """Opens a link to the device, or in playback to the capture."""
        if self.playback:
            with closing(self.played()) as records:
                yield _Played(records)
        else:
            with self.capturing() as keep, connect() as wire:
                yield _Live(wire, keep)

    def count_bad(self, channel: str, more: int = 1, **info: Any) -> Facts:
        """Adds to the count of bad packets, which runs on through reconnections."""
        self._bad_packets += more
        return Facts(channel, {"bad_packets": self._bad_packets, **info})


def readings(
    values: dict[str, Any], mono_ns: int, seq: int, device_ns: int | None = None
) -> list[Reading]:
    return [Reading(channel, value, mono_ns, device_ns, seq) for channel, value in values.items()]
