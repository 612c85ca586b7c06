"""A turned RealSense, from the real SDK through calibration to an export that OpenCV reads."""

import json

import av
import cv2
import numpy as np
import pytest

from rig.calibration.camera import Intrinsics
from rig.calibration.detect import detect
from rig.calibration.poses import from_vector, inverse
from rig.calibration.render import render
from tests.calibration.test_drift import TOP, shift
from tests.exchange.test_export_formats import read_bag
from tests.support.boards import BOARD
from tests.support.emulated_cameras import HAS_SDK, environment
from tests.support.harness import run_rig, wait_for

pytestmark = pytest.mark.skipif(not HAS_SDK, reason="`.ci/realsense` runs it with the SDK")
# As tests/emulators/realsense.py has them, which only the SDK's Python can import.
COLOR = Intrinsics(640, 480, 600, 601, 321, 239, (0.125, -0.25, 2**-7, -(2**-6), 0.5))
DEPTH = Intrinsics(640, 480, 380, 381, 321, 239, (0,) * 5)
COLOR_FROM_DEPTH = from_vector([0, 0, np.pi / 2, 0.015, 0.001, -0.002])
COLOR_FROM_DEPTH_TO_ALIGN = from_vector([0, 0, 0, 0.015, 0.001, -0.002])


def show(rig, path, color_from_depth, color_from_board, depth_gain=1.0):
    luma = 16 + render(BOARD, COLOR, color_from_board) * 219 / 255
    placed = inverse(color_from_depth) @ color_from_board
    normal, rays = placed[:3, 2], DEPTH.rays(np.mgrid[:640.0, :480.0].T.reshape(-1, 2))
    depth_m = depth_gain * (normal @ placed[:3, 3] / (rays @ normal)).reshape(480, 640)
    color = np.dstack([luma, np.full_like(luma, 128)]).round().astype(np.uint8)
    np.savez(path, color=color, depth=np.rint(1e4 * depth_m).astype(np.uint16))
    rig.ask("inject", device="top", fault={"kind": "look_at", "path": str(path)})
    before = rig.status()["streams"]["top/depth"]["received"]
    wait_for(lambda: rig.status()["streams"]["top/depth"]["received"] > before + 2)


def calibrate(rig, command):
    done = rig.cli("calibrate", command, "--json", check=False)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(("rotation", "aligned"), [(90, False), (270, True)])
def test_calibration_and_export_follow_a_rotation(
    make_rig, tmp_path, monkeypatch, rotation, aligned
):
    table = f"""
        [devices.top]
        driver = "emulated-realsense"
        host = "{tmp_path}"
        serial = "1"
        lossy = false
        rate_hz = 5
        depth = true
        align_depth = {str(aligned).lower()}
        rotation = {rotation}
        [calibration]
    """
    monkeypatch.setenv("PYTHONPATH", environment(tmp_path)["PYTHONPATH"])
    rig, scene = make_rig(table, "rate_hz = 5"), tmp_path / "scene.npz"
    mount = COLOR_FROM_DEPTH_TO_ALIGN if aligned else COLOR_FROM_DEPTH
    show(rig, scene, mount, TOP)
    baseline = calibrate(rig, "baseline")
    assert baseline["verdict"] == "pass", baseline["unsure"]
    assert abs(baseline["depth"]["top/depth"]["offset_mm"]) < 2

    rig.take(0.5)
    run_rig("export", rig.data, "--format=mcap", "--all", "--out", tmp_path / "out")
    topics = read_bag(tmp_path / "out/episode_000000.mcap")
    first = {topic: next(iter(messages.values())) for topic, messages in topics.items()}
    codec = av.CodecContext.create("h264", "r")
    (frame,) = [*codec.decode(av.Packet(first["/top/color/image"].data.tobytes())), *codec.decode()]
    view, info = detect(BOARD, frame.to_ndarray(format="gray")), first["/top/color/camera_info"]
    assert (info.width, info.height) == view.size == (480, 640)
    truth = from_vector([0, 0, np.radians(rotation), 0, 0, 0]) @ TOP
    pose = cv2.Rodrigues(truth[:3, :3])[0], truth[:3, 3]
    pixels = cv2.projectPoints(view.points_m, *pose, info.k.reshape(3, 3), info.d)[0][:, 0]
    assert np.linalg.norm(pixels - view.pixels, axis=1).mean() < 0.15

    show(rig, scene, mount, shift(6) @ TOP, depth_gain=1.05)
    check = calibrate(rig, "check")
    assert check["cameras"]["top/color"]["displacement_mm"] == pytest.approx(6, abs=0.3)
    assert check["depth"]["top/depth"]["verdict"] != "pass"

    # Half a turn more keeps the picture's size, and still ends the baseline.
    turned = rig.config.read_text().replace(f"= {rotation}\n", f"= {rotation + 180}\n")
    rig.config.write_text(turned)
    rig.ask("reload")
    assert "no baseline" in str(rig.status()["alerts"])
