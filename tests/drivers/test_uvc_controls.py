import errno
from contextlib import closing

import cv2
import numpy as np
import pytest
from pydantic import ValidationError

from rig.driver import CameraControl, DeviceError
from rig.drivers import v4l2_abi as abi
from tests.drivers.test_uvc import plug, uvc, webcam  # noqa: F401 (fixtures)
from tests.emulators.uvc import (
    AUTO_WHITE_BALANCE,
    AUTOFOCUS,
    EXPOSURE,
    EXPOSURE_MODE,
    FOCUS,
    GAIN,
    POWER_LINE,
    WHITE_BALANCE,
)
from tests.support.cameras import Taken, take

# ruff: noqa: F811 (fixtures)
MANUAL = {"exposure": 80, "gain": 12, "white_balance": 4500, "focus": 35}
MANUAL |= {"power_line_frequency": 50}
IDS = (EXPOSURE, GAIN, WHITE_BALANCE, FOCUS, POWER_LINE)
SWITCHES = (EXPOSURE_MODE, AUTO_WHITE_BALANCE, AUTOFOCUS)


def values(webcam, ids):
    return [webcam.controls[control].value for control in ids]


def test_controls_are_set_at_every_open_and_read_back(uvc, webcam):
    driver = uvc(**MANUAL)
    for _ in range(2):
        assert take(driver, 1).facts["color"]["controls"] == MANUAL
        assert values(webcam, IDS + SWITCHES) == [80, 12, 4500, 35, 1, 1, 0, 0]
        webcam.unplug()
        webcam.plug()


def test_a_control_that_is_not_configured_is_left_alone_but_stored(uvc, webcam):
    take(uvc(**MANUAL), 1)
    stored = take(uvc(exposure="auto", focus=" AUTO"), 1).facts["color"]["controls"]
    assert stored == MANUAL | {"exposure": "auto", "gain": "auto", "focus": "auto"}
    assert values(webcam, SWITCHES) == [3, 0, 1]


def test_a_camera_with_the_other_two_exposure_modes(uvc, webcam):
    webcam.controls[EXPOSURE_MODE].menu = (0, 1)
    take(uvc(exposure=80), 1)
    assert take(uvc(exposure="auto"), 1).facts["color"]["controls"]["exposure"] == "auto"
    assert values(webcam, [EXPOSURE_MODE]) == [0]


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ({"exposure": 5000}, 'no exposure 5000; use 3 to 2047 (in 100 µs) or "auto"'),
        ({"exposure": -6}, "no exposure -6; use 3 to 2047"),
        ({"focus": 33}, 'no focus 33; use 0 to 250 in steps of 5 or "auto"'),
        ({"white_balance": 1000}, "use 2000 to 6500 (in K)"),
        ({"power_line_frequency": "auto"}, 'no power_line_frequency "auto"; use "off" or 50 or 60'),
    ],
)
def test_a_value_that_the_camera_lacks_is_refused_with_its_range(uvc, webcam, setting, words):
    driver, before = uvc(**{"gain": 9} | setting), values(webcam, IDS + SWITCHES)
    with pytest.raises(DeviceError) as raised:
        take(driver, 1)
    [line] = driver.diagnose()
    assert words in str(raised.value) == f"{line.text}; {line.fix}"
    assert line.level == "problem"
    assert values(webcam, IDS + SWITCHES) == before
    assert not webcam.sent


def test_a_camera_with_a_fixed_focus(uvc, webcam):
    del webcam.controls[FOCUS], webcam.controls[AUTOFOCUS]
    with pytest.raises(DeviceError, match=r"no control 'focus'; .* it has exposure, gain, white"):
        take(uvc(focus=0), 1)
    assert "focus" not in take(uvc(), 1).facts["color"]["controls"]


def test_a_camera_that_refuses_its_controls_still_streams(uvc, webcam):
    webcam.refusals = {abi.VIDIOC_G_CTRL: errno.EPIPE, abi.VIDIOC_S_CTRL: errno.EPIPE}
    assert take(uvc(), 1).facts["color"]["controls"] == {}


