"""The drift check on a real daemon, whose cameras show rendered boards."""

import json
import time
from dataclasses import asdict
from pathlib import Path

import cv2
import numpy as np
import psutil
import pytest

from rig.calibration.poses import from_vector
from rig.config import load_config
from rig.daemon.calibration import records
from rig.daemon.calibration.records import Check
from rig.daemon.calibration.state import expiry
from rig.episode.calibration import CalibrationRecord
from rig.episode.labels import add_label, new_label
from rig.errors import RigError
from tests.calibration.test_drift import SIDE, TOP, shift
from tests.support.boards import CAMERA
from tests.support.harness import Rig, run_rig, wait_for
from tests.support.staged import RATE, StagedCamera, camera_table

ARM = """
[devices.arm]
driver = "tap"
streams.state = { kind = "joints", names = ["pan", "lift"], unit = "rad", rate_hz = 20 }
"""
DEPTH = 'streams.depth = { kind = "depth", width = 640, height = 480, scale_m = 0.001 }\n'


def check(rig, *command, status):
    done = rig.cli("calibrate", *(command or ["check"]), "--json", check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout)


def state(rig):
    return rig.status()["calibration"]


def flags(rig, episode):
    return rig.open({"path": episode.path}).standing.flags


def test_a_day_with_a_bump(make_rig):
    rig = make_rig(camera_table("top") + camera_table("side") + ARM + "[calibration]", RATE)
    top, side = StagedCamera(rig, "top", TOP), StagedCamera(rig, "side", SIDE)
    joints = [0.1, 0.2]
    rig.feed("arm/state", 20, lambda _: joints)
    wait_for(lambda: not rig.alert("stream_down"))
    assert "rig calibrate baseline" in rig.cli("start", check=False).stderr
    assert "no baseline" in rig.cli("calibrate", "check", check=False).stderr
    baseline = check(rig, "baseline", status=0)
    assert state(rig)["state"] == "ok"
    loaded = Path(f"/proc/{rig.process.pid}/maps").read_text()
    assert "/cv2/" not in loaded and "/scipy/" not in loaded, "pictures are for another process"

    good = rig.take(0.2)
    assert good.attrs["calibration_id"] == baseline["calibration_id"]
    assert good.attrs["calibration"] == json.loads(
        records.paths(rig.data, CalibrationRecord)[-1].read_text()
    )
    assert "z forwards" in good.attrs["calibration"]["conventions"]["camera_axes"]

    def move_board(mm):
        lights = top.light(TOP @ shift(mm)), side.light(SIDE @ shift(mm))
        top.switch(lights[0])
        side.switch(lights[1])

    joints[1] += np.radians(2)
    move_board(8)
    wait_for(lambda: rig.alert("board_moved"), "the check between takes")
    assert state(rig)["state"] == "ok"
    moved = check(rig, status=4)
    assert [camera["moved"] for camera in moved["cameras"].values()] == ["board", "board"]
    assert moved["arms"]["arm/state"]["offsets"]["lift"] == pytest.approx(2)
    assert not moved["sent_to_review"] and not moved["blocks"]
    move_board(0)
    wait_for(lambda: state(rig)["state"] == "ok", "the board to be found back in place")

    rig.begin()
    top.show(shift(6) @ TOP)
    spoilt = rig.end()
    alert = wait_for(lambda: rig.alert("calibration"), "the bump to be found")
    assert alert["blocks"] and alert["severity"] == "fault" and alert["streams"] == ["top/color"]
    assert "the camera moved by 6.0 mm" in alert["text"]
    (flag,) = wait_for(lambda: flags(rig, spoilt))
    assert flag.streams == ("top/color",) and not flags(rig, good)
    assert "override" in rig.cli("start", check=False).stderr

    top.show(None)
    hidden = check(rig, status=5)
    assert hidden["blocks"] and state(rig)["state"] == "failed"
    assert cv2.imread(hidden["picture"]).shape[1] == 2 * CAMERA.width
    rig.cli("calibrate", "override", "the", "mount", "is", "on", "order")
    rig.stop()
    rig.start()
    forced = rig.take(0.2)
    assert forced.attrs["calibration_check"]["override"] == "the mount is on order"
    run_rig("check", spoilt.path, "--save", check=False)
    assert len(flags(rig, forced)) == len(flags(rig, spoilt)) == 1

    top.show(shift(6) @ TOP)
    failed = check(rig, status=3)
    assert failed["cameras"]["top/color"]["displacement_mm"] == pytest.approx(6, abs=0.2)
    assert failed["blocks"], "a new failure ends an override"
    renewed = check(rig, "baseline", status=0)
    assert renewed["calibration_id"] != baseline["calibration_id"] and not state(rig)["blocks"]
    assert len(records.paths(rig.data, CalibrationRecord)) == 2

    out = rig.data.parent / "exported"
    for episode in (good, spoilt, forced):  # a busy machine may have failed them
        add_label(episode.path, new_label("review", "accept", "reviewer-a"))
    run_rig("export", rig.data, "--format", "mcap", "--out", out, "--real-names")
    exported = json.loads(min(out.rglob("episode_*.json")).read_text())["attrs"]
    assert exported["calibration"] == good.attrs["calibration"]

    plotted = run_rig("calibrate", "history", rig.data).stdout
    assert "top/color" in plotted and "█" in plotted and "fail" in plotted


