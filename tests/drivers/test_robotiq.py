import minimalmodbus
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rig.drivers.crc import modbus_crc
from rig.drivers.robotiq import status_query
from tests.emulators.robotiq import RobotiqGripper
from tests.support.driven import Driven, assert_plays_back, device, first_error, flip_bit


@pytest.fixture
def gripper(tmp_path):
    with RobotiqGripper(tmp_path / "port") as emulator:
        yield emulator


def driver(gripper, **keys):
    return device("robotiq", port=gripper.port, sole_owner=True, **keys)


def test_the_frames_in_the_vendors_manuals():
    holding, inputs = status_query(9, 0), status_query(9, 1)
    assert holding.request == bytes.fromhex("09 03 07 D0 00 03 04 0E")
    assert inputs.request == bytes.fromhex("09 04 07 D0 00 03 B1 CE")
    reply = bytes.fromhex("09 03 06 39 00 00 FF 0E 0A F7 8B")
    assert (holding.parse(reply), inputs.parse(reply)) == ({9: reply[3:9]}, {})


def test_values_agree_with_a_modbus_library(gripper):
    gripper.status[:6] = 0xB9, 0, 0, 255, 102, 10
    with Driven(driver(gripper)) as run:
        assert run.take() == {"state": [0.6], "requested": [0], "object": [1]}
        for status in (0x39, 0xF9, 0xB1):  # moving; arrived; stopped, with gOBJ void
            gripper.status[0] = status
            assert run.take()["object"] == [0]
    assert gripper.writes == []
    library = minimalmodbus.Instrument(str(gripper.port), 9)
    with library.serial:
        library.serial.timeout = 5
        assert library.read_registers(0x07D0, 3) == [0xB100, 255, 102 << 8 | 10]
        library.write_registers(0x03E8, [0x0900, 0, 0])
    assert len(gripper.writes) == 1


def test_bad_packets_are_counted_and_skipped_live_and_in_playback(gripper, tmp_path):
    with Driven(driver(gripper, capture=tmp_path / "a.cap")) as run:
        run.take()
        gripper.faults.extend([flip_bit, lambda _: b"", flip_bit])
        assert run.take()["state"] == [1]
    before, after = run.readings["state"]
    assert after.device_seq - before.device_seq > 3 <= run.facts["state"]["bad_packets"]
    assert gripper.writes == []
    assert_plays_back(run, driver(gripper, playback=tmp_path / "a.cap"))


def test_a_gripper_that_is_not_activated_is_reported_and_left_so(gripper):
    gripper.status[0] = 0
    assert "not activated" in str(first_error(driver(gripper)))
    assert gripper.writes == []


@settings(derandomize=True, deadline=None, database=None)
@given(st.binary(min_size=6, max_size=6), st.binary(max_size=20), st.integers(0, 87))
def test_a_reply_is_found_after_noise_and_lost_to_a_flipped_bit(content, noise, bit):
    reply = bytearray(b"\x09\x03\x06" + content + modbus_crc(b"\x09\x03\x06" + content))
    assert status_query(9, 0).parse(noise + reply) == {9: content}
    reply[bit // 8] ^= 1 << bit % 8
    assert status_query(9, 0).parse(bytes(reply)) == {}
