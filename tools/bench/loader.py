"""Shuffled steps through PyTorch's DataLoader: `rig.Dataset` beside LeRobot's, on the same frames.

    python -m tools.bench.loader FRAMES.npy [--episodes 4] [--workers 2]

Needs a Python that has both, and torchcodec. LeRobot writes its dataset with the tuned settings.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from lerobot.configs.video import RGBEncoderConfig
from lerobot.datasets import LeRobotDataset
from torch.utils.data import DataLoader, IterableDataset

import rig
from rig.episode.h264 import Encoder, to_i420
from tools.bench.export import store

SECONDS, FPS, CAMERAS = 15, 30, ("top", "left", "right")
BATCH_STEPS, CHUNK_STEPS = 32, 16


def datasets(frames: Any, episodes: int, folder: Path) -> dict[str, Any]:
    video = {"dtype": "video", "shape": frames.shape[1:], "names": ["height", "width", "channels"]}
    joints = {"dtype": "float32", "shape": (14,), "names": None}
    images = [f"observation.images.{camera}" for camera in CAMERAS]
    numbers = dict.fromkeys(["observation.state", "action"], np.zeros(14, np.float32))
    theirs = LeRobotDataset.create(
        "local/bench",
        FPS,
        root=folder / "lerobot",
        features=dict.fromkeys(images, video) | dict.fromkeys(numbers, joints),
        rgb_encoder=RGBEncoderConfig(vcodec="h264", preset="ultrafast", crf=23),
        image_writer_threads=4,
    )
    for episode in range(episodes):
        shown = [frames[(episode * SECONDS * FPS + n) % len(frames)] for n in range(SECONDS * FPS)]
        encoder = Encoder(frames.shape[2], frames.shape[1], FPS)
        packets = [encoder.encode(to_i420(frame)) for frame in shown]
        store(folder / "rig", time.time_ns(), SECONDS, packets)
        for frame in shown:
            theirs.add_frame(dict.fromkeys(images, np.array(frame)) | numbers | {"task": "bench"})
        theirs.save_episode()
    theirs.finalize()
    chunk = range(CHUNK_STEPS)
    windows = {f"{camera}/color": [-1, 0] for camera in CAMERAS}
    windows |= {"arm/state": [-1, 0], "arm/command": chunk}
    deltas = {key: [-1 / FPS, 0] for key in [*images, "observation.state"]}
    deltas["action"] = [step / FPS for step in chunk]
    made = {}
    for name, ours, delta_timestamps in (("steps", None, None), ("windows", windows, deltas)):
        dataset = rig.Dataset(folder / "rig", windows=ours)
        made[f"{name}, rig shuffled"] = dataset.shuffled()
        made[f"{name}, rig by index"] = dataset
        for pixels in ("float32", "uint8"):
            made[f"{name}, LeRobot as {pixels}"] = LeRobotDataset(
                "local/bench",
                root=folder / "lerobot",
                delta_timestamps=delta_timestamps,
                video_backend="torchcodec",
                return_uint8=pixels == "uint8",
            )
    return made


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frames", type=Path)
    parser.add_argument("--episodes", type=int, default=4)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        frames = np.load(options.frames, mmap_mode="r")
        for name, dataset in datasets(frames, options.episodes, Path(folder)).items():
            before = os.times()
            shuffle = not isinstance(dataset, IterableDataset)
            for _ in DataLoader(
                dataset,
                BATCH_STEPS,
                shuffle,
                num_workers=options.workers,
                multiprocessing_context="fork",
            ):
                pass
            after = os.times()  # the workers have ended, so their time is counted
            cpu_s, wall_s = sum(after[:4]) - sum(before[:4]), after.elapsed - before.elapsed
            print(
                f"{name}: {1e3 * cpu_s / len(dataset):.2f} CPU ms a step, "
                f"{len(dataset) / wall_s:.0f} steps a second"
            )


if __name__ == "__main__":
    main()
