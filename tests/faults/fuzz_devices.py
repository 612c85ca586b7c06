"""Any bytes from a device. A driver gives true readings, skips, or raises DeviceError."""

import contextlib
import math
import struct
from functools import partial
from unittest import mock

from hypothesis import strategies as st

from rig.driver import DeviceError, Reading
from rig.drivers import serial_lines, ur
from rig.drivers.capture import Record
from rig.drivers.crc import modbus_crc
from rig.drivers.link import LinkDriver
from tests.emulators.servos import DynamixelBus, FeetechBus
from tests.support.driven import device

_MOST_SILENT_NS = 5 * 10**9  # the daemon would kill it as hung
_PLACES = st.integers(0, 99)
# What a line does to a reply. A checksum of 8 bits finds each of these, though not every pair.
_HARMS = st.one_of(
    st.just(lambda reply: reply),
    st.builds(lambda n: lambda reply: reply[: n % len(reply)], _PLACES),
    st.builds(lambda n: lambda r: r[: n % len(r)] + r[n % len(r) + 1 :], _PLACES),
    st.builds(
        lambda n, bit: lambda r: bytes(b ^ (i == n % len(r)) << bit for i, b in enumerate(r)),
        _PLACES,
        st.integers(0, 7),
    ),
    st.builds(lambda noise: lambda reply: noise + reply, st.binary(max_size=12)),
    st.builds(lambda noise: lambda _: noise * 900, st.binary(max_size=6)),
)


class _Ended(Exception):
    pass


class _Link:
    """Gives `chunks`, or each of `answers` for a request, on a clock of its own."""

    def __init__(self, chunks=(), answers=None, step_ns=10**6):
        self.opened_ns = self.now_ns = 10**12
        self._chunks, self._answers, self._step_ns = list(chunks), answers, step_ns

    def send(self, data, at_ns=0):
        if self._answers is not None:
            if not self._answers:
                raise _Ended
            self._chunks = self._answers.pop(0)(data)
        self.now_ns = max(self.now_ns, at_ns)
        return self.now_ns

    def receive(self, timeout_s):
        if self._answers is None and not self._chunks:
            raise _Ended
        data = self._chunks.pop(0) if self._chunks else b""
        self.now_ns += self._step_ns if data else round(max(0, timeout_s) * 1e9)
        return Record(self.now_ns, "received", data)


def _read(driver, link):
    """Its readings by channel, each held to what every reading must be."""
    specs, heard_ns = driver.streams(), link.now_ns
    found = {channel: [] for channel in specs}
    with (
        mock.patch.object(LinkDriver, "linked", lambda *_: contextlib.nullcontext(link)),
        contextlib.suppress(DeviceError, _Ended),
    ):
        for item in driver.read():
            assert link.now_ns - heard_ns < _MOST_SILENT_NS
            heard_ns = link.now_ns
            if isinstance(item, Reading):
                assert (len(item.value),) == specs[item.channel].shape
                assert all(map(math.isfinite, item.value)) and abs(item.device_ns or 0) < 1 << 63
                assert link.opened_ns - 10**10 < item.mono_ns <= link.now_ns + 10**6
                for before in found[item.channel][-1:]:
                    assert before.mono_ns < item.mono_ns and before.device_seq < item.device_seq
                found[item.channel].append(item)
    assert link.now_ns - heard_ns < _MOST_SILENT_NS
    return found


