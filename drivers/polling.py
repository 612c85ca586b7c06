"""Polls a serial bus that the rig has to itself."""

from abc import abstractmethod
from collections.abc import Callable, Generator, Iterable
from typing import Any, NamedTuple, Self

from pydantic import Field, model_validator

from rig.driver import DeviceError, Facts, Readings
from rig.drivers.link import Link
from rig.drivers.serial_adapters import SerialDriver
from rig.drivers.serial_port import open_port
from rig.streams import StreamSpec

MAX_ATTEMPTS = 8
# Beyond the time on the wire: an FTDI adapter may hold bytes for 16 ms, and the host may be busy.
_REPLY_SLACK_NS = 50_000_000
_GRACE_S = 0.003

Replies = dict[int, bytes]
"""The replies to one request, by the id of the device that answered."""


class Query(NamedTuple):
    request: bytes
    reply_bytes: int
    """The size of all replies together."""
    ids: Iterable[int]
    parse: Callable[[bytes], Replies]
    """Finds the intact replies to this very request."""


class Answer(NamedTuple):
    replies: Replies
    mono_ns: int
    """Halfway through the replies, going by when the request left: USB delays their arrival."""
    first_arrival_ns: int
    """When the first device's reply was whole."""
    slot: int
    """Periods since the port was opened, so it jumps over each poll that failed or was missed."""


QueryForAttempt = Callable[[int], Query]
"""These protocols number no packets, so attempts in a row must differ in their replies: otherwise
a late reply would pass for the answer to a later request."""


class PolledDriver(SerialDriver):
    sole_owner: bool = False
    rate_hz: float = Field(default=50, ge=2, le=1000)

    @model_validator(mode="after")
    def _owns_the_bus(self) -> Self:
        if not self.sole_owner and not self.playback:
            raise ValueError(
                "a serial bus has one master, and polling beside a teleoperation program corrupts "
                'its commands. Let that program publish this device (driver = "tap"), or set '
                "sole_owner = true if nothing else uses the port"
            )
        return self

    @abstractmethod
    def converse(self, link: Link) -> Readings:
        """Reads an open bus, by `poll`."""

    def read(self) -> Readings:
        with self.linked(lambda: open_port(self.port, self.baud, polled=True)) as link:
            yield self.count_bad("state", 0, port=str(self.port))
            yield from self.converse(link)

    def spec(self, **keys: Any) -> StreamSpec:
        return StreamSpec(**{"rate_hz": self.rate_hz, "time_source": "arrival", **keys})

    def check_rate(self, query: Query) -> None:
        most_hz = 1e9 / self._wire_ns(len(query.request) + query.reply_bytes)
        if self.rate_hz > most_hz:
            raise DeviceError(
                f"{self.baud} baud carries at most {int(most_hz)} polls a second; lower rate_hz"
            )

    def poll(
        self, link: Link, query_for: QueryForAttempt, slot: int
    ) -> Generator[Facts, None, Answer]:
        """Returns the first whole answer from period `slot` on, and counts the others as bad."""
        period_ns = round(1e9 / self.rate_hz)
        for attempt in range(MAX_ATTEMPTS):
            query = query_for(attempt)
            sent_ns = link.send(query.request, link.opened_ns + slot * period_ns)
            slot = (sent_ns - link.opened_ns) // period_ns
            replies, first_ns, last_ns = self._collect(link, query, sent_ns)
            missing = [device for device in query.ids if device not in replies]
            if not missing:
                middle_ns = sent_ns + self._wire_ns(len(query.request) + query.reply_bytes // 2)
                return Answer(replies, min(middle_ns, last_ns), first_ns, slot)
            yield self.count_bad("state")
            slot += 1
        raise DeviceError(
            f"no valid reply from id {', '.join(map(str, missing))} on {self.port}; check the "
            f"power, the cables, the ids, and that the bus runs at {self.baud} baud"
        )

    def _collect(self, link: Link, query: Query, sent_ns: int) -> tuple[Replies, int, int]:
        wire_ns = self._wire_ns(len(query.request) + query.reply_bytes)
        deadline_ns, now_ns, first_ns = sent_ns + wire_ns + _REPLY_SLACK_NS, sent_ns, 0
        received, ids = b"", set(query.ids)
        replies: Replies = {}
        while not ids <= replies.keys() and len(received) < query.reply_bytes + 4096:
            damaged = len(received) == query.reply_bytes
            now_ns, _, data = link.receive(_GRACE_S if damaged else (deadline_ns - now_ns) / 1e9)
            if not data:
                break
            received += data
            replies = query.parse(received)
            first_ns = first_ns or (now_ns if replies else 0)
        return replies, first_ns, now_ns

    def _wire_ns(self, size_bytes: int) -> int:
        return size_bytes * 10 * 1_000_000_000 // self.baud  # a start and a stop bit each
