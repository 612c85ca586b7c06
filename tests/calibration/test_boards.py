import cv2
import numpy as np
import pypdfium2
import pytest

from rig.calibration.board import parse_board
from rig.calibration.detect import detect, explain_absence
from rig.calibration.errors import CalibrationError
from rig.calibration.guidance import (
    is_new_pose,
    is_new_view,
    is_still,
    missing_for_hand_eye,
    missing_for_intrinsics,
)
from rig.calibration.poses import from_vector, rms_length
from rig.calibration.printing import board_pdf
from rig.calibration.render import expose, render
from tests.support.boards import BOARD, CAMERA, flange_for, place
from tests.support.harness import run_rig


def photo(board=BOARD, seed=1, roll_deg=180):
    random = np.random.default_rng(seed)
    placed = place(random, board, roll_deg)
    return expose(render(board, CAMERA, placed), random), placed


def test_projection_agrees_with_opencv():
    camera = CAMERA.nudged(np.eye(9)[8] * 0.03)
    points = np.random.default_rng(0).uniform((-0.5, -0.4, 1), (0.5, 0.4, 1), (50, 3))
    zero = np.zeros(3)
    theirs = cv2.projectPoints(points, zero, zero, camera.matrix, np.array(camera.distortion))[0]
    assert camera.project(points) == pytest.approx(theirs.reshape(-1, 2), abs=1e-9)
    assert camera.rays(camera.project(points)) == pytest.approx(points, abs=1e-7)


@pytest.mark.parametrize(
    "spec", [str(BOARD), "charuco:6x4:40:30:5X5_100:legacy", "chess:9x6:24", "chess:6x7:24"]
)
def test_corners_are_found_and_numbered_whichever_way_up(spec):
    board = parse_board(spec)
    assert str(board) == spec
    for seed in range(5):
        image, placed = photo(board, seed)
        assert rms_length(CAMERA.misses_px(detect(board, image), placed)) < 0.1


def test_a_dim_and_blurred_board_is_still_found():
    random = np.random.default_rng(5)
    lights = (render(BOARD, CAMERA, place(random), blur_px=1.2) for _ in range(8))
    views = [detect(BOARD, expose(light, random, gain=0.7)) for light in lights]
    assert np.mean([len(view.ids) if view else 0 for view in views]) > 18


def test_a_spec_may_be_typed_loosely():
    assert parse_board(" ChArUco:5X7: 30mm:22,0:dict_4x4_50") == BOARD


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("chess:9x6", "write charuco:"),
        ("chess:9x6:0.024", "millimetres"),
        ("chess:900x6:24", "3 to 50"),
        ("charuco:5x7:22:30:4X4_50", "smaller"),
        ("charuco:5x7:30:22:9X9_1", "unknown dictionary"),
        ("charuco:12x12:30:22:4X4_50", "72 markers"),
    ],
)
def test_a_bad_spec_is_explained(spec, cause):
    with pytest.raises(CalibrationError, match=cause):
        parse_board(spec)


@pytest.mark.parametrize(
    ("real", "given", "hint"),
    [
        (str(BOARD), "charuco:7x5:30:22:4X4_50", str(BOARD)),
        (str(BOARD), "charuco:5x7:30:22:6X6_250", str(BOARD)),
        (str(BOARD), "chess:9x6:24", "ChArUco"),
        ("charuco:6x4:40:30:4X4_50:legacy", "charuco:6x4:40:30:4X4_50", ":legacy"),
        ("chess:9x6:24", "chess:10x7:24", "9x6 inner corners"),
        ("chess:9x6:24", "chess:8x6:24", "9x6 inner corners"),
        ("chess:9x6:24", str(BOARD), "9x6 inner corners"),
    ],
)
def test_a_wrong_board_is_not_found_and_the_right_one_is_named(real, given, hint):
    image, _ = photo(parse_board(real))
    assert detect(parse_board(given), image) is None
    assert hint in explain_absence(parse_board(given), image)


@pytest.mark.parametrize(
    ("spec", "paper", "page_mm"),
    [(str(BOARD), "a4", (210, 297)), ("chess:9x6:23", "letter", (279.4, 215.9))],
)
def test_the_pdf_is_true_to_scale(tmp_path, spec, paper, page_mm):
    out, board, px_per_mm = tmp_path / "board.pdf", parse_board(spec), 5
    run_rig("calibrate", "board", "--board", spec, "--paper", paper, "--out", out)
    with pypdfium2.PdfDocument(out) as document:
        assert np.array(document[0].get_size()) * 25.4 / 72 == pytest.approx(page_mm, abs=0.01)
        page = document[0].render(px_per_mm * 25.4 / 72, grayscale=True).to_numpy().squeeze().copy()
    view = detect(board, page)
    assert len(view.ids) == len(board.grid)
    printed_mm = (view.pixels - view.pixels[0]) / px_per_mm
    assert printed_mm == pytest.approx(board.grid * board.square_mm, abs=0.25)
    for ruler in page[-round(12.6 * px_per_mm)], page[:, round(12.6 * px_per_mm)]:
        ticks_mm = np.flatnonzero(np.diff((ruler < 160).astype(int)) == 1) / px_per_mm
        assert np.diff(ticks_mm) == pytest.approx([10] * 10, abs=0.3)


def test_a_board_is_neither_shrunk_nor_written_over_another_file(tmp_path):
    with pytest.raises(CalibrationError, match="larger paper"):
        board_pdf(parse_board("chess:9x6:40"))
    (out := tmp_path / "thesis.pdf").write_text("mine")
    assert "exists" in run_rig("calibrate", "board", "--out", out, check=False).stderr
    assert out.read_text() == "mine"


def test_guidance_asks_for_what_is_missing_until_nothing_is():
    shots = [photo(seed=seed, roll_deg=60) for seed in range(20)]
    views = [detect(BOARD, image) for image, _ in shots]
    flanges = [flange_for(placed, "wrist") for _, placed in shots]
    assert missing_for_intrinsics(views) == missing_for_hand_eye(flanges) == []
    left = [view for view in views if view.pixels[:, 0].max() < 420]
    assert "bring the board into the top right of the image" in missing_for_intrinsics(left)
    assert any("tilt" in advice for advice in missing_for_intrinsics(views[:1] * 20))
    rolled = [flanges[0] @ from_vector([0, 0, turn, turn, 0, 0]) for turn in np.linspace(-1, 1, 20)]
    (advice,) = missing_for_hand_eye(rolled)
    assert "x and y axes" in advice

    again = detect(BOARD, expose(render(BOARD, CAMERA, shots[0][1]), np.random.default_rng(99)))
    assert is_still([views[0], again]) and not is_still(views[:2])
    assert is_new_view(views[1], views[:1]) and not is_new_view(again, views)
    assert is_new_pose(flanges[1], flanges[:1])
    assert not is_new_pose(flanges[0] @ from_vector([0.02, 0, 0, 0.01, 0, 0]), flanges)
