"""On the real SDK's software device. `.ci/realsense` installs the SDK and runs these."""

import os
import time
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from rig.driver import DeviceError, DeviceRetiredError
from rig.drivers import realsense_search
from rig.drivers.camera import FrameWatchdog
from rig.drivers.realsense import RealSense
from tests.emulators.camera_host import Host, depth_image, yuyv_image
from tests.emulators.realsense_dumps import FULL_METADATA, NO_COUNTER
from tests.support.cameras import Taken, device, take

rs = pytest.importorskip("pyrealsense2", exc_type=ImportError)
from tests.emulators.realsense import Camera, attached  # noqa: E402

SERIAL = "012322070001"
SMALL = {"serial": SERIAL, "width": 64, "height": 48, "rate_hz": 60, "depth": True}


@pytest.fixture
def plug(tmp_path):
    with Host(tmp_path).installed() as host, attached([]) as context:

        def plug(serial=SERIAL, **how):
            context.cameras.append(Camera(host, serial, **how))
            return context.cameras[-1]

        plug.host, plug.context = host, context
        yield plug


@pytest.fixture
def driver(tmp_path, plug):
    return lambda **table: device(tmp_path, "realsense", **SMALL | table)


def pictured(reading):
    """Reads the frame's number, up to 99, from its picture."""
    corner = int(reading.value.flat[0])
    return corner % 100 if reading.channel == "depth" else (corner - 20) // 2


def errors_ms(taken, camera, channel):
    readings = taken.readings[channel]
    numbers = np.unwrap([pictured(reading) for reading in readings], period=100)
    return np.subtract([r.mono_ns for r in readings], [camera.readout_ns[n] for n in numbers]) / 1e6


def wait_for_frames(camera, count):
    goal = len(camera.readout_ns) + count
    while len(camera.readout_ns) < goal:
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("model", "scale_m", "size"), [("D435", 0.001, (32, 24)), ("D405", 0.0001, (64, 48))]
)
def test_pixels_and_calibration(plug, driver, model, scale_m, size):
    plug("999", port="2-2")
    plug(model=model)
    taken = take(driver(depth_width=size[0], depth_height=size[1]), 5)
    for reading in taken.readings["color"]:
        np.testing.assert_array_equal(reading.value, yuyv_image(reading.device_seq, 64, 48))
    assert len(taken.readings["depth"]) >= 5
    for reading in taken.readings["depth"]:
        np.testing.assert_array_equal(reading.value, depth_image(reading.device_seq, *size))
    assert taken.facts["color"] == {
        "model": f"RealSense {model}",
        "serial": SERIAL,
        "firmware": "5.16.0.1",
        "usb_type": "3.2",
        "time_source": "device",
        "stamp": "readout",
        "counter": "camera",
        "warning": None,
        "remedy": None,
        "rotation": 0,
        "controls": dict.fromkeys(("exposure", "gain", "white_balance"), "auto")
        | {"power_line_frequency": 60},
        "intrinsics": {"width": 64, "height": 48, "fx": 600, "fy": 601, "cx": 33, "cy": 23}
        | {"model": "inverse_brown_conrady", "coeffs": [0.125, -0.25, 2**-7, -(2**-6), 0.5]},
    }
    assert taken.facts["depth"]["scale_m"] == scale_m
    assert taken.facts["depth"]["intrinsics"]["fx"] == 380


def test_the_extrinsics_move_a_point_as_the_sdk_does(plug, driver):
    stereo, color = plug().boot.sensors.values()
    matrix = np.array(take(driver(), 1, "depth").facts["depth"]["color_from_depth"])
    yuyv = next(profile for profile in color.profiles if profile.format() == rs.format.yuyv)
    pose = stereo.profiles[0].get_extrinsics_to(yuyv)
    expected = rs.rs2_transform_point_to_point(pose, [0.1, 0.2, 0.7])
    np.testing.assert_allclose(matrix @ [0.1, 0.2, 0.7, 1], [*expected, 1], atol=1e-6)
    assert expected[0] < 0


@pytest.mark.parametrize("dump", [FULL_METADATA, NO_COUNTER], ids=["full", "no counter"])
def test_both_streams_have_the_time_of_their_readout_through_the_wrap(plug, driver, dump):
    camera = plug()
    camera.clock_start_us, camera.dump = 2**32 - 10**6, dump
    taken = take(driver(), 120)
    times_ns = {}
    for channel, readings in taken.readings.items():
        assert np.diff([r.device_ns for r in readings]).min() < -4e12
        assert np.diff([r.mono_ns for r in readings]).min() > 0
        # Going by arrival would be 59 ms late with the first dump, and 8 with the second.
        assert abs(errors_ms(taken, camera, channel)[-30:]).max() < 2
        times_ns[channel] = {pictured(reading): reading.mono_ns for reading in readings[:90]}
    both = times_ns["color"].keys() & times_ns["depth"].keys()
    assert len(both) > 50
    assert max(abs(times_ns["color"][n] - times_ns["depth"][n]) for n in both) < 2e6


