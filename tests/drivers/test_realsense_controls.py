"""Controls, alignment and rotation, on the real SDK's software device."""

from contextlib import closing

import numpy as np
import pytest

from rig.driver import CameraControl, DeviceError, DeviceRetiredError
from tests.support.cameras import Taken, take

rs = pytest.importorskip("pyrealsense2", exc_type=ImportError)
from tests.drivers.test_realsense import driver, plug  # noqa: E402, F401 (fixtures)
from tests.emulators.realsense import FOUND_EXPOSURE_US, FOUND_GAIN  # noqa: E402

# ruff: noqa: F811 (fixtures)
MANUAL = {"exposure": 80, "gain": 32, "white_balance": 4500, "power_line_frequency": 50}
OPTIONS = (*MANUAL, "enable_auto_exposure", "enable_auto_white_balance")
VGA = {"width": 640, "height": 480, "rate_hz": 30}


@pytest.mark.parametrize("model", ["D435", "D405"])
def test_controls_are_set_at_every_open_and_read_back(plug, driver, model):
    camera, reader = plug(model=model), driver(**MANUAL)
    for _ in range(2):
        assert take(reader, 1).facts["color"]["controls"] == MANUAL
        assert [camera.option("color", name) for name in OPTIONS] == [80, 32, 4500, 1, 0, 0]
        camera.unplug()
        camera.plug()


@pytest.mark.parametrize(
    ("model", "setting", "words"),
    [
        ("D435", {"exposure": 33_000}, 'use 41 to 10000 (in 100 µs) or "auto"'),
        ("D405", {"exposure": 200_000}, 'use 1 to 165000 (in µs) or "auto"'),
        ("D435", {"white_balance": 4505}, "use 2800 to 6500 in steps of 10 (in K)"),
        ("D435", {"focus": 0}, "no control 'focus'"),
    ],
)
def test_a_value_that_the_camera_lacks_is_refused_with_its_range(
    plug, driver, model, setting, words
):
    camera = plug(model=model)
    with pytest.raises(DeviceError) as raised:
        take(driver(**setting), 1)
    [line] = driver(**setting).diagnose()
    assert words in str(raised.value) == f"{line.text}; {line.fix}"
    assert not camera.readout_ns


@pytest.mark.parametrize(("model", "longest"), [("D435", 166), ("D405", 16_666)])
def test_the_doctor_knows_each_sensors_unit_of_exposure(plug, driver, model, longest):
    plug(model=model)
    assert {line.level for line in driver(exposure=longest).diagnose()} == {"ok"}
    assert "warning" in {line.level for line in driver(exposure=longest + 1).diagnose()}


def test_a_d405_locks_the_exposure_that_its_frames_report(plug, driver):
    camera, reader = plug(model="D405"), driver()
    with closing(reader.read()) as source:
        taken = Taken().more(source, 1)
        found = CameraControl("auto", FOUND_EXPOSURE_US, "µs", (1, 165_000, 1), ("auto",), 1)
        assert reader.adjust({})["exposure"] == found
        reader.adjust({"exposure": "lock"})
        stored = taken.more(source, 1).facts["color"]["controls"]
    assert (stored["exposure"], stored["gain"]) == (FOUND_EXPOSURE_US, FOUND_GAIN)
    assert camera.option("color", "exposure") == FOUND_EXPOSURE_US


def test_a_d435s_stale_exposure_does_not_pass_for_what_it_found(plug, driver):
    camera, reader = plug(), driver()
    with closing(reader.read()) as source:
        Taken().more(source, 1)
        assert reader.adjust({})["exposure"].value is None
        with pytest.raises(DeviceError, match=r"does not report the exposure .* 41 to 10000"):
            reader.adjust({"exposure": "lock"})
    assert camera.option("color", "enable_auto_exposure") == 1


