"""Dynamixel X and MX servos on Protocol 2.0, as in ALOHA, GELLO and Koch arms."""

import math
import struct
from collections.abc import Iterator

from rig.driver import AttachedDevice, DeviceError
from rig.drivers.crc import dynamixel_crc
from rig.drivers.polling import Query, Replies
from rig.drivers.serial_adapters import ports_for, tapped
from rig.drivers.servo_bus import ServoBus, Setup, State

BROADCAST, SYNC_READ, STATUS = 0xFE, 0x82, 0x55
_MARK = b"\xff\xff\xfd"
_HEADER, _STUFFED = _MARK + b"\x00", _MARK + b"\xfd"
_ALERT = 0x80  # a hardware error, beside which the data is good; the other bits are refusals
_SETUP = struct.Struct("<xH18xi")  # model at 0, homing offset at 20
_STATE = struct.Struct("<BiH4xhii")  # goal at 116, tick at 120; load, velocity, position from 126
_RAD_S_PER_COUNT = 0.229 * math.tau / 60
# The models with this control table, by what register 126 holds.
_LOAD_MODELS = {30, 1060, 1070, 1080, 1090, 1160}
_CURRENT_MODELS = {311, 321, 1001, 1011, 1101, 1111, 1270, 1310, 1700, *range(1000, 1241, 10)}


def packet(servo: int, body: bytes) -> bytes:
    """Builds a packet, whose `body` is the instruction and then the parameters."""
    body = body.replace(_MARK, _STUFFED)
    checked = _HEADER + struct.pack("<BH", servo, len(body) + 2) + body
    return checked + dynamixel_crc(checked)


def packets(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Yields the id and body of each intact packet, whatever lies between them."""
    start = 0
    while 0 <= (start := data.find(_HEADER, start)) <= len(data) - 10:
        servo, length = struct.unpack_from("<BH", data, start + 4)
        whole = data[start : start + 7 + length]
        if len(whole) == 7 + length >= 10 and dynamixel_crc(whole[:-2]) == whole[-2:]:
            yield servo, whole[7:-2].replace(_STUFFED, _MARK)
            start += len(whole)
        else:
            start += 1


class Dynamixel(ServoBus):
    setup_registers = range(24)
    state_registers = range(116, 136)
    load_unit = "count"
    clock_wrap_ns = 32768 * 1_000_000
    inverts_itself = True

    def sync_read(self, ids: list[int], address: int, size: int) -> Query:
        def parse(data: bytes) -> Replies:
            return {
                servo: body[1:]
                for servo, body in packets(data)
                if len(body) == size + 2 and body[0] == STATUS and not body[1] & ~_ALERT
            }

        request = packet(BROADCAST, struct.pack("<BHH", SYNC_READ, address, size) + bytes(ids))
        return Query(request, len(ids) * (size + 11), ids, parse)

    def setup_of(self, reply: bytes) -> Setup:
        model, homing_offset = _SETUP.unpack_from(reply)
        if model not in _LOAD_MODELS | _CURRENT_MODELS:
            raise DeviceError(f'model {model} is no X or MX servo; use driver = "tap" for it')
        meaning = "0.1 % of full torque" if model in _LOAD_MODELS else "current"
        return Setup(model, homing_offset, _RAD_S_PER_COUNT, meaning)

    def state_of(self, reply: bytes) -> State:
        flags, goal, tick_ms, load, velocity, position = _STATE.unpack_from(reply)
        return State(position, velocity, load, goal, flags, tick_ms * 1_000_000)

    @classmethod
    def discover(cls) -> list[AttachedDevice]:
        names = [*(f"joint{number}" for number in range(1, 7)), "gripper"]
        joints = {"kind": "joints", "names": names, "unit": "rad", "rate_hz": 50}
        streams = {channel: dict(joints) for channel in ("state", "command")}
        what = "probably Dynamixel arms (correct the joints and the rate)"
        return tapped("arm", what, ports_for("dynamixel"), streams=streams)
