import json
import math
import time
from itertools import pairwise

import dynamixel_sdk
import pytest
import scservo_sdk
from hypothesis import given, settings
from hypothesis import strategies as st

from rig.drivers import dynamixel, feetech
from rig.errors import RigError
from tests.emulators.servos import DynamixelBus, FeetechBus
from tests.support.driven import Driven, assert_plays_back, device, first_error, flip_bit

MOTORS = {"pan": 1, "lift": 2}
COUNT = math.tau / 4096
BUSES = {"feetech": (FeetechBus, 56), "dynamixel": (DynamixelBus, 132)}
seeded = settings(derandomize=True, deadline=None, database=None)


def arm(driver, port, **keys):
    return device(driver, **{"port": port, "sole_owner": True, "motors": MOTORS, **keys})


@pytest.fixture(params=BUSES)
def kind(request):
    return request.param


@pytest.fixture
def bus(kind, tmp_path):
    with BUSES[kind][0](tmp_path / "port") as emulator:
        yield emulator
    assert emulator.writes == []


def sdk_reads(sdk, port_path, protocol, address, size):
    port, handler = sdk.PortHandler(str(port_path)), sdk.PacketHandler(protocol)
    port.setPacketTimeout = lambda _: port.setPacketTimeoutMillis(5000)  # for a busy machine
    assert port.setBaudRate(1_000_000)
    try:
        group = sdk.GroupSyncRead(port, handler, address, size)
        assert all(map(group.addParam, MOTORS.values()))
        assert group.txRxPacket() == sdk.COMM_SUCCESS
        assert handler.write1ByteTxRx(port, 3, 65, 1) == (sdk.COMM_SUCCESS, 0)
        values = [group.getData(servo, address, size) for servo in MOTORS.values()]
        return handler.ping(port, 1)[0], values
    finally:
        port.closePort()


def test_feetech_values_agree_with_the_vendors_sdk(tmp_path):
    with FeetechBus(tmp_path / "port") as bus:
        for address, word in {56: 3072, 58: 0x8000 | 512, 60: 0x400 | 250, 42: 1024}.items():
            bus.put(1, address, word)
        bus.put(2, 56, 0x8000 | 100)
        bus.put(2, 58, 10)
        bus.put(2, 18, 0x08, 1)  # the coarse unit of speed, 0.732 rpm
        with Driven(arm("feetech", bus.port)) as run:
            values = run.take()
        assert bus.writes == []
        model, words = sdk_reads(scservo_sdk, bus.port, 0, 56, 2)
        assert len(bus.writes) == 1
    assert (model, [scservo_sdk.SCS_TOHOST(word, 15) for word in words]) == (777, [3072, -100])
    assert values["state"] == pytest.approx([math.pi / 2, -2148 * COUNT])
    assert values["velocity"] == pytest.approx([-math.pi / 4, 7.32 * math.tau / 60], rel=1e-3)
    assert (values["load"], values["goal"][0]) == ([-25, 0], pytest.approx(-math.pi / 2))


def test_dynamixel_values_agree_with_the_vendors_sdk(tmp_path):
    stuffed = 0x00FDFFFF  # its bytes are a packet's header
    with DynamixelBus(tmp_path / "port") as bus:
        for servo, address, value in [(1, 132, -1024), (1, 128, -100), (1, 116, 3072)]:
            bus.put(servo, address, value, 4)
        bus.put(1, 126, -7)
        bus.put(2, 132, stuffed, 4)
        bus.put(2, 0, 1060)
        with Driven(arm("dynamixel", bus.port)) as run:
            values = run.take()
        assert bus.writes == []
        assert sdk_reads(dynamixel_sdk, bus.port, 2.0, 132, 4) == (1020, [2**32 - 1024, stuffed])
        assert len(bus.writes) == 1
    assert values["state"] == pytest.approx([-1.5 * math.pi, (stuffed - 2048) * COUNT])
    assert values["velocity"][0] == pytest.approx(-2.39691227, rel=1e-3)  # the SDK's unit
    assert (values["load"], values["goal"][0]) == ([-7, 0], pytest.approx(math.pi / 2))
    assert run.facts["load"]["meaning"] == ["current", "0.1 % of full torque"]


def test_dynamixel_stamps_follow_the_servos_clock_through_its_wrap(tmp_path):
    with DynamixelBus(tmp_path / "port") as bus, Driven(arm("dynamixel", bus.port)) as run:
        began_ns = time.monotonic_ns()
        run.take(30)
    samples = run.readings["state"]
    assert samples[0].device_ns > 32e9 > samples[-1].device_ns
    assert all(a.mono_ns < b.mono_ns for a, b in pairwise(samples))
    assert began_ns < samples[0].mono_ns < samples[-1].mono_ns < time.monotonic_ns()


def test_bad_packets_are_counted_and_skipped_live_and_in_playback(kind, bus, tmp_path):
    faults = [flip_bit, lambda reply: reply[:-5], lambda _: b""]
    with Driven(arm(kind, bus.port, capture=tmp_path / "a.cap")) as run:
        good = run.take(2)["state"]
        bus.faults.extend([*faults, lambda reply: b"\xff\xff\x01noise" + reply])
        run.take(3)
    samples = run.readings["state"]
    assert all(list(sample.value) == good for sample in samples)
    assert samples[2].device_seq - samples[1].device_seq > len(faults)
    assert run.facts["state"]["bad_packets"] >= len(faults)
    assert_plays_back(run, arm(kind, bus.port, playback=tmp_path / "a.cap", sole_owner=False))


