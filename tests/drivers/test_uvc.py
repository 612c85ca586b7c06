import errno
import os
import time
from contextlib import closing

import numpy as np
import pytest
from pydantic import ValidationError

from rig.driver import DeviceError, DeviceRetiredError
from rig.drivers import v4l2_abi as abi
from rig.drivers.camera import FrameWatchdog
from rig.drivers.uvc import Uvc
from tests.emulators.camera_host import Host, yuyv_image
from tests.emulators.uvc import PRIORITY, Webcam, kernel
from tests.support.cameras import Taken, device, take

SMALL = {"width": 64, "height": 48, "rate_hz": 100}


@pytest.fixture
def plug(tmp_path):
    webcams = []
    with Host(tmp_path).installed() as host, kernel(webcams):

        def plug(*where):
            webcams.append(Webcam(host, *where))
            return webcams[-1]

        plug.host = host
        yield plug


@pytest.fixture
def webcam(plug):
    return plug()


@pytest.fixture
def uvc(tmp_path, webcam):
    return lambda **table: device(tmp_path, "uvc", **{"path": webcam.by_id, **SMALL, **table})


def test_mjpeg_passes_unchanged_with_the_kernels_stamps(uvc, webcam):
    taken = take(uvc(), 40)  # more than there are buffers
    for reading in taken.readings["color"]:
        assert (reading.mono_ns, reading.value) == webcam.sent[reading.device_seq]
    assert taken.facts["color"] == {
        "model": "Emulated Webcam",
        "serial": "A1",
        "usb_port": "1-1",
        "constant_rate": True,
        "time_source": "kernel",
        "rotation": 0,
        "controls": dict.fromkeys(("exposure", "gain", "white_balance", "focus"), "auto")
        | {"power_line_frequency": 60},
    }


@pytest.mark.parametrize("padding", [0, 32])
def test_yuyv_rows_lose_their_padding(uvc, webcam, padding):
    webcam.row_padding = padding
    for reading in take(uvc(format=" YUY2"), 3).readings["color"]:
        np.testing.assert_array_equal(reading.value, yuyv_image(reading.device_seq, 64, 48))


@pytest.mark.parametrize("form", ["MJPG", "yuyv"])
def test_lost_and_damaged_frames_leave_gaps(uvc, webcam, form):
    webcam.faults = {1: "lost", 3: "error", 4: "short"}
    assert take(uvc(format=form), 4).numbers() == [0, 2, 5, 6]


def test_a_stalled_reader_keeps_true_stamps(uvc, webcam):
    with closing(uvc().read()) as source:
        taken = Taken().more(source, 1)
        while len(webcam.sent) < 12:
            time.sleep(0.01)
        taken.more(source, 11)
    assert [r.mono_ns for r in taken.readings["color"]] == [webcam.sent[n][0] for n in range(12)]


def test_only_damaged_frames_is_an_error(uvc, webcam):
    webcam.faults = dict.fromkeys(range(1000), "error")
    with pytest.raises(DeviceError, match="only damaged frames; check its cable"):
        take(uvc(rate_hz=30, format="yuyv"))


def test_stamps_on_the_wall_clock_are_not_trusted(uvc, webcam):
    webcam.clock = time.time_ns
    began_ns = time.monotonic_ns()
    taken = take(uvc(), 2)
    assert taken.facts["color"]["time_source"] == "arrival"
    assert all(began_ns < r.mono_ns < time.monotonic_ns() for r in taken.readings["color"])


@pytest.mark.parametrize(("control", "period_ms"), [(1, 10), (None, 20)])
def test_the_rate_holds_in_dim_light_where_the_camera_allows(uvc, webcam, control, period_ms):
    webcam.dim = True
    if not control:
        del webcam.controls[PRIORITY]
    taken = take(uvc(), 2)
    first, second = taken.readings["color"]
    assert (second.mono_ns - first.mono_ns) / 1e6 == pytest.approx(period_ms, abs=0.01)
    assert taken.facts["color"]["constant_rate"] == bool(control)
    assert any("dim light" in line.text for line in uvc().diagnose()) == (not control)


@pytest.mark.parametrize("wish", [{"width": 66}, {"rate_hz": 60}])
def test_the_kernels_nearest_mode_is_not_accepted(uvc, wish):
    with pytest.raises(DeviceError, match=r"has no mjpeg 6.x48 at .* such as .*mjpeg 64x48 at 100"):
        take(uvc(**wish))
    [line] = uvc(**wish).diagnose()
    assert line.level == "problem"
    assert "mjpeg 64x48 at 100 Hz" in line.fix


def test_a_missing_format_is_not_swapped_for_another(uvc, webcam):
    webcam.modes = [mode for mode in webcam.modes if mode.format == "yuyv"]
    with pytest.raises(DeviceError, match="such as yuyv 64x48 at 100 Hz"):
        take(uvc())


@pytest.mark.parametrize(
    ("call", "code", "words"),
    [
        (abi.VIDIOC_STREAMON, errno.ENOSPC, "bandwidth.*another USB bus"),
        (abi.VIDIOC_QUERYCAP, errno.EACCES, "usermod -aG video"),
        (abi.VIDIOC_DQBUF, errno.EIO, "Input/output error.*plug it in again"),
    ],
)
def test_a_refusal_is_explained_and_leaks_nothing(uvc, webcam, call, code, words):
    webcam.refusals[call] = code
    open_before = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    with pytest.raises(DeviceError, match=words):
        take(uvc())
    assert len(os.listdir("/proc/self/fd")) == open_before  # noqa: PTH208


