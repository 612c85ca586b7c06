"""Feetech STS and SMS servos, as in the SO-100 and SO-101."""

import struct
from collections.abc import Iterator

from rig.driver import AttachedDevice, DeviceError
from rig.drivers.polling import Query, Replies
from rig.drivers.serial_adapters import ports_for, tapped
from rig.drivers.servo_bus import RAD_PER_COUNT, ServoBus, Setup, State

SO_JOINTS = ["shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper"]
BROADCAST, SYNC_READ = 0xFE, 0x82
_HEADER = b"\xff\xff"
_SETUP = struct.Struct("<x3xH13xB12xH")  # model at 3, phase at 18, homing offset at 31
_STATE = struct.Struct("<BH12xHHH")  # goal at 42; position, velocity and load from 56
_SERIES = (8, 9)  # SMS and STS, in the low byte of the model number
_FINE_SPEED = 0x04  # in the phase register: counts per second, and not fifties of them


def packet(servo: int, body: bytes) -> bytes:
    """Builds a packet, whose `body` is the instruction or error byte and then the parameters."""
    counted = bytes([servo, len(body) + 1]) + body
    return _HEADER + counted + bytes([~sum(counted) & 0xFF])


def packets(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Yields the id and body of each intact packet, whatever lies between them."""
    start = 0
    while 0 <= (start := data.find(_HEADER, start)) <= len(data) - 6:
        servo, length = data[start + 2 : start + 4]
        whole = data[start : start + 4 + length]
        if servo != 0xFF and length >= 2 and whole == packet(servo, whole[4:-1]):
            yield servo, whole[4:-1]
            start += len(whole)
        else:
            start += 1


def _signed(word: int, sign_bit: int) -> int:
    """Decodes Feetech's sign and magnitude, which is not two's complement."""
    magnitude = word & (1 << sign_bit) - 1
    return -magnitude if word >> sign_bit & 1 else magnitude


class Feetech(ServoBus):
    setup_registers = range(33)
    state_registers = range(42, 62)
    load_unit = "%"
    inverts_itself = False

    def sync_read(self, ids: list[int], address: int, size: int) -> Query:
        def parse(data: bytes) -> Replies:
            return {s: body for s, body in packets(data) if s in ids and len(body) == size + 1}

        request = packet(BROADCAST, bytes([SYNC_READ, address, size, *ids]))
        return Query(request, len(ids) * (size + 6), ids, parse)

    def setup_of(self, reply: bytes) -> Setup:
        model, phase, homing_offset = _SETUP.unpack_from(reply)
        if model & 0xFF not in _SERIES:
            raise DeviceError(f'model {model} is no STS or SMS servo; use driver = "tap" for it')
        speed_unit = RAD_PER_COUNT * (1 if phase & _FINE_SPEED else 50)
        return Setup(model, _signed(homing_offset, 11), speed_unit, "duty cycle")

    def state_of(self, reply: bytes) -> State:
        flags, *words, load = _STATE.unpack_from(reply)
        goal, position, velocity = (_signed(word, 15) for word in words)
        return State(position, velocity, _signed(load, 10) / 10, goal, flags)

    @classmethod
    def discover(cls) -> list[AttachedDevice]:
        ports = ports_for("feetech")
        sides = ["left_", "right_"] if len(ports) >= 4 else [""]
        joints = {
            "kind": "joints",
            "names": [side + joint for side in sides for joint in SO_JOINTS],
            "unit": (["deg"] * 5 + ["%"]) * len(sides),
            "rate_hz": 60,  # the default of lerobot-teleoperate
        }
        streams = {channel: dict(joints) for channel in ("state", "requested", "command")}
        return tapped("arm", "probably SO-100 or SO-101 arms", ports, streams=streams)
