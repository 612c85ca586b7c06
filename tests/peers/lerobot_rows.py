"""Prints what the installed LeRobot loads from each dataset. It runs in LeRobot's own Python."""

import json
import sys
from pathlib import Path

from lerobot.datasets.lerobot_dataset import LeRobotDataset


def number_of(image):
    _, height, width = image.shape
    stripes = [image[1, height * 3 // 4, (2 * bit + 1) * width // 32] for bit in range(16)]
    return sum(int(stripe > 0.5) << bit for bit, stripe in enumerate(stripes))


def episodes_of(root):
    dataset, episodes = LeRobotDataset("local/set", root, video_backend="pyav"), {}
    for item in (dataset[index] for index in range(len(dataset.hf_dataset))):
        numbers = [int(item[key][0]) for key in ("observation.state", "action")]
        row = [*numbers, number_of(item["observation.images.top"]), item["task"]]
        episodes.setdefault(int(item["episode_index"]), []).append(row)
    return episodes


loaded = {}
for root in sorted(Path(sys.argv[1]).iterdir()):
    try:
        loaded[root.name] = episodes_of(root)
    except Exception as error:
        loaded[root.name] = repr(error)[:300]
Path(sys.argv[2]).write_text(json.dumps(loaded))