def test_a_late_reply_does_not_pass_for_the_next(kind, bus):
    held = []

    def hold(reply):
        held.append(reply)
        bus.put(1, BUSES[kind][1], 3072)
        return b""

    with Driven(arm(kind, bus.port)) as run:
        assert run.take()["state"][0] == 0
        bus.faults.extend([hold, lambda _: held[0]])
        assert run.take()["state"][0] == pytest.approx(math.pi / 2)


def test_a_servo_in_alarm_is_still_read(kind, bus):
    bus.errors[2] = {"feetech": 0x20, "dynamixel": 0x80}[kind]
    with Driven(arm(kind, bus.port)) as run:
        assert run.take()["state"] == [0, 0]
    assert run.facts["state"]["error_flags"] == [0, bus.errors[2]]


def test_a_silent_servo_is_named(kind, bus):
    with Driven(arm(kind, bus.port)) as run:
        run.take()
        del bus.registers[2]
        assert "no valid reply from id 2 " in str(run.error())
    assert len(run.readings["state"]) == 1


def test_a_servo_with_another_register_table_is_refused(kind, bus):
    bus.put(1, {"feetech": 3, "dynamixel": 0}[kind], 350)
    assert "model 350" in str(first_error(arm(kind, bus.port)))


def test_an_xc335_reports_its_current(tmp_path):
    with DynamixelBus(tmp_path / "port") as bus:
        bus.put(2, 0, 1700)
        bus.put(2, 126, -120)
        with Driven(arm("dynamixel", bus.port)) as run:
            assert run.take()["load"] == [0, -120]
    assert run.facts["state"]["models"] == [1020, 1700]
    assert run.facts["load"]["meaning"] == ["current", "current"]


def test_a_calibration_from_before_mid_2025_is_named_as_such(kind, tmp_path):
    columns = {key: [0, 1] for key in ("homing_offset", "drive_mode", "start_pos", "end_pos")}
    columns |= {"calib_mode": ["DEGREE", "LINEAR"], "motor_names": list(MOTORS)}
    (tmp_path / "main_follower.json").write_text(json.dumps(columns))
    with pytest.raises(RigError, match=r"LeRobot before mid-2025.*calibrate the arm again"):
        arm(kind, "port", calibration=tmp_path / "main_follower.json")


def test_real_calibration_files_set_names_and_zero(shared_data, tmp_path):
    first, second = sorted((shared_data / "motor_calib").rglob("so101_follower/*.json"))
    motors = json.loads(first.read_text())
    with FeetechBus(tmp_path / "port") as bus:
        bus.calibrate(motors)
        with Driven(arm("feetech", bus.port, calibration=first, motors={})) as run:
            radians = run.take()["state"]
        other = first_error(arm("feetech", bus.port, calibration=second, motors={}))
    degrees = [(2048 - (m["range_min"] + m["range_max"]) / 2) * 360 / 4095 for m in motors.values()]
    assert list(map(math.degrees, radians)) == pytest.approx(degrees, rel=3e-4)  # as in LeRobot
    assert run.specs["state"].names == feetech.SO_JOINTS
    assert run.facts["state"]["calibration"] == motors
    assert "another arm's" in str(other)


def test_drive_mode_turns_a_joint_that_does_not_turn_itself(kind, bus, tmp_path):
    motor = {"id": 1, "drive_mode": 1, "homing_offset": 0, "range_min": 0, "range_max": 2048}
    (tmp_path / "c.json").write_text(json.dumps({"pan": motor}), encoding="utf-8-sig")
    with Driven(arm(kind, bus.port, calibration=tmp_path / "c.json", motors={})) as run:
        sign = -1 if kind == "feetech" else 1
        assert run.take()["state"] == pytest.approx([sign * math.pi / 2])


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"sole_owner": False}, "one master"),
        ({"port": "/dev/ttyACM0"}, "after a reboot"),
        ({"motors": {}}, "give `calibration`"),
        ({"motors": {"a": 1, "b": 1}}, "same id"),
        ({"baud": 9600}, "lower rate_hz"),
        ({"calibration": "absent.json"}, "cannot read"),
        ({"calibration": __file__}, "is no motor calibration"),
    ],
)
def test_bad_settings_are_refused(keys, complaint):
    with pytest.raises((RigError, ValueError), match=complaint):
        device("feetech", **{"port": "port", "sole_owner": True, "motors": MOTORS, **keys})


tricky = st.lists(st.sampled_from([b"\xff", b"\xfd", b"\0", b"\xff\xff\xfd", b"\x07"]), max_size=20)
contents = st.one_of(tricky.map(b"".join), st.binary(max_size=40))
sent = st.tuples(st.integers(0, 252), contents.map(lambda content: b"\x55" + content))


@pytest.mark.parametrize("codec", [feetech, dynamixel])
class TestPackets:
    @seeded
    @given(st.lists(sent, max_size=6), st.integers(0, 6))
    def test_come_back_whole_between_idle_bytes(self, codec, messages, idle):
        data = b"".join(b"\xff" * idle + codec.packet(*message) for message in messages)
        assert list(codec.packets(data)) == messages

    @seeded
    @given(sent, st.data())
    def test_are_lost_to_any_flipped_bit_or_cut(self, codec, message, data):
        whole = bytearray(codec.packet(*message))
        bit = data.draw(st.integers(0, 8 * len(whole) - 1))
        assert message not in codec.packets(bytes(whole[: bit // 8]))
        whole[bit // 8] ^= 1 << bit % 8
        assert all(len(body) != len(message[1]) for _, body in codec.packets(bytes(whole)))

    @seeded
    @given(contents, sent)
    def test_are_found_after_noise(self, codec, noise, message):
        assert message in codec.packets(noise + bytes(260) + codec.packet(*message))
