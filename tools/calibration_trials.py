"""Measures calibration on rendered views (`hand-eye`, `drift`, `speed`) or a `live` rig."""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from rig.calibration.annotate import annotate
from rig.calibration.board_detection import detect_mean
from rig.calibration.drift import attribute, compare
from rig.calibration.poses import floats
from rig.calibration.results import Mount
from rig.cli.demo import running_rig
from rig.control.client import ask
from tests.support.boards import (
    BOARD,
    CAMERA,
    FRAMES,
    detection,
    drift_trial,
    frames_of,
    hand_eye_trial,
    place,
)


def measure_hand_eye(trials: int) -> None:
    mounts: tuple[Mount, ...] = ("wrist", "fixed")
    for mount in mounts:
        errors = floats([hand_eye_trial(seed, mount) for seed in range(trials)])
        for label, (mm, degrees) in ("median", np.median(errors, 0)), ("worst", errors.max(0)):
            print(f"{mount}, {label} of {trials}: {mm:.2f} mm, {degrees:.3f} degrees")


def measure_drift(trials: int) -> None:
    results = [drift_trial(seed) for seed in range(trials)]
    for name in results[0]:
        drifts = [result[name] for result in results]
        print(name, dict(Counter(drift.verdict for drift in drifts)))
        for key in ("displacement_mm", "rotation_deg", "floor_mm", "floor_deg"):
            low, middle, high = np.percentile(
                [getattr(drift, key) for drift in drifts], (0, 50, 100)
            )
            print(f"  {key}: {low:.3f} to {high:.3f}, median {middle:.3f}")


def measure_speed(trials: int) -> None:
    random, took_s = np.random.default_rng(0), []
    placed = {name: place(random) for name in ("top", "side", "wrist")}
    baselines = {name: detection(at, random) for name, at in placed.items()}
    frames = {
        name: [np.dstack([f] * 3) for f in frames_of(at, random)] for name, at in placed.items()
    }
    for _ in range(trials):
        start_s = time.perf_counter()
        seen = {name: detect_mean(BOARD, CAMERA, frames[name]) for name in placed}
        drifts = attribute({name: compare(CAMERA, baselines[name], seen[name]) for name in placed})
        for name, drift in drifts.items():
            annotate(frames[name][-1], name, baselines[name], seen[name], drift)
        took_s.append(time.perf_counter() - start_s)
    print(f"3 cameras x {FRAMES} frames: median {np.median(took_s):.2f} s, max {max(took_s):.2f} s")


def measure_live(trials: int) -> None:
    """On the demo's rig: the whole check, a bump, and the lag before and after its correction."""

    def lags(apply: bool) -> str:
        found = ask(config, "calibration_latency", 60, apply=apply)["cameras"]
        return ", ".join(f"{name} {lag['lag_ms']} ms" for name, lag in found.items())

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