def test_a_camera_in_use_can_be_diagnosed_but_not_read(uvc):
    with closing(uvc().read()) as source:
        taken = Taken().more(source, 1)
        assert {line.level for line in uvc().diagnose()} == {"ok"}
        assert len(Uvc.discover()) == 1
        with pytest.raises(DeviceError, match="in use by another program"):
            take(uvc())
        assert taken.more(source, 3).numbers() == [0, 1, 2, 3]


def test_a_silent_camera_is_reported(uvc, webcam, monkeypatch):
    monkeypatch.setattr(FrameWatchdog, "FIRST_FRAME_S", 0.3)
    webcam.silent = True
    with pytest.raises(DeviceError, match="sends no frames"):
        take(uvc())


def test_a_camera_that_returns_under_another_number_keeps_its_role(uvc, webcam, plug):
    driver, node = uvc(), webcam.node
    with closing(driver.read()) as source:
        taken = Taken().more(source, 2)
        webcam.unplug()
        with pytest.raises(DeviceError, match="is not attached"):
            taken.more(source)
    with pytest.raises(DeviceError, match="is not attached"):
        take(driver)
    assert driver.usb_load() is None
    other = plug("1-2", "B2")
    webcam.plug()
    assert other.node == node
    assert take(driver, 1).facts["color"]["serial"] == "A1"


def test_a_numbered_node_is_refused_with_its_stable_name(uvc, webcam):
    for path in (str(webcam.node), 0, "0"):
        with pytest.raises(ValidationError, match=f'after a reboot; use path = "{webcam.by_id}"'):
            uvc(path=path)
    with pytest.raises(ValidationError, match="v4l/by-id or"):
        uvc(path=7)


def test_a_link_from_the_users_own_udev_rule_works(uvc, webcam, tmp_path):
    (tmp_path / "CAM_HIGH").symlink_to(webcam.node)
    assert take(uvc(path="CAM_HIGH"), 1).numbers() == [0]


def test_twins_go_by_their_socket(uvc, webcam, plug):
    twin = plug("1-2", "A1")
    with pytest.raises(DeviceError, match=f'either of two cameras.*"{twin.by_path}"'):
        take(uvc())
    paths = [found.table["path"] for found in Uvc.discover()]
    assert paths == [str(webcam.by_path), str(twin.by_path)]
    assert take(uvc(path=paths[0]), 1).facts["color"]["usb_port"] == "1-1"


def test_the_metadata_node_is_named_as_such(uvc, webcam):
    with pytest.raises(DeviceError, match=r"gives no video.*index0"):
        take(uvc(path=str(webcam.by_id).replace("index0", "index1")))


def test_discovered_tables_work_as_they_are(tmp_path, webcam, plug):
    plain = plug("1-2", "")
    plain.modes = [mode for mode in plain.modes if mode.format == "yuyv"]
    plug("2-1", "C3")
    (plug.host.sys / "bus/usb/devices/2-1/product").write_text("Intel(R) RealSense(TM) D435")
    found = Uvc.discover()
    assert [(one.name, one.table["path"], one.table["format"]) for one in found] == [
        ("webcam1", str(webcam.by_id), "mjpeg"),
        ("webcam2", str(plain.by_path), "yuyv"),
    ]
    assert not webcam.sent
    assert take(device(tmp_path, **found[1].table), 1).readings["color"][0].value.shape[0] == 480


def test_a_camera_that_may_not_be_opened_is_still_listed(webcam, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may open anything
    [found] = Uvc.discover()
    assert "may not open" in found.description
    assert found.table["path"] == str(webcam.by_id)


def test_the_load_on_the_link_and_the_bus(uvc):
    heavy = uvc(format="yuyv", width=1920, height=1080, rate_hz=30)
    assert heavy.usb_load() == (1, 480, 1920 * 1080 * 2 * 30, 40_000_000)
    line = heavy.diagnose()[-1]
    assert line.level == "problem"
    assert "124 MB/s" in line.text
    assert "mjpeg" in line.fix


def test_a_capture_plays_back_with_its_timing_and_its_faults(uvc, webcam):
    webcam.faults = {2: "error"}
    with closing(uvc(capture="bug.capture").read()) as source:
        live = Taken().more(source, 6)
        webcam.unplug()
        with pytest.raises(DeviceError):
            live.more(source)
    driver, again = uvc(playback="bug.capture"), Taken()
    assert driver.origin == "replayed"
    with pytest.raises(DeviceError, match="is not attached"):
        again.more(driver.read())
    assert again.facts == live.facts
    assert again.numbers() == live.numbers() == [0, 1, 3, 4, 5, 6]
    pairs = list(zip(live.readings["color"], again.readings["color"], strict=True))
    assert all(then.value == now.value for then, now in pairs)
    assert len({now.mono_ns - then.mono_ns for then, now in pairs}) == 1
    assert [line.level for line in driver.diagnose()] == ["warning"]
    with pytest.raises(DeviceRetiredError, match="holds mjpeg 64x48 at 100 Hz, not yuyv"):
        take(uvc(playback="bug.capture", format="yuyv"))
