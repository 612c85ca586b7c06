"""Buses of Feetech and Dynamixel servos, each servo a table of registers."""

import struct
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from rig.drivers import dynamixel, feetech
from tests.emulators.terminal import Terminal

_PING, _READ, _WRITE, _SYNC_READ, _SYNC_WRITE = 0x01, 0x02, 0x03, 0x82, 0x83


class _Servos(Terminal):
    _span: struct.Struct
    """An address and a size."""
    _address_bytes: int
    _packet: Callable[[int, bytes], bytes]
    _packets: Callable[[bytes], Iterator[tuple[int, bytes]]]
    _status: bytes
    """What comes before a reply's error byte."""
    _ping_registers: tuple[int, ...]

    def __init__(self, port: Path, ids: Iterable[int]) -> None:
        super().__init__(port)
        self.registers = {servo: bytearray(256) for servo in ids}
        self.errors = dict.fromkeys(self.registers, 0)

    def put(self, servo: int, address: int, value: int, size: int = 2) -> None:
        self.store(servo, address, value.to_bytes(size, "little", signed=value < 0))

    def store(self, servo: int, address: int, data: bytes) -> None:
        if servo in self.registers:
            self.registers[servo][address : address + len(data)] = data

    def answer(self, data: bytes) -> tuple[bytes, int]:
        for servo, body in self._packets(data):
            request = self._packet(servo, body)
            self.requests.append(request)
            if body[0] not in (_PING, _READ, _SYNC_READ):
                self.writes.append(request)
            replies = (
                self._packet(who, self._status + bytes([self.errors[who]]) + content)
                for who, content in self._obey(servo, body[0], body[1:])
                if who in self.registers
            )
            return b"".join(replies), data.index(request) + len(request)
        return b"", 0

    def _obey(self, servo: int, instruction: int, given: bytes) -> Iterator[tuple[int, bytes]]:
        def table(who: int) -> bytes:
            return bytes(self.registers.get(who, bytes(256)))

        if instruction == _PING:
            yield servo, bytes(table(servo)[address] for address in self._ping_registers)
        elif instruction == _WRITE:
            address = int.from_bytes(given[: self._address_bytes], "little")
            self.store(servo, address, given[self._address_bytes :])
            yield servo, b""
        elif instruction in (_READ, _SYNC_READ, _SYNC_WRITE):
            (address, size), rest = self._span.unpack_from(given), given[self._span.size :]
            if instruction == _SYNC_WRITE:
                for start in range(0, len(rest), size + 1):
                    self.store(rest[start], address, rest[start + 1 : start + 1 + size])
            else:
                yield from ((who, table(who)[address : address + size]) for who in rest or [servo])


class FeetechBus(_Servos):
    """STS3215 servos. With its torque on, a servo is at once at its goal, or at its limit."""

    _span, _address_bytes, _status, _ping_registers = struct.Struct("BB"), 1, b"", ()
    _packet, _packets = staticmethod(feetech.packet), staticmethod(feetech.packets)

    def __init__(self, port: Path, ids: Iterable[int] = range(1, 7)) -> None:
        super().__init__(port, ids)
        for servo in self.registers:
            self.store(servo, 0, bytes([3, 10, 0, 9, 3, servo]))  # firmware, model 777, id
            self.put(servo, 11, 4095)
            self.put(servo, 18, 0x0C, 1)
            self.put(servo, 56, 2048)

    def store(self, servo: int, address: int, data: bytes) -> None:
        super().store(servo, address, data)
        if address == 42 and servo in self.registers and self.registers[servo][40]:
            low, high = struct.unpack_from("<HH", self.registers[servo], 9)
            goal = int.from_bytes(data[:2], "little")
            self.put(servo, 56, low if goal & 0x8000 else min(max(goal, low), high))

    def calibrate(self, motors: dict[str, dict[str, int]]) -> None:
        """Sets the registers as LeRobot does from the content of a calibration file."""
        for motor in motors.values():
            offset = motor["homing_offset"]
            self.put(motor["id"], 9, motor["range_min"])
            self.put(motor["id"], 11, motor["range_max"])
            self.put(motor["id"], 31, abs(offset) | (offset < 0) << 11)


class DynamixelBus(_Servos):
    """XM430-W350 servos, whose clock wraps 0.3 s after the first request."""

    _span, _address_bytes, _ping_registers = struct.Struct("<HH"), 2, (0, 1, 6)
    _status = bytes([dynamixel.STATUS])
    _packet, _packets = staticmethod(dynamixel.packet), staticmethod(dynamixel.packets)

    def __init__(self, port: Path, ids: Iterable[int] = range(1, 7)) -> None:
        super().__init__(port, ids)
        self._first_request_s = 0.0
        for servo in self.registers:
            self.put(servo, 0, 1020)
            self.put(servo, 7, servo, 1)
            self.put(servo, 132, 2048, 4)

    def answer(self, data: bytes) -> tuple[bytes, int]:
        self._first_request_s = self._first_request_s or time.monotonic()
        tick_ms = int((time.monotonic() - self._first_request_s) * 1000 - 300) % 32768
        for servo in self.registers:
            self.put(servo, 120, tick_ms)
        return super().answer(data)
