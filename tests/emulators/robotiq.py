"""A Robotiq 2F gripper on Modbus RTU."""

import struct
from pathlib import Path

from rig.drivers.crc import modbus_crc
from rig.drivers.robotiq import READ_FUNCTIONS, STATUS_REGISTER
from tests.emulators.terminal import Terminal

_UNIT, _WRITE_REGISTERS = 9, 16


class RobotiqGripper(Terminal):
    def __init__(self, port: Path) -> None:
        super().__init__(port)
        self.status = bytearray([0x31, *bytes(15)])
        """Status, reserved, fault, requested position, position, current; activated and open."""

    def answer(self, data: bytes) -> tuple[bytes, int]:
        if len(data) < 8 or len(data) < (size := 9 + data[6] if data[1] == _WRITE_REGISTERS else 8):
            return b"", 0
        request = data[:size]
        if request[0] != _UNIT or modbus_crc(request[:-2]) != request[-2:]:
            return b"", 1
        self.requests.append(request)
        function, address, count = struct.unpack_from(">xBHH", request)
        start = 2 * (address - STATUS_REGISTER)
        if function not in READ_FUNCTIONS:
            self.writes.append(request)
            reply = request[:6]
        elif 0 <= start <= len(self.status) - 2 * count:
            reply = request[:2] + bytes([2 * count]) + self.status[start : start + 2 * count]
        else:
            reply = bytes([_UNIT, function | 0x80, 2])  # illegal data address
        return reply + modbus_crc(reply), size