def test_without_a_counter_drops_are_counted_from_the_timestamps(plug, driver, caplog):
    camera = plug()
    camera.dump, camera.faults = NO_COUNTER, {20: "lost", 22: "repeat", 24: "lost", 25: "lost"}
    taken = take(driver(), 30)
    for channel, readings in taken.readings.items():
        numbers = [pictured(reading) for reading in readings]
        assert [n for n in numbers if 19 <= n <= 26] == [19, 21, 22, 23, 26]
        assert list(np.diff(taken.numbers(channel))) == list(np.diff(numbers))
        assert taken.facts[channel]["counter"] == "timestamps"
        assert caplog.text.count(f"no {channel} frame counter") == 1
    assert "Linux 6.5" in caplog.text


@pytest.mark.parametrize(
    ("release", "module", "warned"),
    [
        ("5.15.148-tegra", "1.1.1", True),
        ("5.15.0-91-generic", "1.1.2.realsense-1.3.27", False),
        ("6.11.0-9-generic", "1.1.1", False),
    ],
)
def test_the_doctor_names_a_kernel_without_the_counter(
    plug, driver, monkeypatch, release, module, warned
):
    plug()
    (plug.host.sys / "module/uvcvideo").mkdir(parents=True)
    (plug.host.sys / "module/uvcvideo/version").write_text(module)
    monkeypatch.setattr(os, "uname", lambda: SimpleNamespace(release=release))
    assert any("Linux 6.5" in line.fix for line in driver().diagnose()) == warned


@pytest.mark.parametrize("step_s", [0.5, -0.5])
def test_a_step_of_the_wall_clock_moves_no_timestamp(plug, driver, monkeypatch, step_s):
    camera, true_wall_ns = plug(), time.time_ns
    with closing(driver().read()) as source:
        taken = Taken().more(source, 30)
        wait_for_frames(camera, 10)  # so that some are queued with the old time
        monkeypatch.setattr(time, "time_ns", lambda: true_wall_ns() + round(step_s * 1e9))
        taken.more(source, 30)
    assert set(np.diff(taken.numbers())) == {1}
    assert abs(errors_ms(taken, camera, "color")[30:]).max() < 2


def test_with_the_libusb_backend_the_clock_is_fitted_to_arrival(plug, driver):
    camera = plug()
    camera.dump, camera.libusb = NO_COUNTER, True
    taken = take(driver(), 60)
    assert taken.facts["color"]["time_source"] == "device"
    # Colour arrives after 32 ms, but goes by depth, which takes 8.
    assert 7 < errors_ms(taken, camera, "color")[-1] < 20


def test_drops_show_in_the_counter_and_no_frame_comes_twice(plug, driver):
    plug().faults = {20: "lost", 22: "repeat", 24: "bare"}
    taken = take(driver(), 30)
    for channel in ("color", "depth"):
        assert [n for n in taken.numbers(channel) if 19 <= n <= 25] == [19, 21, 22, 23, 25]
        assert taken.facts[channel]["time_source"] == "device"


def test_a_stalled_reader_loses_nothing(plug, driver):
    camera = plug()
    with closing(driver().read()) as source:
        taken = Taken().more(source, 30)
        wait_for_frames(camera, 70)  # longer than a stream may be silent
        taken.more(source, 80)
    assert set(np.diff(taken.numbers())) == {1}
    assert abs(errors_ms(taken, camera, "color")[30:]).max() < 10


@pytest.mark.parametrize(("libusb", "source"), [(False, "kernel"), (True, "arrival")])
def test_without_metadata_the_time_is_the_hosts_and_no_counter_is_claimed(
    plug, driver, caplog, libusb, source
):
    camera = plug()
    camera.metadata, camera.libusb = False, libusb
    taken = take(driver(), 3)
    assert taken.facts["color"]["time_source"] == source
    assert {(r.device_ns, r.device_seq) for r in taken.readings["color"]} == {(None, None)}
    assert (abs(errors_ms(taken, camera, "color")).max() < 2) == (source == "kernel")
    assert "no color metadata" in caplog.text


def test_the_rate_holds_in_dim_light(plug, driver):
    camera = plug()
    camera.dim = True
    taken = take(driver(depth=False), 4)
    periods_ms = np.diff([r.device_ns for r in taken.readings["color"]]) / 1e6
    np.testing.assert_allclose(periods_ms, 1000 / 60, atol=0.01)
    assert camera.option("color", "global_time_enabled") == 0
    assert not taken.readings["depth"]


@pytest.mark.parametrize(("sync", "mode"), [("off", 0), ("Master", 1), ("slave", 2)])
def test_the_sync_mode_is_always_set(plug, driver, sync, mode):
    camera = plug()
    take(driver(sync=sync), 1)
    assert camera.option("depth", "inter_cam_sync_mode") == mode


def test_a_d405_refuses_depth_of_another_size(plug, driver):
    plug(model="D405")
    smaller = driver(depth_width=32, depth_height=24)
    with pytest.raises(DeviceError, match=r"D405 .* at one size; remove `depth_width`"):
        take(smaller)
    assert [line.level for line in smaller.diagnose()] == ["problem"]


