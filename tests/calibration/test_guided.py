"""Guided capture and latency on a real daemon."""

import json
import subprocess
import sys
import tempfile
import time

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from rig.calibration.poses import difference, from_quaternion, from_vector, inverse, to_quaternion
from rig.daemon.calibration.arms import Flange
from rig.daemon.calibration.fits import hand_eye_from
from rig.daemon.calibration.guided import GuidedCapture, Shot
from tests.support.boards import BOARD, CAMERA, TRUTH, flange_for, matrix_of, photograph, place
from tests.support.harness import wait_for
from tests.support.staged import RATE, StagedCamera, camera_table

LEFT_FROM_RIGHT = from_vector([0, -0.08, 0, 0.05, 0.002, 0])
AXES = {"x": "1 0 0", "y": "0 1 0", "z": "0 0 1", "rz": "0 0 1", "ry": "0 1 0", "rx": "1 0 0"}
ARMS = f"""
[devices.posed]
driver = "tap"
streams.pose = {{ kind = "pose", rate_hz = 30 }}
[devices.gantry]
driver = "tap"
urdf = "gantry.urdf"
[devices.gantry.streams.state]
kind = "joints"
names = {[f"{name}.pos" for name in AXES]}
unit = {["mm"] * 3 + ["deg"] * 3}
rate_hz = 30
"""


def gantry_urdf():
    links, joints = ["base", *(f"after_{name}" for name in AXES)], ""
    for parent, child, (name, axis) in zip(links, links[1:], AXES.items(), strict=False):
        kind = "revolute" if name[0] == "r" else "prismatic"
        joints += f"""<joint name="{name}" type="{kind}"><parent link="{parent}"/>
            <child link="{child}"/><axis xyz="{axis}"/><limit lower="-4" upper="4"/></joint>"""
    return "<robot>" + "".join(f'<link name="{link}"/>' for link in links) + joints + "</robot>"


def pose_of(fit):
    return from_quaternion(fit["translation_m"], fit["quaternion_xyzw"])


