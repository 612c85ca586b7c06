"""What the RealSense driver does before, or without, the SDK."""

import subprocess
import sys

import numpy as np
import pytest
from pydantic import ValidationError

from rig.driver import DeviceError
from rig.drivers.realsense import RealSense
from rig.drivers.realsense_sdk import explained
from rig.drivers.realsense_time import WRAP_US, CameraClock
from tests.emulators.camera_host import Host
from tests.support.cameras import device, take


@pytest.mark.parametrize(
    ("error", "remedy"),
    [
        ("ModuleNotFoundError('pyrealsense2')", "teleop-rig[realsense]"),
        ("ImportError('libusb-1.0.so.0: cannot open shared object file')", "libusb-1.0-0"),
        ('ImportError("libm.so.6: version `GLIBC_2.38\' not found")', "newer system"),
    ],
)
def test_a_missing_or_unloadable_sdk_is_explained(tmp_path, monkeypatch, error, remedy):
    (tmp_path / "pyrealsense2.py").write_text(f"raise {error}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "pyrealsense2", raising=False)
    driver = device(tmp_path, "realsense", serial="1")
    with Host(tmp_path).installed() as host:
        with pytest.raises(DeviceError, match="RealSense SDK") as raised:
            take(driver)
        assert remedy in str(raised.value)
        [line] = driver.diagnose()
        assert (line.level, remedy in line.fix) == ("problem", True)
        assert driver.usb_load() is None
        assert RealSense.discover() == []
        host.plug("2-1", "Intel(R) RealSense(TM) D435")
        [found] = RealSense.discover()
        assert remedy in found.description


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("xioctl(VIDIOC_S_FMT) failed Last Error: Device or resource busy", "close the other"),
        ("Cannot open '/dev/video0' Last Error: Permission denied", "udev rules"),
        ("failed to set power state", "udev rules"),
    ],
)
def test_the_sdks_errors_gain_a_remedy(text, remedy):
    with pytest.raises(DeviceError, match=f"; .*{remedy}") as raised, explained("RealSense 1"):
        raise RuntimeError(text)
    assert text in str(raised.value)


def test_validating_a_config_imports_nothing_heavy():
    code = "import sys, rig.drivers.realsense, rig.drivers.uvc; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pyrealsense2", "numpy", "cv2"} & set(modules)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"serial": ""}, "serial number that `rig init` lists"),
        ({"serial": "1", "sync": "master"}, "need depth = true"),
        ({"serial": "1", "width": 641}, "multiple of 2"),
    ],
)
def test_bad_settings(tmp_path, table, words):
    with pytest.raises(ValidationError, match=words):
        device(tmp_path, "realsense", **table)


def test_neither_exposure_nor_a_streams_own_delay_moves_its_stamps():
    random, clock = np.random.default_rng(0), CameraClock()
    frames = []
    for channel, delay_ns in (("depth", 0), ("color", 45_000_000)):
        for number in range(1200):
            readout_ns = 10**12 + number * 33_333_000
            arrival_ns = readout_ns + delay_ns + int(random.integers(20_000_000))
            frames.append((arrival_ns, channel, readout_ns, int(random.integers(16_000))))
    late_errors_ns = []
    for arrival_ns, channel, readout_ns, lead_us in sorted(frames):
        frame_us = (round((readout_ns - 10**12) * 1.0001e-3) - 35_000_000) % WRAP_US
        mono_ns, device_ns = clock.stamp(channel, frame_us, frame_us - lead_us, arrival_ns)
        assert device_ns == (frame_us - lead_us) % WRAP_US * 1000
        if readout_ns > 10**12 + 30 * 10**9:
            late_errors_ns.append(abs(mono_ns - (readout_ns - lead_us * 1000)))
    assert max(late_errors_ns) < 500_000