def _cut(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


def _polled(driver, answer, harms, size):
    """Whatever gets through a bad line is what a good one gives."""

    def read(harms):
        answers = [lambda request, harm=harm: _cut(harm(answer(request)), size) for harm in harms]
        found = _read(driver, _Link(answers=answers))
        return {(name, *reading.value) for name, readings in found.items() for reading in readings}

    true = read([bytes] * 3)
    assert true and read(harms) <= true


def _servos(kind, bus, case):
    registers, harms, size = case
    driver = device(kind, port="none", sole_owner=True, motors={"pan": 1, "lift": 2})
    for servo, content in enumerate(registers, 1):
        bus.store(servo, driver.state_registers.start, content)
    _polled(driver, lambda request: bus.answer(request)[0], harms, size)


def _robotiq(case):
    (registers, _), harms, size = case

    def answer(request):
        reply = request[:2] + bytes([2 * request[5], registers[0] | 0x31])
        reply += registers[1 : 2 * request[5]]
        return reply + modbus_crc(reply)

    _polled(device("robotiq", port="none", sole_owner=True), answer, harms, size)


_RTDE_GREETING = [
    ur.packet(b"V", b"\x01"),
    ur.packet(b"v", struct.pack(">4I", 5, 17, 0, 0)),
    ur.packet(b"O", b"\x01DOUBLE" + b",VECTOR6D" * 4),
    ur.packet(b"S", b"\x01"),
]
_WILD = st.floats() | st.sampled_from([1e300, -1e300, 1.7e308, -1.7e308, 9e8, -9e8])
_RTDE_PACKETS = st.one_of(
    st.builds(
        lambda usual, odd: ur.packet(
            b"U", struct.pack(">x25d", *(odd.get(n, usual) for n in range(25)))
        ),
        st.floats(0, 2),
        st.dictionaries(st.sampled_from([0, 1, 16, 17, 24]), _WILD, max_size=3),
    ),
    st.builds(ur.packet, st.sampled_from([b"U", b"M", b"V", b"O", b"S"]), st.binary(max_size=9)),
    st.just(ur.packet(b"M", b"chatter") * 3000),
    st.binary(max_size=5),
    st.just(ur.packet(b"U", struct.pack(">x25d", 1e300, -1e300, *[0] * 23))),
)


def _rtde(case):
    greeted, packets, size = case
    chunks = _cut(b"".join(_RTDE_GREETING[:greeted] + packets), size)
    _read(device("ur", host="none"), _Link(chunks, step_ns=size * 200_000))


_FIELDS = (
    st.integers(-(2**45), 2**45) | st.integers(0, 99) | st.floats() | st.text("1.e-:x", max_size=5)
)
_LINES = st.one_of(
    st.lists(_FIELDS, min_size=2, max_size=4).map(
        lambda fields: ",".join(map(str, fields)).encode()
    ),
    st.binary(max_size=9),
    st.just(b"1,2," + b"0" * serial_lines.MAX_LINE_BYTES + b"7777777"),
)


def _serial_lines(case):
    lines, clock, size = case
    streams = {"v": {"kind": "vector", "names": ["a", "b", "c"][bool(clock) :]}}
    driver = device("serial", port="none", streams=streams, clock=clock)
    found = _read(driver, _Link(_cut(b"\n".join([b"", *lines, b""]), size)))
    assert all(reading.value[-2:] != [2, 7777777] for reading in found["v"]), (
        "a line over the limit"
    )


def trials(folder, fuzz):
    registers = st.lists(
        st.sampled_from([0, 0xFF, 0xFD]) | st.integers(0, 255), min_size=20, max_size=20
    ).map(bytes)
    polls = st.tuples(
        st.tuples(registers, registers), st.lists(_HARMS, max_size=10), st.sampled_from([7, 500])
    )
    for kind, emulator in ("feetech", FeetechBus), ("dynamixel", DynamixelBus):
        with emulator(folder / kind) as bus:
            yield f"{kind} packets", partial(fuzz, partial(_servos, kind, bus), polls)
    yield "Modbus packets", partial(fuzz, _robotiq, polls)
    sizes = st.sampled_from([50, 1000, 1 << 16])
    greeted = st.sampled_from([4, 4, 4, 3, 1, 0])
    rtde = st.tuples(greeted, st.lists(_RTDE_PACKETS, max_size=30), st.sampled_from([50, 1000]))
    yield "RTDE", partial(fuzz, _rtde, rtde)
    lines = st.tuples(st.lists(_LINES, max_size=30), st.sampled_from([None, "ms", "us"]), sizes)
    yield "lines of numbers", partial(fuzz, _serial_lines, lines)
