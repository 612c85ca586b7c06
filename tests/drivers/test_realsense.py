"""On the real SDK's software device. `.ci/realsense` installs the SDK and runs these."""

import time
from contextlib import closing

import numpy as np
import pytest

from rig.driver import DeviceError, DeviceRetiredError
from rig.drivers import realsense
from rig.drivers.camera import FrameWatchdog
from rig.drivers.realsense import RealSense
from tests.emulators.camera_host import Host
from tests.emulators.uvc import yuyv_image
from tests.support.cameras import Taken, device, take

rs = pytest.importorskip("pyrealsense2", exc_type=ImportError)
from tests.emulators.realsense import Camera, attached, depth_image  # noqa: E402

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


def errors_ms(taken, camera, channel):
    readings = taken.readings[channel]
    return np.array([r.mono_ns - camera.exposed_ns[r.device_seq] for r in readings]) / 1e6


@pytest.mark.parametrize(("model", "scale_m"), [("D435", 0.001), ("D405", 0.0001)])
def test_pixels_and_calibration(plug, driver, model, scale_m):
    plug("999", port="2-2")
    plug(model=model)
    taken = take(driver(depth_width=32, depth_height=24), 5)
    for reading in taken.readings["color"]:
        np.testing.assert_array_equal(reading.value, yuyv_image(reading.device_seq, 64, 48))
    assert len(taken.readings["depth"]) >= 5
    for reading in taken.readings["depth"]:
        np.testing.assert_array_equal(reading.value, depth_image(reading.device_seq, 32, 24))
    assert taken.facts["color"] == {
        "model": f"RealSense {model}",
        "serial": SERIAL,
        "firmware": "5.16.0.1",
        "usb_type": "3.2",
        "time_source": "device",
        "stamp": "mid-exposure",
        "intrinsics": {"width": 64, "height": 48, "fx": 600, "fy": 601, "cx": 33, "cy": 23}
        | {"model": "inverse_brown_conrady", "coeffs": [0.125, -0.25, 0, 0, 0.5]},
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


def test_both_streams_are_stamped_at_mid_exposure_through_the_wrap(plug, driver):
    camera = plug()
    camera.clock_start_us, camera.exposure_us, camera.color_delay_s = 2**32 - 10**6, 30_000, 0.010
    taken = take(driver(), 120)
    for channel in ("color", "depth"):
        assert np.diff([r.device_ns for r in taken.readings[channel]]).min() < -4e12
        assert np.diff([r.mono_ns for r in taken.readings[channel]]).min() > 0
        # Stamping on arrival would be 15 ms late for depth, and 25 for colour.
        assert abs(errors_ms(taken, camera, channel)[-30:]).max() < 5


def test_drops_show_in_the_counter_and_no_frame_is_stamped_twice(plug, driver):
    plug().faults = {20: "lost", 22: "repeat", 24: "bare"}
    taken = take(driver(), 30)
    for channel in ("color", "depth"):
        assert [n for n in taken.numbers(channel) if 19 <= n <= 25] == [19, 21, 22, 23, 25]
        assert taken.facts[channel]["time_source"] == "device"


def test_a_stalled_reader_loses_nothing(plug, driver):
    camera = plug()
    with closing(driver().read()) as source:
        taken = Taken().more(source, 30)
        resume_at = len(camera.exposed_ns) + 70  # longer than a stream may be silent
        while len(camera.exposed_ns) < resume_at:
            time.sleep(0.01)
        taken.more(source, 80)
    assert set(np.diff(taken.numbers())) == {1}
    assert abs(errors_ms(taken, camera, "color")[30:]).max() < 10


def test_without_metadata_time_is_arrival_and_no_counter_is_claimed(plug, driver, caplog):
    plug().metadata = False
    taken = take(driver(), 3)
    assert taken.facts["color"]["time_source"] == "arrival"
    assert {(r.device_ns, r.device_seq) for r in taken.readings["color"]} == {(None, None)}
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
        reader._search._changed_s -= realsense._SETTLING_S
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
    assert not any(camera.exposed_ns for camera in cameras)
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
