"""Robotiq 2F and Hand-E grippers on Modbus RTU."""

import struct
from functools import cache

from pydantic import Field

from rig.driver import AttachedDevice, DeviceError, Facts, Readings
from rig.drivers.crc import modbus_crc
from rig.drivers.link import Link, readings
from rig.drivers.polling import PolledDriver, Query, Replies
from rig.drivers.serial_adapters import ports_for, tapped
from rig.streams import StreamSpec

STATUS_REGISTER = 0x07D0
READ_FUNCTIONS = (3, 4)  # holding and input registers: the gripper answers both alike
_ACTIVATED, _GO_TO = 0x31, 0x08  # gSTA = 3 and gACT; gGTO


def status_query(unit: int, attempt: int) -> Query:
    function, registers = READ_FUNCTIONS[attempt % 2], 3 + attempt // 2
    head, size = bytes([unit, function, 2 * registers]), 5 + 2 * registers

    def parse(data: bytes) -> Replies:
        frames = (data[start : start + size] for start in range(len(data) - size + 1))
        return {f[0]: f[3:-2] for f in frames if f[:3] == head and modbus_crc(f[:-2]) == f[-2:]}

    request = struct.pack(">BBHH", unit, function, STATUS_REGISTER, registers)
    return Query(request + modbus_crc(request), size, [unit], parse)


class Robotiq(PolledDriver):
    id: int = Field(default=9, ge=1, le=247)
    rate_hz: float = Field(default=50, ge=2, le=200)

    def streams(self) -> dict[str, StreamSpec]:
        self.check_rate(status_query(self.id, 0))
        return {
            "state": self.spec(kind="gripper"),
            "requested": self.spec(kind="gripper"),
            "object": self.spec(kind="vector", names=["detected"]),
        }

    def converse(self, link: Link) -> Readings:
        query_for = cache(lambda attempt: status_query(self.id, attempt))
        slot, reported = -1, None
        while True:
            replies, mono_ns, _, slot = yield from self.poll(link, query_for, slot + 1)
            status, _, fault, requested, position = replies[self.id][:5]
            if status & _ACTIVATED != _ACTIVATED:
                raise DeviceError(
                    "the gripper is not activated, so its position means nothing. Activating "
                    "moves the fingers: do it with Robotiq's software while the rig is stopped"
                )
            if fault != reported:
                yield Facts("state", {"fault": (reported := fault)})
            # gOBJ is 1 or 2 after a contact while opening or closing, and void without gGTO.
            detected = bool(status & _GO_TO) and status >> 6 in (1, 2)
            values = {"state": 1 - position / 255, "requested": 1 - requested / 255}
            values["object"] = float(detected)
            yield from readings({name: [v] for name, v in values.items()}, mono_ns, slot)

    @classmethod
    def discover(cls) -> list[AttachedDevice]:
        streams = {name: {"kind": "gripper", "rate_hz": 50} for name in ("state", "command")}
        what = "RS-485, perhaps a Robotiq gripper"
        return tapped("gripper", what, ports_for("robotiq"), optional=True, streams=streams)