def sdk_intrinsics(info):
    own, intrinsics = info["intrinsics"], rs.intrinsics()
    for name in ("width", "height", "fx", "fy", "coeffs"):
        setattr(intrinsics, name, own[name])
    intrinsics.ppx, intrinsics.ppy = own["cx"], own["cy"]
    intrinsics.model = getattr(rs.distortion, own["model"])
    return intrinsics


def centre_of(mask):
    rows, columns = np.nonzero(mask)
    return [columns.mean(), rows.mean()]


def show_a_dot(camera, column, row, depth_mm):
    """Shows both sensors one small thing, where the SDK's own geometry puts it."""
    stereo, color = camera.boot.sensors.values()
    profiles = [sensor.profiles[0].as_video_stream_profile() for sensor in (stereo, color)]
    yuyv = next(profile for profile in color.profiles if profile.format() == rs.format.yuyv)
    point = rs.rs2_deproject_pixel_to_point(profiles[0].intrinsics, [column, row], depth_mm / 1000)
    point = rs.rs2_transform_point_to_point(profiles[0].get_extrinsics_to(yuyv), point)
    u, v = np.rint(rs.rs2_project_point_to_pixel(profiles[1].intrinsics, point)).astype(int)
    depth, picture = np.zeros((480, 640), np.uint16), np.zeros((480, 640, 2), np.uint8)
    depth[row - 2 : row + 3, column - 2 : column + 3] = depth_mm
    picture[v - 2 : v + 3, u - 2 : u + 3, 0] = 255
    camera.scene = {"color": lambda *_: picture, "depth": lambda *_: depth}


@pytest.mark.parametrize("align_depth", [False, True])
@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_the_stored_geometry_takes_depth_to_colour(plug, driver, rotation, align_depth):
    cos, sin = np.cos(0.05), np.sin(0.05)
    # The SDK's fast alignment leaves the colour's distortion out; a D435 reports none.
    optics = {"distortion": [0] * 5} if align_depth else {}
    show_a_dot(plug(rotation=[cos, sin, 0, -sin, cos, 0, 0, 0, 1], **optics), 460, 130, 500)
    reader = driver(**VGA, rotation=rotation, align_depth=align_depth)
    with closing(reader.read()) as source:  # either sensor may start first
        taken = Taken().more(source, 2, "depth").more(source, 1, "color")
    color, depth = (taken.readings[channel][-1].value for channel in ("color", "depth"))
    of_color, of_depth = taken.facts["color"], taken.facts["depth"]
    for channel, image in (("color", color), ("depth", depth)):
        spec, own = reader.streams()[channel], taken.facts[channel]["intrinsics"]
        assert image.shape[:2] == (spec.height, spec.width) == (own["height"], own["width"])
    assert (set(depth.flat), of_depth["aligned"]) == ({0, 500}, align_depth)
    point = rs.rs2_deproject_pixel_to_point(sdk_intrinsics(of_depth), centre_of(depth), 0.5)
    point = (np.array(of_depth["color_from_depth"]) @ [*point, 1])[:3].tolist()
    pixel = rs.rs2_project_point_to_pixel(sdk_intrinsics(of_color), point)
    assert pixel == pytest.approx(centre_of(color[..., 0]), abs=1)
    assert (np.hypot(*np.subtract(centre_of(depth), pixel)) < 0.1) == align_depth


def test_aligned_depth_has_the_size_of_colour_and_loses_no_frame(plug, driver):
    plug()
    table = {"depth_width": 32, "depth_height": 24, "align_depth": True}
    taken = take(driver(**table, capture="a.capture"), 40, "depth")  # more than the SDK's pool
    assert taken.readings["depth"][-1].value.shape == (48, 64)
    assert set(np.diff(taken.numbers("depth"))) == {1}
    assert take(driver(**table, playback="a.capture"), 1, "depth").facts["depth"]["aligned"]
    with pytest.raises(DeviceRetiredError, match="holds aligned depth 64x48"):
        take(driver(playback="a.capture"))
