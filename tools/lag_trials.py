"""Counts how often a late camera is reported within five 6 s takes of real SO-101 footage.

python -m tools.lag_trials DATA [--trials 20]
"""

import argparse
import tempfile
from pathlib import Path

import cv2

from tests.support.real_takes import lag_trial, so101_episodes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--trials", type=int, default=20)
    options = parser.parse_args()
    cv2.setNumThreads(0)
    episodes = so101_episodes(options.data)
    for late_ms in (0, 50, 66):
        with tempfile.TemporaryDirectory() as data:
            trials = [
                lag_trial(episodes, late_ms, seed, Path(data)) for seed in range(options.trials)
            ]
        for camera in ("laptop/color", "phone/color"):
            reported = sum(camera in trial for trial in trials)
            print(
                f"{camera}, {late_ms} ms late: reported in {reported} of {len(trials)}", flush=True
            )


if __name__ == "__main__":
    main()
