"""Merges, depth, appends and corrections in the real LeRobot. `.ci/peers` runs this."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from rig.drivers.feetech import SO_JOINTS
from rig.streams import StreamSpec
from tests.exchange.test_export_images import DEPTH
from tests.exchange.test_export_labels import HUMAN, SPANS_S, rollout, steps_of
from tests.peers.test_trainers import pytestmark, run_peer, train  # noqa: F401
from tests.support.exported import CAMERA, RIG, record, value_of
from tests.support.harness import number_of, numbered_frame, run_rig

FRONT, FRONT_DEPTH = "observation.images.front", "observation.images.front_depth"
THEIR_ROWS = 20


def lerobot(tmp_path, *jobs):
    """Returns what the last job, `read FOLDER`, has read."""
    script = Path(__file__).with_name("with_lerobot.py")
    run_peer("lerobot-v3", tmp_path, script, " then ".join(jobs), "read.npz")
    with np.load(tmp_path / "read.npz") as saved:
        return dict(saved)


def numbers(images):
    return [number_of(image.transpose(1, 2, 0) * 255) for image in images]


def depth_mm(number):
    return (700 + 9 * number + np.add.outer(range(96), range(128))).astype(np.uint16)


@pytest.mark.parametrize(("codec", "has_depth"), [("libsvtav1", 0), ("h264", 1), ("hevc", 0)])
def test_lerobots_own_dataset_merges_with_new_takes(tmp_path, codec, has_depth):
    rows = np.arange(500, 500 + THEIR_ROWS)
    degrees = np.float32(np.add.outer(rows / 4, range(6)))
    theirs = {"action": degrees, "observation.state": degrees}
    theirs[FRONT] = [numbered_frame(row, 128, 96) for row in rows]
    theirs |= {FRONT_DEPTH: [depth_mm(row)[..., None] for row in rows]} if has_depth else {}
    np.savez(tmp_path / "theirs.npz", motors=[f"{name}.pos" for name in SO_JOINTS], **theirs)
    lerobot(tmp_path, f"record theirs {codec} theirs.npz", "read theirs")

    # Ours has another camera, size, unit and order of joints.
    joints = StreamSpec(kind="joints", names=SO_JOINTS[::-1], unit="rad", rate_hz=100, role="state")
    joints = joints.model_copy(update={"unit": ["%"] + ["rad"] * 5})
    specs = {
        "top/color": CAMERA.model_copy(update={"width": 256, "height": 192}),
        "top/depth": DEPTH.model_copy(update={"width": 128, "height": 96}),
        "arm/state": joints,
        "arm/command": joints.model_copy(update={"role": "command"}),
    }

    def value(spec, number):
        if spec.kind == "joints":
            return np.array([50, *np.radians(number + np.arange(5))[::-1]])
        return depth_mm(number) if spec.kind == "depth" else value_of(spec, number)

    takes = [record(tmp_path / "data", minute, 0.7, specs, value=value) for minute in range(2)]
    like = "--like", tmp_path / "theirs", "--rename", "top=front"
    run_rig("export", tmp_path / "data", "--out", tmp_path / "ours", *like)
    read = lerobot(tmp_path, "merge first ours theirs", "merge out theirs ours", "read out")
    backwards = lerobot(tmp_path, "read first")

    def shown(name):
        return [n for e in takes for n in e.streams[name].column("seq")[e.steps.index(name)]]

    for merged in (read, {key: np.roll(own, THEIR_ROWS, 0) for key, own in backwards.items()}):
        assert numbers(merged[FRONT]) == [*rows, *shown("top/color")]
        assert merged["task"].tolist() == ["sort"] * THEIR_ROWS + ["stack"] * 42
        ours = [[*(number + np.arange(5)), 50] for number in shown("arm/state")]
        assert merged["observation.state"] == pytest.approx(np.array([*degrees, *ours]))
        if has_depth:
            true_m = np.array([depth_mm(number) for number in (*rows, *shown("top/depth"))]) / 1000
            error_m = json.loads((tmp_path / "ours/manifest.json").read_text())["depth_error_m"]
            errors_m = np.abs(merged[FRONT_DEPTH][:, 0] - true_m)
            assert errors_m[THEIR_ROWS:].max() <= error_m < 0.001
            assert errors_m.max() < 0.002
    if codec == "libsvtav1":
        train("lerobot-v3", "lerobot_train", tmp_path)


def test_real_depth_loads_within_the_stated_error(shared_data, tmp_path):
    paths = sorted((shared_data / "depth/tronphan_seq").rglob("*.png"))
    frames = np.array([cv2.imread(path, cv2.IMREAD_UNCHANGED) for path in paths])

    def value(spec, number):
        return frames[number] if spec.kind == "depth" else value_of(spec, number)

    specs = RIG | {"top/depth": DEPTH.model_copy(update={"width": 640, "height": 480})}
    episode = record(tmp_path / "data", specs=specs, value=value)
    options = "--format", "lerobot-v3", "--depth", "--json"
    said = run_rig("export", tmp_path / "data", "--out", tmp_path / "out", *options).stdout
    read_m = lerobot(tmp_path, "read out")["observation.images.top_depth"][:, 0]
    true_m = frames[episode.steps.index("top/depth")] / 1000
    errors_m, stated_m = np.abs(read_m - true_m), json.loads(said)["depth_error_m"]
    print(
        f"stated {stated_m} m; largest {errors_m.max():.5f}, mean {errors_m[true_m > 0].mean():.5f}"
    )
    assert 0.9 * stated_m < errors_m.max() <= stated_m
    assert ((read_m == 0) == (true_m == 0)).all()


def test_appended_corrections_load_with_exactly_their_rows(tmp_path):
    data = tmp_path / "data"
    episode, options = rollout(data), ("--corrections", "--lead-in", "0.1", "--append")
    run_rig("export", data, "--format", "lerobot-v3", "--out", tmp_path / "out", *options)
    start_ns = episode.metadata.start_ns + 60 * 10**9
    span = {"start_ns": start_ns + 10**8, "stop_ns": start_ns + 5 * 10**8}
    later = record(data, 1, source="policy", labels=[("interventions", [span])])
    run_rig("export", data, "--out", tmp_path / "out", *options)
    read = lerobot(tmp_path, "read out")

    parts = [(episode, steps_of(episode, start_s - 0.1, stop_s)) for start_s, stop_s in SPANS_S]
    for number, (source, steps) in enumerate([*parts, (later, steps_of(later, 60, 60.5))]):
        own = {key: column[read["episode_index"] == number] for key, column in read.items()}
        assert own["capture.t_ns"].tolist() == source.steps.t_ns[steps].tolist()
        frames = source.streams["top/color"].column("seq")[source.steps.index("top/color")[steps]]
        assert numbers(own["observation.images.top"]) == frames.tolist()
        assert own["intervention"].tolist() == [False] * 3 + [True] * (len(steps) - 3)
        assert source is later or ((own["action"][:, 0] > HUMAN) == own["intervention"]).all()
    train("lerobot-v3", "lerobot_train", tmp_path)
