import time

import pytest
import serial
from hypothesis import given, settings
from hypothesis import strategies as st

from rig.driver import DeviceError
from rig.drivers import serial_lines
from rig.drivers.serial_lines import parse_line
from tests.emulators.terminal import Terminal
from tests.support.driven import Driven, assert_plays_back, device, first_error

STREAMS = {"grip": {"kind": "gripper"}, "force": {"kind": "vector", "names": ["left", "right"]}}
seeded = settings(derandomize=True, deadline=None, database=None)


@pytest.fixture
def board(tmp_path):
    with Terminal(tmp_path / "port") as emulator:
        yield emulator
    assert emulator.received == b""


def driver(board, **keys):
    return device("serial", port=board.port, streams=STREAMS, **keys)


def opened(driver):
    run = Driven(driver)
    run.until(lambda: run.facts)
    return run


def test_lines_are_shared_out_and_bad_ones_skipped_live_and_in_playback(board, tmp_path):
    with opened(driver(board, capture=tmp_path / "a.cap")) as run:
        board.say(b"23,8,9\r\ngrip,left,right\r\n\r\n0.5,1,2\r\n0.6,1\r\n0.6,nan,2\r\n0.7,3,")
        assert run.take() == {"grip": [0.5], "force": [1, 2]}
        board.say(b"45\r\n")
        assert run.take() == {"grip": [0.7], "force": [3, 45]}
    first, second = run.readings["grip"]
    assert second.device_seq - first.device_seq == run.facts["grip"]["bad_packets"] == 3
    assert_plays_back(run, driver(board, playback=tmp_path / "a.cap"))


def test_the_first_line_after_a_silence_is_kept(board):
    with opened(driver(board)) as run:
        assert next(run.items) is None
        board.say(b"1,2,3\n")
        assert run.take()["grip"] == [1]


def test_the_boards_clock_dates_a_late_line_across_its_wrap(board):
    with opened(driver(board, clock="us")) as run:
        board.say(b"\n%d,1,2,3\n" % (2**32 - 4000))
        run.take()
        time.sleep(0.05)  # the delay under test
        board.say(b"6000,1,2,3\n")
        run.take()
    first, second = run.readings["grip"]
    assert (second.mono_ns - first.mono_ns, second.device_ns) == (10_000_000, 6_000_000)


def test_lines_that_never_fit_are_quoted(board, monkeypatch):
    monkeypatch.setattr(serial_lines, "_MAX_BAD_NS", -1)
    with opened(driver(board)) as run:
        board.say(b"1,2\x1b\n" * 30)
        assert r"sends b'1,2\x1b', which is not 3 numbers" in str(run.error())


def test_an_endless_line_is_dropped_to_its_end(board, monkeypatch):
    monkeypatch.setattr(serial_lines, "MAX_LINE_BYTES", 100)
    with opened(driver(board)) as run:
        board.say(b"\n" + b"7" * 200)
        run.until(lambda: run.facts["grip"]["bad_packets"])
        board.say(b"7,7,7\n1,2,3\n")
        assert run.take()["grip"] == [1]


def test_the_port_is_lent_to_another_program_and_taken_back(board):
    with opened(driver(board)) as run, serial.Serial(str(board.port)):
        errors = [run.error(), first_error(driver(board))]
    assert all(type(e) is DeviceError and "another program" in str(e) for e in errors)
    with opened(driver(board)) as run:
        board.say(b"\n1,2,3\n")
        assert run.take()["grip"] == [1]


@pytest.mark.parametrize(
    "line",
    [
        b"1.5,-2,300",
        b" 1.5 , -2 , 3E2 ,",
        b"1.5\t-2\t+300\t",
        b"1,5;-2;300",
        b"x:1.5,y:-2,z1:300",
        b"Fx = 1.5  Fy = -2  Fz = 300",
        b"\xef\xbb\xbf1.5 -2 300",
    ],
)
def test_lines_as_people_print_them(line):
    assert parse_line(line) == [1.5, -2, 300]


@pytest.mark.parametrize("line", [b"1,,2", b"1,inf", b"1e999", b"1_0", b"1.2.3", b"1x:2", b"\xff1"])
def test_damaged_lines_give_nothing(line):
    assert parse_line(line) == []


@seeded
@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1),
    st.sampled_from([",", ", ", ";", " ", "\t"]),
)
def test_any_numbers_come_back(numbers, separator):
    assert parse_line(separator.join(map(repr, numbers)).encode()) == numbers


@seeded
@given(st.one_of(st.binary(), st.text("0123456789.,;:e-+ x").map(str.encode)))
def test_any_bytes_give_finite_numbers_or_nothing(line):
    assert all(abs(number) < float("inf") for number in parse_line(line))
