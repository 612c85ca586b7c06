"""The CPU time of `rig classify` for episodes with three real cameras, and of a second run.

python -m tools.bench.classify DATA [--episodes 40]
"""

import argparse
import json
import os
import resource
import tempfile
from pathlib import Path

import cv2

from tests.support.exported import CAMERA, record
from tests.support.harness import run_rig

VGA = CAMERA.model_copy(update={"width": 640, "height": 480})
CAMERAS = {f"{name}/color": VGA for name in ("top", "left", "right")}


def classify(folder):
    def cpu_s():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before_s = cpu_s()
    result = json.loads(run_rig("classify", folder, "--json").stdout)
    return cpu_s() - before_s, result["encoded"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--episodes", type=int, default=40)
    options = parser.parse_args()
    frames = options.data / "curation/end_frames/cr5"
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HF_HOME"] = os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface"))
        os.environ["XDG_CACHE_HOME"], folder = scratch, Path(scratch, "data")
        for number in range(options.episodes):
            outcome, end = (("failure", "mid"), ("success", "last"))[number % 2]
            frame = cv2.imread(frames / f"episode_{number:06}_{end}.jpg", cv2.IMREAD_COLOR_RGB)
            frame = cv2.resize(frame, (VGA.width, VGA.height))
            record(folder, number, 0.75, CAMERAS, value=lambda *_, own=frame: own, outcome=outcome)
        for run in ("first", "second"):
            cpu_s, encoded = classify(folder)
            each_s = cpu_s / options.episodes
            print(f"{run} run: {encoded} encoded, {cpu_s:.1f} CPU s, {each_s:.2f} an episode")


if __name__ == "__main__":
    main()
