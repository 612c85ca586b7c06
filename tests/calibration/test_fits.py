import json
from dataclasses import asdict, replace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from rig.calibration.board import parse_board
from rig.calibration.detect import View
from rig.calibration.errors import CalibrationError
from rig.calibration.hand_eye import fit_hand_eye
from rig.calibration.intrinsics import fit_intrinsics
from rig.calibration.photos import list_images, match_images, read_intrinsics, read_views
from rig.calibration.pose_table import read_poses
from rig.calibration.poses import (
    difference,
    from_quaternion,
    from_vector,
    inverse,
    pose,
    to_quaternion,
    transform,
)
from rig.calibration.stereo import fit_stereo
from tests.support.boards import (
    BOARD,
    CAMERA,
    TRUTH,
    flange_for,
    hand_eye_trial,
    matrix_of,
    photograph,
    place,
)
from tests.support.harness import run_rig

HEADER = "image,x,y,z,qx,qy,qz,qw"


def seen(placed, random, board=BOARD):
    pixels = CAMERA.project(transform(placed, board.points_m))
    noisy = pixels + random.normal(0, 0.1, pixels.shape)
    return View(board, np.arange(len(pixels)), noisy, (640, 480))


def capture(mount="wrist", board=BOARD, placed=None):
    random = np.random.default_rng(3)
    placed = placed or [place(random, board, 120) for _ in range(16)]
    views = {str(i): seen(at, random, board) for i, at in enumerate(placed)}
    return views, {str(i): flange_for(at, mount) for i, at in enumerate(placed)}


def assert_near(found, truth):
    mm, degrees = difference(found, truth)
    assert mm < 1 and degrees < 0.1


def hand_eye(images, table, flanges, spec, mount):
    rows = [
        ",".join([name, *(str(value) for part in to_quaternion(at) for value in part)])
        for name, at in flanges.items()
    ]
    table.write_text("\n".join([HEADER, *rows]))
    options = "--images", images, "--poses", table, "--board", spec, "--mount", mount, "--json"
    return run_rig("calibrate", "hand-eye", *options, check=False)


def test_rendered_views_give_a_fixed_camera():
    mm, degrees = hand_eye_trial(0, "fixed")
    assert mm < 1 and degrees < 0.1


def test_the_command_gives_a_wrist_camera_and_names_a_wrong_mount(tmp_path):
    images, flanges = photograph(1, "wrist", 14)
    images["003.png"][:] = 90
    for name, image in images.items():
        cv2.imwrite(str(tmp_path / name), image)
    done = hand_eye(tmp_path, tmp_path / "poses.csv", flanges, str(BOARD), "wrist")
    result = json.loads(done.stdout)
    found = from_quaternion(result["translation_m"], result["quaternion_xyzw"])
    assert_near(found, TRUTH["wrist"][0])
    assert (done.returncode, result["quality"], result["no_board"]) == (0, "good", ["003.png"])
    wrong = hand_eye(tmp_path, tmp_path / "poses.csv", flanges, str(BOARD), "fixed")
    assert (wrong.returncode, wrong.stdout) == (1, "")
    assert "probably wrist" in wrong.stderr and "Traceback" not in wrong.stderr


@pytest.mark.parametrize("spec", ["chess:8x6:24", "chess:6x6:24"])
def test_the_arm_tells_which_way_up_a_symmetric_board_is(spec):
    views, flanges = capture("fixed", parse_board(spec))
    random = np.random.default_rng(0)
    views = {name: random.choice(view.lookalikes()) for name, view in views.items()}
    fit = fit_hand_eye(views, flanges, "fixed", CAMERA)
    assert_near(matrix_of(fit), TRUTH["fixed"][0])
    assert fit.outliers == []


def test_wrong_poses_are_left_out():
    views, flanges = capture()
    flanges["2"], flanges["9"] = flanges["9"], flanges["2"]
    flanges["5"] = flanges["5"] @ from_vector([0, 0, 0, 0.008, 0, 0])
    fit = fit_hand_eye(views, flanges, "wrist", CAMERA)
    assert (fit.outliers, fit.problems) == (["2", "5", "9"], [])
    assert_near(matrix_of(fit), TRUTH["wrist"][0])


def test_an_arms_own_errors_are_not_amplified():
    views, flanges = capture()
    errors = np.random.default_rng(0).normal(0, [0.002] * 3 + [0.0005] * 3, (len(flanges), 6))
    sloppy = {name: flanges[name] @ from_vector(errors[int(name)]) for name in flanges}
    found = matrix_of(fit_hand_eye(views, sloppy, "wrist", CAMERA))
    mm, degrees = difference(found, TRUTH["wrist"][0])
    assert mm < 2 and degrees < 0.2


