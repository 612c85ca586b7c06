"""What the RealSense driver does before, or without, the SDK."""

import subprocess
import sys

import numpy as np
import pytest
from pydantic import ValidationError

from rig.driver import DeviceError
from rig.drivers.realsense import RealSense
from rig.drivers.realsense_sdk import explained
from rig.drivers.realsense_time import WRAP_US, CameraClock, Frame
from tests.emulators.camera_host import Host
from tests.emulators.realsense_dumps import FULL_METADATA, NO_COUNTER
from tests.support.cameras import device, take


@pytest.mark.parametrize(
    ("error", "remedy"),
    [
        ("ModuleNotFoundError('pyrealsense2')", "rig install-sdk realsense"),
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


@pytest.mark.parametrize(("dump", "rate_hz"), [(FULL_METADATA, 15), (NO_COUNTER, 30)])
def test_real_frames_that_were_read_out_together_get_one_time(dump, rate_hz):
    clock, times_ns = CameraClock(rate_hz), {"color": [], "depth": []}
    for number in range(100):
        since_us = round(number * 1e6 / rate_hz)
        for channel, row in sorted(dump.items(), key=lambda item: item[1].arrival_ms):
            age_ns = (row.arrival_ms - row.backend_ms) * 10**6
            frame = Frame(channel, b"", row.frame_us + since_us, None, age_ns)
            when = clock.time_of(frame, row.arrival_ms * 10**6 + since_us * 1000)
            times_ns[channel].append(when.mono_ns - since_us * 1000)
            assert when.device_seq == number
    apart_ns = (dump["color"].frame_us - dump["depth"].frame_us) * 1000
    assert set(np.subtract(times_ns["color"], times_ns["depth"])) == {apart_ns}
    assert abs(times_ns["color"][-1] - dump["color"].backend_ms * 10**6) < 1000


def test_a_streams_own_delay_does_not_move_its_timestamps():
    random, clock = np.random.default_rng(0), CameraClock(30)
    frames = []
    for channel, delay_ns in (("depth", 0), ("color", 45_000_000)):
        for number in range(1200):
            readout_ns = 10**12 + number * 33_333_000
            arrival_ns = readout_ns + delay_ns + int(random.integers(20_000_000))
            frames.append((arrival_ns, channel, readout_ns))
    late_errors_ns = []
    for arrival_ns, channel, readout_ns in sorted(frames):
        frame_us = (round((readout_ns - 10**12) * 1.0001e-3) - 35_000_000) % WRAP_US
        when = clock.time_of(Frame(channel, b"", frame_us, None), arrival_ns)
        assert when.device_ns == frame_us * 1000
        if readout_ns > 10**12 + 30 * 10**9:
            late_errors_ns.append(abs(when.mono_ns - readout_ns))
    assert max(late_errors_ns) < 500_000