@pytest.fixture(scope="module")
def hobby(tmp_path_factory):
    """A wrist camera with depth and no target, on an arm that returns to within a millimetre."""
    devices = camera_table("wrist") + DEPTH + ARM
    settings = '[calibration]\nbetween_takes = false\ncameras.wrist.depth = "aligned"'
    rig = Rig(tmp_path_factory.mktemp("hobby"), devices + settings, RATE)
    try:
        rig.start()
        rig.camera, rig.joints = StagedCamera(rig, "wrist", TOP), [0.0, 0.0]
        rig.feed("arm/state", 20, lambda _: rig.joints)
        wait_for(lambda: not rig.alert("stream_down"))
        for number, mm in enumerate((-0.3, 0.3)):
            rig.camera.show(shift(mm) @ TOP)
            rig.ask("calibration_place", number=number)
        rig.camera.show(TOP)
        rig.camera.show_depth(1)
        rig.baseline = rig.ask("calibration_baseline", earlier=2)
        yield rig
    finally:
        rig.close()


def test_the_noise_floor_is_that_of_the_placements_and_an_arm_elsewhere_is_no_drift(hobby):
    assert hobby.baseline["cameras"]["wrist/color"]["floor_mm"] == pytest.approx(1.04, abs=0.15)
    assert abs(hobby.baseline["depth"]["wrist/depth"]["offset_mm"]) < 1
    hobby.joints[0] = 0.02
    hobby.camera.show(shift(12) @ TOP)
    hobby.camera.show_depth(1)
    away = hobby.ask("calibration_check")
    hobby.joints[0] = 0.0
    assert "rest pose" in away["cameras"]["wrist/color"]["reason"]
    assert away["verdict"] == "inconclusive" and not away["blocks"]
    assert state(hobby)["state"] == "warning"


