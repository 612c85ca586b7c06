"""Who owns a bus, and what is known of adapters without opening them."""

import os
import termios
from concurrent.futures import ThreadPoolExecutor

import pytest
import serial

from rig.driver import DeviceError, DeviceRetiredError
from rig.drivers import feetech, polling, serial_adapters, serial_port
from rig.drivers.dynamixel import Dynamixel
from rig.drivers.robotiq import Robotiq
from rig.drivers.serial_lines import SerialLines
from tests.emulators.servos import FeetechBus
from tests.support.driven import Driven, at_100_hz, device, first_error
from tests.support.harness import wait_for


def arm(port):
    return device("feetech", port=port, sole_owner=True, motors={"pan": 1}, rate_hz=200)


def goal(position):
    return feetech.packet(feetech.BROADCAST, bytes([0x83, 42, 2, 1, position, 8]))


@pytest.fixture
def bus(tmp_path):
    with FeetechBus(tmp_path / "port") as emulator:
        yield emulator


@pytest.fixture
def other_user(monkeypatch):
    """/proc shows no descriptors of another user's programs."""
    monkeypatch.setattr(serial_port, "_times_open", lambda port: 0)


def test_a_held_port_is_refused_untouched(bus):
    with serial.Serial(str(bus.port), 57600) as holder:
        assert isinstance(first_error(arm(bus.port)), DeviceRetiredError)
        assert termios.tcgetattr(holder)[4] == termios.B57600
    assert bus.received == b""


def test_a_port_that_another_user_commands_is_refused(bus, other_user):
    with serial.Serial(str(bus.port)) as holder, at_100_hz(lambda _: holder.write(goal(0))):
        assert isinstance(first_error(arm(bus.port)), DeviceRetiredError)
    assert bus.requests == bus.writes


def test_an_unseen_idle_holder_gets_the_bus_with_its_first_commands(bus, other_user):
    with serial.Serial(str(bus.port)) as holder, Driven(arm(bus.port)) as run:
        run.take()
        with at_100_hz(lambda _: holder.write(goal(0))):
            assert isinstance(run.error(), DeviceRetiredError)


def test_a_program_that_starts_second_gets_the_bus_and_its_commands_are_whole(bus):
    commands = [goal(position) for position in range(100)]
    with Driven(arm(bus.port)) as run, ThreadPoolExecutor() as pool:
        run.take(3)
        ending = pool.submit(run.error)
        with serial.Serial(str(bus.port), 1_000_000, timeout=10, exclusive=True) as teleop:
            for command in commands:
                teleop.write(command)
            assert isinstance(ending.result(), DeviceRetiredError)
            wait_for(lambda: len(bus.writes) == len(commands))
            assert serial_port._times_open(bus.port) == 1
    assert bus.writes == commands
    assert b"".join(bus.requests) == bus.received
    # One read request may have been on its way already.
    assert len(bus.requests[bus.requests.index(commands[0]) :]) <= len(commands) + 1


def test_the_reply_in_flight_is_not_left_for_the_newcomer(bus, monkeypatch):
    monkeypatch.setattr(polling, "_REPLY_SLACK_NS", 10**10)  # for a busy machine
    monkeypatch.setattr(serial_port, "_REPLY_S", 10)
    opened = []

    def open_first(reply):
        opened.append(serial.Serial(str(bus.port), 1_000_000))
        opened[0].write(goal(0))
        return reply

    with Driven(arm(bus.port)) as run:
        run.take()
        bus.faults.append(open_first)
        assert isinstance(run.error(), DeviceRetiredError)
    with opened[0] as newcomer:
        assert newcomer.in_waiting == 0


def test_an_unplugged_arm_is_read_again_when_it_returns(bus):
    driver = arm(bus.port)
    with Driven(driver) as run:
        run.take()
        bus.unplug()
        assert type(run.error()) is DeviceError
    assert "plug the device in" in str(first_error(driver))
    bus.plug()
    with Driven(driver) as run:
        assert run.take()["state"] == [0]


def test_a_file_is_no_port(tmp_path):
    (tmp_path / "notes").write_text("kept")
    assert "that it is a serial port" in str(first_error(arm(tmp_path / "notes")))
    assert (tmp_path / "notes").read_text() == "kept"


@pytest.fixture
def attach(tmp_path, monkeypatch):
    """Lays out /dev/serial and sysfs as udev and the kernel do."""
    monkeypatch.setattr(serial_adapters, "LINKS", tmp_path / "serial")
    monkeypatch.setattr(serial_adapters, "SYSFS", tmp_path / "tty")

    def attach(node, usb_id, product, serial="", latency_ms=None):
        usb = tmp_path / "usb" / node.name
        (usb / "1.0").mkdir(parents=True)
        vendor, model = usb_id.split(":")
        facts = {"idVendor": vendor, "idProduct": model, "product": product, "serial": serial}
        for name, value in (facts | {"1.0/latency_timer": latency_ms}).items():
            if value:
                (usb / name).write_text(f"{value}\n")
        for link, target in {
            f"tty/{node.name}/device": usb / "1.0",
            f"serial/by-id/usb-{model}{serial}": node,
            f"serial/by-path/usb-0:{node.name}": node,
            f"serial/by-path/usbv2-0:{node.name}": node,
        }.items():
            (tmp_path / link).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / link).unlink(missing_ok=True)
            (tmp_path / link).symlink_to(target)

    return attach


def test_each_adapter_is_listed_once_by_a_stable_path_as_a_tap(attach, tmp_path):
    attach(tmp_path / "ttyACM0", "1a86:55d3", "USB Single Serial", "A")
    attach(tmp_path / "ttyACM1", "1a86:55d3", "USB Single Serial", "B")
    attach(tmp_path / "ttyUSB0", "0403:6014", "USB <-> Serial Converter", "C")
    attach(tmp_path / "ttyUSB1", "0403:6015", "USB TO RS-485", "D")
    attach(tmp_path / "ttyUSB2", "1a86:7523", "USB Serial")
    attach(tmp_path / "ttyUSB3", "1a86:7523", "USB Serial")
    found = [
        f for cls in (feetech.Feetech, Dynamixel, Robotiq, SerialLines) for f in cls.discover()
    ]
    listed = [
        [part.split("/serial/")[1] for part in f.description.split(", ") if "/serial/" in part]
        for f in found
    ]
    assert listed == [
        ["by-id/usb-55d3A", "by-id/usb-55d3B"],
        ["by-id/usb-6014C"],
        ["by-id/usb-6015D"],
        ["by-path/usb-0:ttyUSB2", "by-path/usb-0:ttyUSB3"],
    ]
    assert {f.table["driver"] for f in found} == {"tap"}
    assert all(device(**f.table).streams() for f in found)


def test_diagnosis_gives_fixes_without_opening_the_port(attach, bus, tmp_path, monkeypatch):
    attach(bus.port.resolve(), "0403:6014", "FT232H", latency_ms=16)
    with Driven(arm(bus.port)) as run:
        run.take()
        allowed, twin, timer = arm(tmp_path / "serial/by-id/usb-6014").diagnose()
        run.take(3)  # had the port been opened, the driver would have let go
    assert [allowed.level, twin.level, timer.level] == ["ok", "warning", "warning"]
    assert "by-path" in twin.fix and "16 ms" in timer.text and "latency_timer" in timer.fix
    (absent,) = arm(tmp_path / "absent").diagnose()
    assert absent.level == "problem" and "by-path" in absent.fix
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert "usermod -aG" in arm(bus.port).diagnose()[0].fix
