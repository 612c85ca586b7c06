"""Jobs for the real LeRobot: with_lerobot.py JOB ARGUMENT...

It runs in LeRobot's environment, where `rig` is not installed.
"""

import sys
from pathlib import Path

import numpy as np
from lerobot.configs.video import RGBEncoderConfig
from lerobot.datasets.dataset_tools import merge_datasets
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.utils.feature_utils import hw_to_dataset_features


def _open(folder):
    return LeRobotDataset("local/set", root=folder, video_backend="pyav", depth_output_unit="m")


def record(folder, codec, source):
    """Records the arrays of `source`, with the features that `lerobot-record` would declare."""
    arrays = dict(np.load(source))
    motors = dict.fromkeys(arrays.pop("motors").tolist(), float)
    cameras = {key.split(".")[-1]: own.shape[1:] for key, own in arrays.items() if own.ndim == 4}
    features = hw_to_dataset_features(motors, "action")
    features |= hw_to_dataset_features(motors | cameras, "observation")
    dataset = LeRobotDataset.create(
        "local/set", 30, root=folder, robot_type="so101_follower", features=features,
        rgb_encoder=RGBEncoderConfig(vcodec=codec),
    )  # fmt: skip
    for row in zip(*arrays.values(), strict=True):
        dataset.add_frame(dict(zip(arrays, row, strict=True)) | {"task": "sort"})
    dataset.save_episode(parallel_encoding=False)
    dataset.finalize()


def merge(folder, *parts):
    merge_datasets(list(map(_open, parts)), "local/set", output_dir=Path(folder))


def read(folder, result):
    """Saves each feature of all rows."""
    dataset = _open(folder)
    items = [dataset[index] for index in range(len(dataset))]
    np.savez(result, **{key: np.array([item[key] for item in items]) for key in items[0]})


if __name__ == "__main__":
    for job in " ".join(sys.argv[1:]).split(" then "):  # LeRobot is slow to import
        name, *arguments = job.split()
        globals()[name](*arguments)
