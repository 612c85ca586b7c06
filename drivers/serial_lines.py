"""Lines of numbers from a microcontroller: a gripper, a force sensor, an IMU. It only listens."""

import math
import re
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Literal

from pydantic import Field, field_validator

from rig.clock.fit import ClockFit
from rig.driver import AttachedDevice, DeviceError, Readings
from rig.drivers.link import Link, readings
from rig.drivers.serial_adapters import SerialDriver, ports_for, tapped
from rig.drivers.serial_port import open_port
from rig.settings import AnyCase
from rig.streams import Name, StreamSpec

MAX_LINE_BYTES = 16384
_TOO_LONG = b"(a line of over %d bytes)" % MAX_LINE_BYTES
_TICK_NS = {"ms": 1_000_000, "us": 1_000}
# More bad lines in a row than a greeting has, for longer than noise lasts.
_MAX_BAD_LINES, _MAX_BAD_NS = 20, 1_000_000_000
_LABEL = re.compile(rb"(?<![\w.])[A-Za-z_]\w* *[:=] *")
_NUMBER = re.compile(rb"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")


def parse_line(line: bytes) -> list[float]:
    """Returns a line's numbers without their labels, or none unless all are finite numbers."""
    line = _LABEL.sub(b"", line.removeprefix(b"\xef\xbb\xbf")).strip().rstrip(b",;")
    if b";" in line:  # as where the decimal mark is a comma
        line = line.replace(b",", b".")
    fields = re.split(rb"[,;]|\s+", re.sub(rb" ?([,;]) ?", rb"\1", b" ".join(line.split())))
    if not all(map(_NUMBER.fullmatch, fields)):
        return []
    numbers = [float(field) for field in fields]
    return numbers if all(map(math.isfinite, numbers)) else []


def _lines(link: Link) -> Iterator[tuple[bytes, int] | None]:
    # The first line may have lost its beginning, and "23" would pass for "123".
    rest, whole = b"", False
    while True:
        arrival_ns, _, data = link.receive(0.25)
        *lines, rest = re.split(rb"[\r\n]", rest + data)
        for line in lines:
            if whole and line.strip():
                yield line if len(line) <= MAX_LINE_BYTES else _TOO_LONG, arrival_ns
            whole = True
        if len(rest) > MAX_LINE_BYTES:
            yield _TOO_LONG, arrival_ns
            rest, whole = b"", False
        if not data:
            whole = whole or not rest  # after a pause, the next byte begins a line
        yield None


class SerialLines(SerialDriver):
    declared: dict[Name, StreamSpec] = Field(alias="streams", min_length=1)
    """The streams take the numbers of a line in turn."""
    clock: Annotated[Literal["ms", "us"], AnyCase] | None = None
    """The unit of a 32-bit counter before them, such as Arduino's `micros()`."""

    @field_validator("declared")
    @classmethod
    def _numbers_only(cls, declared: dict[str, StreamSpec]) -> dict[str, StreamSpec]:
        if any(spec.is_image for spec in declared.values()):
            raise ValueError("a line of numbers holds no image")
        return declared

    def streams(self) -> dict[str, StreamSpec]:
        source = {"time_source": "device" if self.clock else "arrival"}
        return {name: spec.model_copy(update=source) for name, spec in self.declared.items()}

    def read(self) -> Readings:
        widths = {name: len(spec.names) for name, spec in self.declared.items()}
        first, count = next(iter(widths)), sum(widths.values()) + bool(self.clock)
        tick_ns = _TICK_NS[self.clock] if self.clock else 0
        fit = ClockFit(tick_ns << 32)
        mono_ns = bad_in_a_row = bad_since_ns = 0
        with self.linked(lambda: open_port(self.port, self.baud, polled=False)) as link:
            yield self.count_bad(first, 0, port=str(self.port))
            seq = -1
            for arrived in _lines(link):
                if arrived is None:
                    yield None
                    continue
                (line, arrival_ns), seq = arrived, seq + 1
                numbers = parse_line(line)
                if len(numbers) != count or (tick_ns and abs(numbers[0]) >= 1 << 42):
                    bad_since_ns = bad_since_ns if bad_in_a_row else arrival_ns
                    bad_in_a_row += 1
                    yield self.count_bad(first)
                    if bad_in_a_row >= _MAX_BAD_LINES and arrival_ns - bad_since_ns > _MAX_BAD_NS:
                        raise DeviceError(
                            f"{self.port} sends {line[:80]!r}, which is not {count} numbers; "
                            "check `baud`, `clock` and the names of the streams"
                        )
                    continue
                bad_in_a_row, unread = 0, iter(numbers)
                if tick_ns:
                    device_ns = round(next(unread) * tick_ns)
                    mono_ns = fit.map(device_ns, arrival_ns)
                else:
                    device_ns, mono_ns = None, max(arrival_ns, mono_ns + 1)
                values = {name: list(islice(unread, width)) for name, width in widths.items()}
                yield from readings(values, mono_ns, seq, device_ns)

    @classmethod
    def discover(cls) -> list[AttachedDevice]:
        # Any of these could be a servo bus, so none is opened until the user says what it is.
        what = 'of unknown use (for lines of numbers, set driver = "serial" and port)'
        streams = {"state": {"kind": "vector", "names": ["value"]}}
        return tapped("serial", what, ports_for("unknown"), optional=True, streams=streams)