def test_the_doctor_warns_of_an_exposure_that_lowers_the_rate(uvc):
    assert {line.level for line in uvc(exposure=100).diagnose()} == {"ok"}
    [line] = (line for line in uvc(exposure=101).diagnose() if line.level == "warning")
    assert "at most 100" in line.fix


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ({"exposure": "150"}, 150),
        ({"exposure": 150.0}, 150),
        ({"white_balance": "Auto "}, "auto"),
        ({"power_line_frequency": "50 Hz"}, 50),
        ({"power_line_frequency": "OFF"}, "off"),
        ({"rotation": -90}, 270),
        ({"rotation": "180"}, 180),
    ],
)
def test_settings_as_people_type_them(uvc, typed, meant):
    assert getattr(uvc(**typed), *typed) == meant


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"exposure": 0.25}, "whole number"),
        ({"focus": False}, "whole number"),
        ({"white_balance": "lock"}, "whole number"),
        ({"power_line_frequency": 1}, "give 50, 60"),
        ({"rotation": 1}, "degrees clockwise"),
        ({"exposure": "auto", "gain": 5}, "automatic together"),
    ],
)
def test_bad_settings(uvc, table, words):
    with pytest.raises(ValidationError, match=words):
        uvc(**table)


def test_automatic_values_are_shown_and_locked_and_outlast_a_reconnection(uvc, webcam):
    driver = uvc()
    with closing(driver.read()) as source:
        taken = Taken().more(source, 1)
        controls = driver.adjust({})
        assert controls["exposure"] == CameraControl(
            "auto", 583, "100 µs", (3, 2047, 1), ("auto",), 100
        )
        assert controls["power_line_frequency"] == CameraControl(
            60, 60, "Hz", None, ("off", 50, 60)
        )
        controls = driver.adjust({"exposure": "lock", "focus": "lock", "white_balance": 5000})
        locked = {"exposure": 583, "gain": 219, "white_balance": 5000, "focus": 40}
        locked |= {"power_line_frequency": 60}
        assert {name: control.setting for name, control in controls.items()} == locked
        assert taken.more(source, 1).facts["color"]["controls"] == locked
        assert taken.numbers() == [0, 1]
    webcam.unplug()
    with pytest.raises(DeviceError, match="not streaming"):
        driver.adjust({"focus": 0})
    webcam.plug()
    assert take(driver, 1).facts["color"]["controls"] == locked


@pytest.mark.parametrize(
    ("table", "change", "after"),
    [
        ({"exposure": 80, "gain": 12}, {"exposure": "auto"}, ["auto", "auto"]),
        ({"exposure": "auto"}, {"gain": 12}, [250, 12]),
    ],
)
def test_the_later_of_exposure_and_gain_decides_their_mode(uvc, table, change, after):
    driver = uvc(**table)
    with closing(driver.read()) as source:
        Taken().more(source, 1)
        driver.adjust(change)
    stored = take(driver, 1).facts["color"]["controls"]
    assert [stored["exposure"], stored["gain"]] == after


def test_a_refused_adjustment_changes_nothing_and_stops_nothing(uvc, webcam):
    driver, before = uvc(), values(webcam, IDS + SWITCHES)
    with closing(driver.read()) as source:
        taken = Taken().more(source, 1)
        for changes, words in [
            ({"gain": 3, "focus": 999}, "use 0 to 250"),
            ({"zoom": 3}, "no control 'zoom'"),
            ({"gain": 3, "exposure": "auto"}, "automatic together"),
        ]:
            with pytest.raises(DeviceError, match=words):
                driver.adjust(changes)
        webcam.refusals[abi.VIDIOC_S_CTRL] = errno.EIO
        with pytest.raises(DeviceError, match=r"refused gain = 3 .*Input/output"):
            driver.adjust({"gain": 3})
        assert taken.more(source, 2).facts["color"]["controls"]["gain"] == "auto"
    assert values(webcam, IDS + SWITCHES) == before


@pytest.mark.parametrize("form", ["mjpeg", "yuyv"])
@pytest.mark.parametrize(
    ("degrees", "code"),
    [(90, cv2.ROTATE_90_CLOCKWISE), (180, cv2.ROTATE_180), (-90, cv2.ROTATE_90_COUNTERCLOCKWISE)],
)
def test_a_rotated_picture_keeps_its_colours(uvc, webcam, form, degrees, code):
    corners = np.uint8([[[200, 40, 40], [40, 200, 40]], [[40, 40, 200], [200, 200, 200]]])
    rgb = cv2.resize(corners, (64, 48))
    webcam.scene = lambda *_: cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_YUYV)
    webcam.faults = {1: "short"}
    driver = uvc(format=form, rotation=degrees)
    taken, spec = take(driver, 3), driver.streams()["color"]
    image = taken.readings["color"][-1].value
    if spec.format == "yuyv":
        image = cv2.cvtColor(image, cv2.COLOR_YUV2RGB_YUYV)
    assert image.shape == spec.shape
    assert abs(image.astype(int) - cv2.rotate(rgb, code)).mean() < 2
    assert (taken.numbers(), taken.facts["color"]["rotation"]) == ([0, 2, 3], degrees % 360)