def test_wrong_depth_fails_and_a_new_baseline_hides_no_stale_hand_eye(hobby):
    fit = {"mount": "wrist", "intrinsics": asdict(CAMERA), "frame": "flange"}
    fit |= {"translation_m": [0, 0, 0], "quaternion_xyzw": [0, 0, 0, 1]}
    with pytest.raises(RigError, match="resolution that you record"):
        small = {"intrinsics": asdict(CAMERA) | {"width": 320}}
        hobby.ask("calibration_store", streams=["wrist"], hand_eye=fit | small)
    hobby.ask("calibration_store", streams=["wrist"], hand_eye=fit)
    hobby.camera.show(from_vector([0, 0, 0.012, 0, 0, 0]) @ TOP)
    hobby.camera.show_depth(1.05)
    turned = hobby.ask("calibration_check")
    assert turned["cameras"]["wrist/color"]["rotation_deg"] == pytest.approx(0.69, abs=0.05)
    assert turned["depth"]["wrist/depth"]["verdict"] == turned["verdict"] == "fail"
    done = hobby.cli("calibrate", "baseline", "--placements", 1, check=False)
    assert "--placements 5" in done.stdout and state(hobby)["state"] == "failed"
    done = run_rig(
        "calibrate", "baseline", "--placements", 3, "--config", hobby.config,
        input="\n\n", check=False,
    )  # fmt: skip
    assert "hand-eye no longer holds" in done.stderr and state(hobby)["blocks"]


def test_the_process_that_looks_at_pictures_is_replaced(hobby):
    children = psutil.Process(hobby.process.pid).children()
    (worker,) = (child for child in children if "rig.daemon.calibration.worker" in child.cmdline())
    worker.kill()
    wait_for(lambda: "calibration was killed" in hobby.log)
    assert hobby.ask("calibration_check")["cameras"]["wrist/color"]["displacement_mm"] is not None


def test_a_check_expires_only_between_blocks(hobby, make_rig):
    rig = make_rig(camera_table("wrist") + "optional = true\n[calibration]", RATE, start=False)
    records.write(rig.data, records.newest(hobby.data, CalibrationRecord, "test"))

    def start_with_a_check_of(hours_ago):
        at_ns = time.time_ns() - hours_ago * 3600 * 10**9
        records.write(rig.data, Check(rig="test", checked_ns=at_ns))
        rig.start()

    start_with_a_check_of(23)
    rig.ask("login", name="op-1")
    rig.take(0.1)
    rig.stop()
    start_with_a_check_of(24)  # so it ran out just now, within the block
    assert "after this block" in rig.alert("calibration")["remedy"]
    assert rig.take(0.1).attrs["calibration_check"]["state"] == "warning"
    rig.ask("login", name="op-2")
    assert state(rig)["state"] == "expired"
    assert "last checked" in rig.cli("start", check=False).stderr
    assert rig.ask("calibration_check")["verdict"] == "inconclusive"
    assert rig.ask("start"), "an inconclusive check never blocks"


def test_a_check_from_the_future_does_not_hold():
    assert not expiry(-5, True, 3600, 0)
    assert [gate.state for gate in expiry(-86_400, True, 3600, 0)] == ["expired"]


def test_an_edited_record_is_not_used_and_another_rigs_is_passed_over(tmp_path):
    own = records.write(tmp_path, CalibrationRecord(rig="a", change="fx 600"))
    records.write(tmp_path, CalibrationRecord(rig="b", change="fx 700"))
    assert records.newest(tmp_path, CalibrationRecord, "a") == own
    path = Path(records.paths(tmp_path, CalibrationRecord)[0])
    assert not path.stat().st_mode & 0o222
    path.chmod(0o644)
    path.write_text(path.read_text().replace("fx 600", "fx 601"))
    with pytest.raises(RigError, match="edited"):
        records.newest(tmp_path, CalibrationRecord, "a")


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ('board = "chess:9"', "cannot read the board"),
        ('cameras.tpo.mount = "fixed"', "did you mean 'top'"),
        ('cameras.top.arm = "arn"', "did you mean 'arm'"),
        ("cameras.top.check = false", "no colour camera"),
        ("warn_mm = 6", "must not exceed"),
    ],
)
def test_a_wrong_table_is_named(make_rig, table, complaint):
    rig = make_rig(f"{camera_table('top')}{ARM}[calibration]\n{table}", RATE, start=False)
    with pytest.raises(RigError, match=complaint):
        load_config(rig.config)
