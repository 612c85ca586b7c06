"""Each file of configs/, recorded with emulators beneath its drivers."""

import re
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from rig.config import load_config
from rig.driver import TapDevice
from rig.streams import device_of
from tests.daemon.test_remote import remote_table, second_pc
from tests.emulators.robotiq import RobotiqGripper
from tests.emulators.ur import UrController
from tests.support.emulated_cameras import HAS_SDK, environment

CONFIGS = Path(__file__).parents[2] / "configs"


def emulated(name, folder):
    """The example with small pictures, and with its cameras' drivers on emulators."""
    text = (CONFIGS / name).read_text()
    text = re.sub(r"(?m)^data = .*", 'data = "data"', text)

    def camera(match):
        host = folder / match["name"]
        head = f"[devices.{match['name']}]\nwidth = 64\nheight = 48\n"
        if match["driver"] == "uvc":
            path = host / "dev/v4l/by-id/usb-Emulated_Webcam_A1-video-index0"
            return (
                f'{head}rate_hz = 100\ndriver = "emulated-uvc"\nhost = "{host}"\npath = "{path}"\n'
            )
        if HAS_SDK:
            return f'{head}rate_hz = 60\ndriver = "emulated-realsense"\nhost = "{host}"\n{match[3]}'
        return ""  # the emulator is made of the SDK

    table = r'\[devices\.(?P<name>\w+)\]\ndriver = "(?P<driver>uvc|realsense)"\n((?:.+\n)+)'
    return re.sub(table, camera, text)


def start(make_rig, text):
    rig = make_rig("", start=False)
    rig.config.write_text(text)
    config = load_config(rig.config)
    if config.sections.remote:
        rig.cli("keys")
    rig.start()
    for name, spec in config.streams.items():
        if isinstance(config.devices[device_of(name)], TapDevice):
            rig.feed(name, spec.rate_hz or 20, lambda n, spec=spec: np.full(spec.shape, n))
    return rig


def check_recorded(rig):
    episode = rig.take(0.5)
    assert episode.streams.keys() == load_config(rig.config).streams.keys()
    assert min(map(len, episode.streams.values())) > 3
    assert len(episode.steps) > 5
    return episode


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """With the emulated drivers installed, here and in child processes."""
    (plugins := tmp_path / "plugins").mkdir()
    monkeypatch.setenv("PYTHONPATH", environment(plugins)["PYTHONPATH"])
    monkeypatch.syspath_prepend(plugins)
    return tmp_path


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.toml")), ids=lambda path: path.stem)
def test_each_loads_with_a_camera_and_a_command(path):
    config = load_config(path)
    assert config.streams[config.reference].kind == "color"
    assert {"state", "command"} <= {spec.role for spec in config.streams.values()}


@pytest.mark.parametrize("name", ["so101.toml", "aloha.toml"])
def test_arms_through_the_tap(make_rig, folder, name):
    check_recorded(start(make_rig, emulated(name, folder)))


def test_ur_with_the_gripper_polled(make_rig, folder):
    with ExitStack() as stack:
        robot = stack.enter_context(UrController())
        gripper = stack.enter_context(RobotiqGripper(folder / "gripper"))
        robot.outputs["actual_q"], gripper.status[4] = [1, 2, 3, 4, 5, 6], 102
        text = emulated("ur-robotiq.toml", folder)
        text = text.replace('"192.168.1.10"', f'"127.0.0.1"\nport = {robot.port}')
        kept, polled = re.split(r"(?s)\[devices.gripper\].*? by:\n", text)
        polled = re.sub(r"/dev/serial/[^\"]*", str(gripper.port), polled.replace("# ", ""))
        streams = check_recorded(start(make_rig, kept + polled)).streams
    assert list(streams["arm/state"][-1]) == [1, 2, 3, 4, 5, 6]
    assert streams["gripper/state"][-1] == pytest.approx([0.6])


def test_two_pcs(make_rig, folder):
    text = emulated("two-pcs.toml", folder).replace('require = "ptp"', "")
    text = re.sub(r"\[remote\]\naddress.*\n", remote_table().partition("hosts.")[0], text)
    rig = start(make_rig, text)
    with second_pc(rig):
        assert check_recorded(rig).attrs["hosts"]["vision"]["devices"] == ["overhead"]
