from dataclasses import replace

import msgspec
import numpy as np
import pytest

from rig.calibration.annotate import annotate
from rig.calibration.board import parse_board
from rig.calibration.board_detection import BoardDetection, combine_placements, detect_mean
from rig.calibration.depth import check_depth
from rig.calibration.detect import View
from rig.calibration.drift import attribute, compare, judge
from rig.calibration.errors import CalibrationError
from rig.calibration.poses import from_vector, transform
from rig.calibration.render import expose, render
from rig.calibration.results import StoredDetection
from tests.support.boards import BOARD, CAMERA, detection, drift_trial, frames_of

TOP = from_vector([0.4, 0.1, 0, -0.07, -0.1, 0.6])
SIDE = from_vector([-0.3, -0.5, 0.2, -0.03, -0.1, 0.55])


def shift(mm):
    return from_vector([0, 0, 0, mm / 1000, 0, 0])


def exact(placed, board=BOARD):
    pixels = CAMERA.project(transform(placed, board.points_m))
    return BoardDetection(View(board, np.arange(len(pixels)), pixels, (640, 480)), 15, 0.02, 0.005)


@pytest.mark.parametrize("seed", range(3))
def test_small_motions_are_flagged_and_rest_is_not(seed):
    drifts = drift_trial(seed)
    assert drifts["unmoved"].verdict == "pass"
    assert drifts["4 mm"].verdict == "warn"
    assert drifts["4 mm"].displacement_mm == pytest.approx(4, abs=0.2)
    assert drifts["0.5 degrees"].verdict in ("warn", "fail")
    assert drifts["0.5 degrees"].rotation_deg == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("value", "floor", "verdict"),
    [
        (2.9, 1, "pass"),
        (3, 1, "warn"),
        (5, 1, "fail"),
        (1, 4, "inconclusive"),
        (6, 4, "inconclusive"),
        (20, 4, "fail"),
    ],
)
def test_limits(value, floor, verdict):
    assert judge(value, floor, 3, 5) == verdict


def test_a_stored_baseline_passes_under_a_shadow_and_a_hand():
    random = np.random.default_rng(0)
    stored = msgspec.json.encode(detection(TOP, random).stored(), enc_hook=float)
    baseline = BoardDetection.of(msgspec.json.decode(stored, type=StoredDetection))
    light = render(BOARD, CAMERA, TOP) * np.linspace(0.2, 1.2, 640, dtype=np.float32)
    light[:200, :310] = 70
    now = detect_mean(BOARD, CAMERA, [expose(light, random) for _ in range(10)])
    assert len(now.view.ids) < len(baseline.view.ids)
    assert compare(CAMERA, baseline, now).verdict == "pass"


def test_a_shaking_or_absent_board_is_inconclusive():
    random = np.random.default_rng(0)
    frames = [next(frames_of(shift(mm) @ TOP, random)) for mm in (-6, -5, 0, 1, 6, 5)]
    shaking = compare(CAMERA, exact(TOP), detect_mean(BOARD, CAMERA, frames))
    assert shaking.verdict == "inconclusive" and shaking.floor_mm > 3
    nothing = detect_mean(BOARD, CAMERA, [np.zeros((480, 640, 3), np.uint8)] * 6)
    assert compare(CAMERA, exact(TOP), nothing).verdict == "inconclusive"


def test_repeated_placements_set_the_noise_floor():
    for spread_mm, verdict in (0.3, "pass"), (3, "inconclusive"):
        placements = [exact(shift(spread_mm * k) @ TOP) for k in (-1, 0, 1)]
        baseline = combine_placements(CAMERA, placements)
        assert compare(CAMERA, baseline, exact(shift(1.3 * spread_mm) @ TOP)).verdict == verdict
        assert compare(CAMERA, baseline, exact(shift(30) @ TOP)).verdict == "fail"
    with pytest.raises(CalibrationError, match="3 or more placements"):
        combine_placements(CAMERA, placements[:2])


def test_a_symmetric_board_numbered_from_its_other_end_has_not_moved():
    baseline = exact(TOP, parse_board("chess:8x6:24"))
    now = replace(baseline, view=baseline.view.lookalikes()[1])
    assert compare(CAMERA, baseline, now).displacement_mm < 0.001


@pytest.mark.parametrize(
    ("other", "top_now", "other_now", "expected"),
    [
        (SIDE, TOP @ shift(8), SIDE @ shift(8), [("warn", "board")] * 2),
        (SIDE, shift(8) @ TOP, SIDE, [("fail", "camera"), ("pass", "nothing")]),
        (SIDE, shift(8) @ TOP, shift(-8) @ SIDE, [("fail", "camera or board")] * 2),
        # A stereo pair whose common mount was bumped.
        (shift(60) @ TOP, shift(8) @ TOP, shift(68) @ TOP, [("fail", "camera or board")] * 2),
    ],
)
def test_two_cameras_tell_what_moved(other, top_now, other_now, expected):
    drifts = {
        "top": compare(CAMERA, exact(TOP), exact(top_now)),
        "other": compare(CAMERA, exact(other), exact(other_now)),
    }
    assert [(each.verdict, each.moved) for each in attribute(drifts).values()] == expected


@pytest.mark.parametrize(("gain", "verdict"), [(1, "pass"), (1.03, "warn"), (0.9, "fail")])
def test_depth_is_compared_with_the_plane(gain, verdict):
    random, camera = np.random.default_rng(0), replace(CAMERA, distortion=(0,) * 5)
    v, u = np.mgrid[:480, :640]
    a, b, c = TOP[:3, 2]
    plane_mm = 1000 * (TOP[:3, 2] @ TOP[:3, 3]) / (a * (u - 324) / 612 + b * (v - 236) / 610 + c)
    depth = np.rint(gain * plane_mm + random.normal(0, 2, u.shape)).astype(np.uint16)
    depth[random.random(u.shape) < 0.2] = 0
    result = check_depth([depth], 0.001, camera, TOP, exact(TOP).view)
    assert result.verdict == verdict
    assert result.offset_mm == pytest.approx((gain - 1) * 635, abs=2)
    assert check_depth([depth * 0], 0.001, camera, TOP, exact(TOP).view).verdict == "inconclusive"


def test_the_picture_marks_the_corners_in_the_verdicts_colour():
    frame, baseline, now = np.zeros((480, 640, 3), np.uint8), exact(TOP), exact(shift(9) @ TOP)
    picture = annotate(frame, "top", baseline, now, compare(CAMERA, baseline, now))
    x, y = np.rint(now.view.pixels[0]).astype(int)
    assert picture[y, x, 0] > 200 > picture[y, x, 1]
    assert picture[480:].any() and not frame.any()
    assert annotate(frame, "top", baseline, None, compare(CAMERA, baseline, None)).any()
