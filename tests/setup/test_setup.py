import json
import os
import subprocess
import time

import pytest
from click.testing import CliRunner

from rig.cli import rig as command
from rig.config import load_config
from rig.driver import AttachedDevice
from rig.drivers import serial_adapters
from rig.drivers.uvc import Uvc
from rig.setup.draft import draft
from tests.drivers.test_serial_port import attach  # noqa: F401
from tests.emulators.camera_host import Host
from tests.emulators.terminal import Terminal
from tests.emulators.uvc import Webcam, kernel
from tests.support.harness import Rig, run_rig

EVENTS = '[devices.arm]\ndriver = "tap"\nstreams.note = { kind = "gripper" }\n'
CAMERA = """
[devices.top]
driver = "tap"
streams.depth = { kind = "depth", width = 1280, height = 720, rate_hz = 90, scale_m = 0.001 }
"""


@pytest.fixture
def host(tmp_path, monkeypatch):
    """A PC with nothing attached, whatever this one has."""
    monkeypatch.setattr(serial_adapters, "LINKS", tmp_path / "serial")
    with Host(tmp_path).installed() as installed:
        yield installed


def here(*arguments):
    """In this process, where the emulators are."""
    return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)


def doctor(config, *options):
    """The exit status, and the lines that are not ok."""
    done = here("doctor", "--json", "--config", config, *options)
    wrong = [line for line in json.loads(done.stdout) if line["level"] != "ok"]
    assert all(line["fix"] for line in wrong)
    return done.exit_code, wrong


def only(check, lines):
    return [(line["level"], line["text"]) for line in lines if line["check"] == check]


def test_init_needs_no_terminal_and_never_overwrites(tmp_path):
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    config = tmp_path / ".config/rig/rig.toml"
    assert str(config) in run_rig("init", env=env, stdin=subprocess.DEVNULL).stdout
    assert f'data = "{tmp_path}/rig-data"' in config.read_text()
    assert load_config(config).streams
    config.write_text("mine")
    again = run_rig("init", env=env, check=False)
    assert (again.returncode, config.read_text()) == (1, "mine")
    assert "--config" in again.stderr


def test_init_with_nothing_attached_gives_a_sound_config(host, tmp_path):
    assert "no camera" in here("init", "--config", tmp_path / "rig.toml").stdout
    assert load_config(tmp_path / "rig.toml").rig.data == tmp_path / "data"
    assert doctor(tmp_path / "rig.toml")[0] == 0
    assert not (tmp_path / "data").exists()


def test_both_see_what_is_attached_and_open_no_port(host, attach, tmp_path, monkeypatch):  # noqa: F811
    config, opened, real_open = tmp_path / "rig.toml", [], os.open
    webcams = [Webcam(host, "1-1", "A1"), Webcam(host, "1-2", "B2")]
    with kernel(webcams), Terminal(tmp_path / "u2d2") as terminal:
        attach(tmp_path / "ttyACM0", "1a86:55d3", 'USB "Single"\n[rig]\x1b', "A")
        attach(terminal.port.resolve(), "0403:6014", "USB <-> Serial", "C", latency_ms=16)

        def noting_open(path, *arguments, **options):
            opened.append(os.path.realpath(path))
            return real_open(path, *arguments, **options)

        monkeypatch.setattr(os, "open", noting_open)
        listing = here("init", "--config", config).stdout
        status, wrong = doctor(config)
        assert str(webcams[0].node) in opened
        assert str(terminal.port.resolve()) not in opened
    assert "SO-101" in listing and "\x1b" not in listing
    tables = load_config(config).sections.devices
    drivers = {name: table["driver"] for name, table in tables.items()}
    assert drivers == {"arm": "tap", "arm2": "tap", "webcam1": "uvc", "webcam2": "uvc"}
    assert [tables[f"webcam{n}"]["path"] for n in (1, 2)] == [str(cam.by_id) for cam in webcams]
    assert status == 0
    assert ["latency_timer" in line["fix"] for line in wrong if "16 ms" in line["text"]] == [True]