def scaled(factor):
    return lambda at: pose(at[:3, :3], factor * at[:3, 3])


def w_first(at):
    return from_quaternion(at[:3, 3], np.roll(to_quaternion(at)[1], 1))


@pytest.mark.parametrize("mount", ["wrist", "fixed"])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (scaled(1000), "in millimetres"),
        (scaled(1 / 0.0254), "in inches"),
        (scaled(25 / 30), "probably 25.0 mm"),
        (scaled(0.99), "probably 29.7 mm"),
        (inverse, "poses are inverted"),
        (w_first, "w, x, y, z"),
        (lambda at: pose(at[:3, :3].T, at[:3, 3]), "rotations are probably inverted"),
    ],
)
def test_mistaken_poses_are_named(mount, spoil, cause):
    views, flanges = capture(mount)
    with pytest.raises(CalibrationError, match=cause):
        fit_hand_eye(views, {name: spoil(at) for name, at in flanges.items()}, mount, CAMERA)


def test_poses_of_other_images_are_refused():
    views, flanges = capture()
    shifted = dict(zip(flanges, np.roll(list(flanges.values()), 1, axis=0), strict=True))
    with pytest.raises(CalibrationError, match="do not match the images"):
        fit_hand_eye(views, shifted, "wrist", CAMERA)


@pytest.mark.parametrize(("turn", "cause"), [(0, "hardly turned"), (1, "one axis only")])
def test_motion_that_cannot_determine_the_answer_is_refused(turn, cause):
    steps = np.linspace(-1, 1, 12)
    views, flanges = capture(
        placed=[from_vector([0, 0, turn * s, s / 10, s * s / 20, 0.6]) for s in steps]
    )
    with pytest.raises(CalibrationError, match=cause):
        fit_hand_eye(views, flanges, "wrist", CAMERA)
    with pytest.raises(CalibrationError, match="cannot determine the focal length"):
        fit_intrinsics(views)


def test_too_few_views_or_another_resolution_are_refused():
    views, flanges = capture()
    with pytest.raises(CalibrationError, match="3 usable views"):
        fit_hand_eye(dict(list(views.items())[:3]), flanges, "wrist")
    with pytest.raises(CalibrationError, match="are for 1280x480"):
        fit_hand_eye(views, flanges, "wrist", replace(CAMERA, width=1280))


def test_stereo_finds_a_known_pair_despite_a_symmetric_board_and_a_stray_pair():
    board, random = parse_board("chess:8x6:24"), np.random.default_rng(0)
    truth = from_vector([0.01, -0.15, 0.02, 0.1, 0.003, 0])
    pairs = {}
    for index in range(12):
        placed = place(random, board)
        right = seen(inverse(truth) @ placed, random, board).lookalikes()[index % 2]
        pairs[str(index)] = seen(placed, random, board), right
    pairs["0"] = pairs["0"][0], pairs["1"][1]
    fit = fit_stereo(pairs, CAMERA, CAMERA)
    assert_near(matrix_of(fit), truth)
    assert fit.outliers == ["0"]
    assert fit.result.epipolar_px == pytest.approx(0.1 * np.sqrt(2), rel=0.2)


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER}\na.png,0.5,-0.25,1,0,0,0.6,0.8",
        "a.png,0.5,-0.25,1,0,0,0.6,0.8\n",
        "\ufeffCell 1, Monday;;\r\n\r\nImage;X (m);Y (m);Z (m);QX;QY;QZ;QW;\r\n"
        "a.png;0,5;-2,5E-01;1;0;0;0,6;0,8;\r\n;;;;;;;;\r\n",
        "note\tqw\tqx\tqy\tqz\tx\ty\tz\timage\nok\t0.8\t0\t0\t0.6\t0.5\t-0.25\t1\t a.png ",
        f'{HEADER}\n"a.png","0,5","-0,25",1,0,0,"0,6","0,8"',
    ],
)
def test_poses_are_read_as_spreadsheets_save_them(tmp_path, text):
    (path := tmp_path / "poses.csv").write_bytes(text.encode())
    ((name, found),) = read_poses(path).items()
    assert name == "a.png"
    assert found == pytest.approx(from_quaternion([0.5, -0.25, 1], [0, 0, 0.6, 0.8]))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("image,x,y,z,roll,pitch,yaw\na,0,0,0,0,0,0", "no header"),
        (HEADER, "no poses"),
        (f"{HEADER}\na,0,nan,0,0,0,0,1", "line 2: y is 'nan'"),
        (f"{HEADER}\na,0,0,0,0,0,0", "qw is ''"),
        (f"{HEADER}\na,0,5,0,0,0,0,0,1", "decimal commas"),
        (f"{HEADER}\na,0,0,0,90,0,0,1", "unit quaternion"),
        (f"{HEADER}\na,0,0,0,0,0,0,1\na,1,0,0,0,0,0,1", "line 3: a has a pose already"),
    ],
)
def test_bad_poses_are_explained(tmp_path, text, cause):
    (path := tmp_path / "poses.csv").write_text(text)
    with pytest.raises(CalibrationError, match=cause):
        read_poses(path)