def test_a_d405_refuses_sync(plug, driver):
    plug(model="D405")
    with pytest.raises(DeviceError, match="D405 has no hardware sync; remove `sync`"):
        take(driver(sync="slave"))


@pytest.mark.parametrize("mute", [{"color", "depth"}, {"depth"}])
def test_a_camera_that_opens_but_sends_nothing_is_reset(plug, driver, monkeypatch, mute):
    camera, reader = plug(), driver()
    camera.mute = mute
    with monkeypatch.context() as hurried, pytest.raises(DeviceError, match="so it was reset"):
        hurried.setattr(FrameWatchdog, "FIRST_FRAME_S", 0.4)
        take(reader)
    while camera.boot is None:
        time.sleep(0.01)
    assert take(reader, 3, "depth").numbers("depth")[0] < 20
    assert camera.resets == 1


def test_unplugged_and_back(plug, driver):
    camera, reader = plug(), driver()
    plug("999", port="2-2")
    with closing(reader.read()) as source:
        taken = Taken().more(source, 2)
        camera.unplug()
        with pytest.raises(DeviceError, match=r"stopped sending .*; check its cable"):
            taken.more(source)
    with pytest.raises(DeviceError, match=f"{SERIAL} is not attached, only 999"):
        take(reader)
    camera.plug()
    assert take(reader, 1).facts["color"]["serial"] == SERIAL
    assert camera.resets == 0


def test_the_search_for_a_missing_camera_leaves_the_others_alone(plug, driver):
    plug("999", port="2-2")
    reader = driver()
    for _ in range(5):
        with pytest.raises(DeviceError, match="is not attached"):
            take(reader)
        reader._search._changed_s -= realsense_search.SETTLING_S
    assert plug.context.queries == 1
    plug()
    assert take(reader, 1).facts["color"]["serial"] == SERIAL


def test_retrying_a_wrong_mode_leaves_the_others_alone(plug, driver):
    plug()
    reader = driver(rate_hz=25)
    for _ in range(3):
        with pytest.raises(DeviceError, match="has no yuyv 64x48 at 25 Hz"):
            take(reader)
    assert plug.context.queries == 1


def test_a_serial_number_typed_as_a_number(plug, driver):
    plug()
    assert take(driver(serial=int(SERIAL)), 1).facts["color"]["serial"] == SERIAL


def test_a_camera_in_use_can_be_diagnosed_but_not_read(plug, driver):
    plug()
    with closing(driver().read()) as source:
        taken = Taken().more(source, 1)
        assert {line.level for line in driver().diagnose()} == {"ok"}
        with pytest.raises(DeviceError, match=f"RealSense {SERIAL} failed"):
            take(driver())
        assert set(np.diff(taken.more(source, 5).numbers())) == {1}


def test_a_usb_2_link_is_named_as_the_cause(plug, driver):
    plug(port="1-4")
    assert [line.level for line in driver().diagnose()] == ["ok", "warning", "ok"]
    [line] = driver(width=1280, height=720).diagnose()
    assert line.text.endswith("has no yuyv 1280x720 at 60 Hz on a USB 2 link")
    assert "USB 3 port" in line.fix
    assert "yuyv 640x480 at 30 Hz" in line.fix
    assert driver().usb_load() == (1, 480, 2 * 64 * 48 * 2 * 60, 40_000_000)


def test_the_port_is_found_with_the_libusb_backend_too(plug, driver):
    plug(port="2-1.2").boot.update_info(rs.camera_info.physical_port, "2-1.2-3")
    assert driver().usb_load()[:2] == (2, 5000)


def test_a_camera_that_only_the_kernel_sees_points_to_permissions(plug, driver):
    plug.host.plug("2-1", "Intel(R) RealSense(TM) D435")
    [line] = driver().diagnose()
    assert line.level == "problem"
    assert "udev rules" in line.fix
    [found] = RealSense.discover()
    assert "udev rules" in found.description


def test_discovered_tables_work_as_they_are(plug, tmp_path):
    cameras = plug(), plug("999", port="1-2", model="D405")
    first, second = RealSense.discover()
    assert second.description == "RealSense D405, serial 999, on USB 2"
    assert not any(camera.readout_ns for camera in cameras)
    taken = take(device(tmp_path, **first.table), 1, "depth")
    assert taken.readings["depth"][0].value.shape == (480, 640)


def test_a_capture_plays_back_with_its_timing(plug, driver):
    camera = plug()
    camera.faults = {8: "lost"}
    live = take(driver(capture="bug.capture"), 15)
    camera.unplug()
    again = Taken()
    with pytest.raises(DeviceRetiredError, match="has ended"):
        again.more(driver(playback="bug.capture").read())
    assert again.facts == live.facts
    shifts_ns = set()
    for channel, readings in live.readings.items():
        for then, now in zip(readings, again.readings[channel], strict=True):
            np.testing.assert_array_equal(then.value, now.value)
            assert then[3:] == now[3:]
            shifts_ns.add(now.mono_ns - then.mono_ns)
    assert len(shifts_ns) == 1
