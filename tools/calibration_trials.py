"""Measures calibration on rendered views (`hand-eye`, `drift`, `speed`) or a `live` rig."""

import argparse
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rig.calibration.annotate import annotate
from rig.calibration.board import Board, parse_board
from rig.calibration.board_detection import BoardDetection, sight
from rig.calibration.camera import Intrinsics
from rig.calibration.chain import Mount
from rig.calibration.detect import Image, detect
from rig.calibration.drift import Drift, attribute, compare
from rig.calibration.hand_eye import fit_hand_eye
from rig.calibration.poses import Floats, difference, floats, from_vector, inverse
from rig.calibration.render import expose, render
from rig.cli.demo import running_rig
from rig.control.client import ask

BOARD = parse_board("charuco:5x7:30:22:4X4_50")
CAMERA = Intrinsics(640, 480, 612, 610, 324, 236, (-0.12, 0.08, 0.001, -0.0008, 0))
DISTANCE_M = 0.6
FRAMES = 15
# holder_from_camera and carrier_from_board
TRUTH = {
    "wrist": (from_vector([0.2, -0.1, 1.5, 0.05, -0.03, 0.06]), from_vector([3, 0, 0, 0.4, 0, 0])),
    "fixed": (from_vector([2, 1, -0.4, 0.8, 0.2, 0.5]), from_vector([0.1, 0.3, 2, 0.02, 0, 0.1])),
}


def place(random: np.random.Generator, board: Board = BOARD, roll_deg: float = 60) -> Floats:
    """camera_from_board, anywhere in the image, about 0.6 m away and tilted up to 35 degrees."""
    tilt = np.radians(random.uniform(-35, 35, 2))
    centre_m = random.uniform((-0.16, -0.09, -0.05), (0.16, 0.09, 0.05)) + np.eye(3)[2] * DISTANCE_M
    roll = from_vector([0, 0, np.radians(random.uniform(-roll_deg, roll_deg)), 0, 0, 0])
    centred = from_vector([0, 0, 0, *-board.points_m.mean(axis=0)])
    return from_vector([*tilt, 0, *centre_m]) @ roll @ centred


def flange_for(camera_from_board: Floats, mount: Mount) -> Floats:
    holder_from_camera, carrier_from_board = TRUTH[mount]
    link = carrier_from_board @ inverse(holder_from_camera @ camera_from_board)
    return link if mount == "wrist" else inverse(link)


def photograph(
    seed: int, mount: Mount, count: int = 25
) -> tuple[dict[str, Image], dict[str, Floats]]:
    random = np.random.default_rng(seed)
    placed = {f"{index:03}.png": place(random) for index in range(count)}
    images = {name: expose(render(BOARD, CAMERA, at), random) for name, at in placed.items()}
    return images, {name: flange_for(at, mount) for name, at in placed.items()}


def hand_eye_trial(seed: int, mount: Mount) -> tuple[float, float]:
    """The error in mm and degrees, with the intrinsics estimated from the same views."""
    images, flanges = photograph(seed, mount)
    views = {name: view for name, image in images.items() if (view := detect(BOARD, image))}
    return difference(fit_hand_eye(views, flanges, mount).holder_from_camera, TRUTH[mount][0])


def film(camera_from_board: Floats, random: np.random.Generator) -> Iterator[Image]:
    """One morning's frames; light and focus differ from day to day."""
    light = render(BOARD, CAMERA, camera_from_board, blur_px=random.uniform(0.6, 1.0))
    gain = random.uniform(0.7, 1.1)
    return (expose(light, random, gain=gain) for _ in range(FRAMES))


def morning(camera_from_board: Floats, random: np.random.Generator) -> BoardDetection:
    if not (seen := sight(BOARD, CAMERA, film(camera_from_board, random))):
        raise RuntimeError("the rendered board was not found")
    return seen