def test_a_draft_loads_whatever_drivers_suggest(tmp_path):
    slow = {"driver": "uvc", "path": '/dev/v4l/by-id/é "\\\x7f😀', "rate_hz": 7.5}
    found = [
        AttachedDevice("my cam", "slow", slow),
        AttachedDevice("odd", "broken", {"driver": "uvc", "x": 1}),
        AttachedDevice("todo", "fill in the path", slow, complete=False),
    ]
    (tmp_path / "rig.toml").write_text(draft(found, tmp_path, 'a "b"'))
    config = load_config(tmp_path / "rig.toml")
    assert config.sections.devices == {"my-cam": slow}
    assert (config.rig.rate_hz, config.rig.data.name) == (7.5, 'a "b"')
    assert "# [devices.odd]" in config.text and "the path\n# [devices.todo]" in config.text


def test_a_failing_driver_hides_nothing_else(host, tmp_path, monkeypatch):
    monkeypatch.setattr(Uvc, "discover", lambda: 1 / 0)
    done = here("init", "--config", tmp_path / "rig.toml")
    assert done.exit_code == 0
    assert "the uvc driver could not" in done.output


def test_cameras_that_fit_alone_can_overfill_their_bus(host, tmp_path):
    ports = ("1-1", "1-2", "1-3", "2-1")
    with kernel(webcams := [Webcam(host, port, f"S{port}") for port in ports]):
        tables = [
            f'[devices.cam{n}]\ndriver = "uvc"\npath = "{cam.by_id}"\nformat = "yuyv"\n'
            for n, cam in enumerate(webcams)
        ]
        status, wrong = doctor(Rig(tmp_path, "".join(tables)).config)
        ((level, text),) = only("usb", wrong)
        assert (status, level, only("devices", wrong)) == (1, "problem", [])
        assert "bus 1 needs 55 of about 40" in text and "cam3" not in text
        assert only("usb", doctor(Rig(tmp_path, "".join(tables[2:])).config)[1]) == []


@pytest.mark.parametrize(
    ("devices", "rig", "check", "level", "text"),
    [
        ('[devices.c]\ndriver = "uvc"\npath = "gone"', "", "devices", "problem", "c: "),
        ('[devices.c]\ndriver = "uvc"\npath = "x"\noptional = true', "", "devices", "warning", "c"),
        (EVENTS, "rate_hs = 3", "config", "problem", "did you mean 'rate_hz'"),
        (EVENTS, "reserve_gb = 1e9", "disk", "problem", "about 0.0 h"),
        (EVENTS + '[clock]\nrequire = "ptp"\nsocket = "gone"', "", "clock", "problem", "locked"),
        (
            EVENTS + '[remote]\naddress = "127.0.0.1"\nhosts.b.devices = ["arm"]',
            *("", "hosts", "problem", "no key at"),
        ),
    ],
    ids=["absent", "optional", "typo", "full", "ptp", "keys"],
)
def test_what_is_wrong_has_a_fix(host, tmp_path, devices, rig, check, level, text):
    status, wrong = doctor(Rig(tmp_path, devices, rig).config)
    assert status == (level == "problem")
    assert [(got, text in said) for got, said in only(check, wrong)] == [(level, True)]


def test_a_slow_disk(host, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: time.sleep(0.11))  # 38 MB/s, for a need of 41
    status, wrong = doctor(Rig(tmp_path, CAMERA).config)
    assert status == 1
    assert [level for level, text in only("disk", wrong) if "writes" in text] == ["problem"]


def test_a_folder_that_this_user_cannot_write(host, tmp_path):
    config = Rig(tmp_path, EVENTS, data="/proc/self/episodes").config  # closed even to root
    assert ("problem", "this user cannot write to /proc/self/episodes") in only(
        "disk", doctor(config)[1]
    )


def test_beside_a_running_rig(make_rig):
    rig = make_rig(EVENTS + 'streams.state = { kind = "gripper", rate_hz = 50 }')
    done = rig.cli("doctor", check=False)
    assert done.returncode == 1
    assert "arm/state is down" in done.stdout and "fix: start or check" in done.stdout
    rig.feed("arm/state", 50, float)
    rig.begin()
    assert "not tried during a take" in rig.cli("doctor").stdout
    assert not rig.end().interrupted