def test_files_are_matched_and_bad_ones_named(tmp_path):
    for name in ("007.png", "B.JPG", "c.png", "c.jpg"):
        (tmp_path / name).touch()
    matched = match_images(tmp_path, ["7", r"C:\shots\b.jpg", "images/c.png"])
    assert [path.name for path in matched.values()] == ["007.png", "B.JPG", "c.png"]
    for name, cause in ("c", "several images"), ("d.png", "no image"):
        with pytest.raises(CalibrationError, match=cause):
            match_images(tmp_path, [name])
    with pytest.raises(CalibrationError, match="damaged"):
        read_views(BOARD, matched)
    with pytest.raises(CalibrationError, match="intrinsics need"):
        read_intrinsics(tmp_path / "c.png")
    (tmp_path / "lens.json").write_text(json.dumps(asdict(CAMERA)))
    assert read_intrinsics(tmp_path / "lens.json") == CAMERA


def test_real_photos_give_their_authors_focal_length(shared_data):
    folder = shared_data / "calib/doosan_charuco_intrinsics"
    options = "--images", folder / "intrinsics_images", "--board", "charuco:7x5:30:22:4X4_50"
    result = json.loads(run_rig("calibrate", "intrinsics", *options, "--json").stdout)
    with np.load(folder / "camera_intrinsics.npz") as theirs:
        focal = theirs["cameraMatrix"].diagonal()[:2]
    assert [result["fx"], result["fy"]] == pytest.approx(focal, rel=0.01)


def test_a_real_fixed_camera(shared_data):
    folder, flanges = shared_data / "handeye/rosi_charuco", {}
    for path in (folder / "poses").iterdir():
        fields = dict(line.split(":") for line in path.read_text().splitlines())
        values = [float(fields[key]) for key in HEADER.split(",")[1:]]
        flanges[f"{path.stem}.png"] = from_quaternion(values[:3], values[3:])
    board = parse_board("charuco:5x7:36.195:18.256:6X6_250")
    fit = fit_hand_eye(read_views(board, list_images(folder / "images")), flanges, "fixed")
    assert fit.result.spread_mm <= 2.5 and fit.problems == []
    assert fit.result.left_out_px < fit.result.closed_form_left_out_px
    assert (fit.result.intrinsics.fx, fit.result.intrinsics.fy) == pytest.approx(
        (1352, 1356), rel=0.01
    )
    assert matrix_of(fit)[:3, 3] == pytest.approx([-0.019, 1.266, 0.288], abs=0.004)


def test_a_real_arm_with_inconsistent_poses_is_poor(shared_data, tmp_path):
    folder = shared_data / "handeye/piper_checker/collect_data_piper"
    flanges = {
        f"images{i}.jpg": pose(Rotation.from_euler("xyz", row[3:], True).as_matrix(), row[:3])
        for i, row in enumerate(np.loadtxt(folder / "poses.txt", delimiter=","))
    }
    done = hand_eye(folder, tmp_path / "poses.csv", flanges, "chess:10x7:15", "wrist")
    result = json.loads(done.stdout)
    assert (done.returncode, result["quality"]) == (3, "poor")
    assert 10 < result["spread_mm"] < 16 and "inconsistent" in done.stderr


def test_a_real_stereo_pair(shared_data):
    sides = [shared_data / f"calib/sourishg_stereo/{side}*.jpg" for side in ("left", "right")]
    done = run_rig("calibrate", "stereo", *sides, "--board", "chess:9x6:24.23", "--json")
    result = json.loads(done.stdout)
    assert len(result["used"]) == 29 and result["epipolar_px"] < 0.3
    assert result["translation_m"] == pytest.approx([0.094, 0, 0], abs=0.002)