def drift_trial(seed: int) -> dict[str, Drift]:
    random = np.random.default_rng(seed)
    placed = place(random)
    direction, axis = (each / np.linalg.norm(each) for each in random.normal(size=(2, 3)))
    if seed % 4 == 0:  # a roll, the turn that moves the points least
        axis = floats([0, 0, 1])
    motions = {
        "unmoved": np.zeros(6),
        "4 mm": np.append(np.zeros(3), 0.004 * direction),
        "0.5 degrees": np.append(np.radians(0.5) * axis, np.zeros(3)),
    }
    baseline = morning(placed, random)
    return {
        name: compare(CAMERA, baseline, morning(from_vector(motion) @ placed, random))
        for name, motion in motions.items()
    }


def measure_hand_eye(trials: int) -> None:
    mounts: tuple[Mount, ...] = ("wrist", "fixed")
    for mount in mounts:
        errors = floats([hand_eye_trial(seed, mount) for seed in range(trials)])
        for label, (mm, degrees) in ("median", np.median(errors, 0)), ("worst", errors.max(0)):
            print(f"{mount}, {label} of {trials}: {mm:.2f} mm, {degrees:.3f} degrees")


def measure_drift(trials: int) -> None:
    results = [drift_trial(seed) for seed in range(trials)]
    for name in results[0]:
        drifts = [result[name].to_dict() for result in results]
        print(name, dict(Counter(drift["verdict"] for drift in drifts)))
        for key in ("displacement_mm", "rotation_deg", "floor_mm", "floor_deg"):
            low, middle, high = np.percentile([drift[key] for drift in drifts], (0, 50, 100))
            print(f"  {key}: {low:.3f} to {high:.3f}, median {middle:.3f}")


def measure_speed(trials: int) -> None:
    random, took_s = np.random.default_rng(0), []
    placed = {name: place(random) for name in ("top", "side", "wrist")}
    baselines = {name: morning(at, random) for name, at in placed.items()}
    frames = {name: [np.dstack([f] * 3) for f in film(at, random)] for name, at in placed.items()}
    for _ in range(trials):
        start_s = time.perf_counter()
        seen = {name: sight(BOARD, CAMERA, frames[name]) for name in placed}
        drifts = attribute({name: compare(CAMERA, baselines[name], seen[name]) for name in placed})
        for name, drift in drifts.items():
            annotate(frames[name][-1], name, baselines[name], seen[name], drift)
        took_s.append(time.perf_counter() - start_s)
    print(f"3 cameras x {FRAMES} frames: median {np.median(took_s):.2f} s, max {max(took_s):.2f} s")


def measure_live(trials: int) -> None:
    """On the demo's rig: the whole check, a bump, and the lag before and after its correction."""

    def lags(apply: bool) -> str:
        found = ask(config, "calibration_latency", 60, apply=apply)["cameras"]
        return ", ".join(f"{name} {it['lag_ms']} ms" for name, it in found.items())

    def wait_until(state: str) -> None:
        while ask(config, "status")["calibration"]["state"] != state:
            time.sleep(0.05)

    with tempfile.TemporaryDirectory() as folder, running_rig(Path(folder)) as config:
        for trial in range(1, trials + 1):
            began_s, check = time.perf_counter(), ask(config, "calibration_check", 60)
            took_s = time.perf_counter() - began_s
            print(f"check: {check['verdict']} in {took_s:.2f} s, computing {check['compute_s']} s")
            began_s = time.perf_counter()
            ask(config, "inject", device="overhead", fault={"kind": "bump", "mm": 6})
            wait_until("failed")
            print(f"a bump was found after {time.perf_counter() - began_s:.2f} s")
            for device, lag_ms in ("overhead", 40 + 10 * trial), ("wrist", 20 * trial):
                ask(config, "inject", device=device, fault={"kind": "clear"})
                ask(config, "inject", device=device, fault={"kind": "lag", "ms": lag_ms})
            print(f"lag before: {lags(apply=True)}; after: {lags(apply=False)}", flush=True)


if __name__ == "__main__":
    measures = {
        "hand-eye": (measure_hand_eye, 20),
        "drift": (measure_drift, 200),
        "speed": (measure_speed, 5),
        "live": (measure_live, 3),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=measures)
    parser.add_argument("--trials", type=int)
    arguments = parser.parse_args()
    measure, default_trials = measures[arguments.what]
    measure(arguments.trials or default_trials)