def test_every_guided_capture_finds_the_truth(make_rig, tmp_path):
    """One operator moves the board, and four captures look on."""
    rig = make_rig(camera_table("left") + camera_table("right") + ARMS, RATE, start=False)
    (rig.config.parent / "gantry.urdf").write_text(gantry_urdf())
    rig.start()
    left, right = (StagedCamera(rig, name, None, described=False) for name in ("left", "right"))
    arms = {"pose": [0, 0, 0, 0, 0, 0, 1], "joints": [0] * 6}
    rig.feed("posed/pose", 30, lambda _: arms["pose"])
    rig.feed("gantry/state", 30, lambda _: arms["joints"])
    wait_for(lambda: not rig.alert("stream_down"))
    asked = rig.cli("calibrate", "hand-eye", "--camera", "left", check=False).stderr
    assert "--arm: gantry, posed" in asked

    commands = {
        "lens": "intrinsics --camera left",
        "wrist": "hand-eye --camera left --mount wrist --arm gantry --flange after_rx",
        "fixed": "hand-eye --camera right --arm posed",
        "stereo": "stereo --cameras left right",
    }
    running, random = {}, np.random.default_rng(1)
    for name, words in commands.items():
        command = [sys.executable, "-P", "-m", "rig", "calibrate", *words.split(), "--json"]
        with (tmp_path / name).open("w") as log:
            options = {"stdout": subprocess.PIPE, "stderr": log}
            running[name] = subprocess.Popen([*command, "--config", rig.config], **options)

    def said():
        return {name: (tmp_path / name).read_text() for name in commands}

    try:
        wait_for(lambda: all("Ctrl-C" in text for text in said().values()), timeout_s=90)
        while waiting := {n: text for n, text in said().items() if "; complete" not in text}:
            assert all(running[name].poll() in (None, 0) for name in waiting), waiting
            placed = place(random)
            seen = inverse(LEFT_FROM_RIGHT) @ placed
            lights, flange = (left.light(placed), right.light(seen)), flange_for(placed, "wrist")
            angles_deg = Rotation.from_matrix(flange[:3, :3]).as_euler("ZYX", degrees=True)
            arms["joints"] = [*1000 * flange[:3, 3], *angles_deg]
            arms["pose"] = np.concatenate(to_quaternion(flange_for(seen, "fixed")))
            left.switch(lights[0])
            right.switch(lights[1])
            patience_s = time.monotonic() + 3  # a view that is not new is never taken
            wait_for(
                lambda waiting=waiting, patience_s=patience_s: (
                    time.monotonic() > patience_s
                    or all(said()[name] != text for name, text in waiting.items())
                )
            )
        fits = {
            name: json.loads(process.communicate(timeout=90)[0])
            for name, process in running.items()
        }
    finally:
        for process in running.values():
            process.kill()
            process.communicate()

    assert "bring the board into" in said()["lens"] and "turn the flange" in said()["wrist"]
    assert fits["lens"]["fx"] == pytest.approx(CAMERA.fx, rel=0.005)
    truths = {"wrist": TRUTH["wrist"][0], "fixed": TRUTH["fixed"][0], "stereo": LEFT_FROM_RIGHT}
    for name, truth in truths.items():
        mm, degrees = difference(pose_of(fits[name]), truth)
        assert mm < 1 and degrees < (0.3 if name == "stereo" else 0.1), name

    attrs = rig.take(0.1).attrs
    assert attrs["calibration_id"] == max(fit["calibration_id"] for fit in fits.values())
    stored = attrs["calibration"]["cameras"]["left/color"]["hand_eye"]
    assert stored["translation_m"] == fits["wrist"]["translation_m"]
    assert stored["frames"] == {"flange": "after_rx", "base": "base"}
    assert attrs["stereo"] == [{"streams": ["left/color", "right/color"], "epipolar_px": None}]

    right.show(from_vector([0.005, 0, 0, 0, 0, 0]) @ seen)
    (pair,) = rig.ask("calibration_baseline")["stereo"].values()
    assert pair["verdict"] == "fail" and pair["epipolar_px"] == pytest.approx(3, abs=0.5)
    # Without a [calibration] table nothing is refused, but the take's own check knows.
    assert "stereo" in [finding.check for finding in rig.take(0.1).findings]


def test_views_that_gave_no_fit_are_kept_as_the_file_commands_read_them(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    images, flanges = photograph(0, "wrist", 8)
    guide = GuidedCapture(["top/color"], BOARD, [False], Flange("arm/pose", {}, None))
    guide.shots = {name: Shot([image], [], flanges[name]) for name, image in images.items()}
    folder = guide.keep()
    fit = hand_eye_from(folder, folder / "poses.csv", BOARD, "wrist", CAMERA)
    assert difference(matrix_of(fit), TRUTH["wrist"][0])[0] < 1


def test_a_measured_latency_corrects_the_timestamps_and_outlasts_a_restart(make_rig):
    camera = 'driver = "sim"\npart = "wrist"\nwidth = 160\nheight = 120\n'
    camera += 'faults = [{ kind = "lag", ms = 70 }]'
    rig = make_rig(f'[devices.top]\n{camera}\n[devices.arm]\ndriver = "sim"\npart = "arm"')

    def measured():
        done = rig.cli("calibrate", "latency", "--seconds", 5, "--json", check=False)
        return json.loads(done.stdout)["cameras"]["top/color"]["latency_ms"]

    latency_ms = wait_for(measured, "a stretch in which the machine loses few frames", 90)
    assert latency_ms == pytest.approx(70, abs=5)
    for restart in (False, True):
        if restart:
            rig.stop()
            rig.start()
        episode = rig.take(0.3)
        for name in ("top/color", "top/depth"):
            assert episode.streams[name].spec.latency_ms == latency_ms
        # The simulated devices' clocks share their zero.
        offsets_ms = {
            name: (stream.t_ns - stream.column("device_ns")) / 1e6
            for name, stream in episode.streams.items()
        }
        moved_ms = offsets_ms["top/color"] - offsets_ms["arm/state"][0]
        assert moved_ms == pytest.approx(-latency_ms, abs=0.01)
        assert episode.attrs["calibration"]["latency"]["top/color"]["latency_ms"] == latency_ms
