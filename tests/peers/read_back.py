"""Reads an export with its trainer's libraries: read_back.py FORMAT FOLDER RESULT.npz.

It runs in the peers' environments, where `rig` is not installed.
"""

import sys
from pathlib import Path

import numpy as np

CAPTURE = ("t_ns", "stream_t_ns", "repeated")


def lerobot(folder):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    dataset, episodes = LeRobotDataset("local/export", root=folder, video_backend="pyav"), {}
    keys = "observation.state", "action", *(f"capture.{key}" for key in CAPTURE)
    for index in range(len(dataset)):
        item = dataset[index]
        images = [item[key].permute(1, 2, 0).numpy() * 255 for key in dataset.meta.video_keys]
        row = [*images, *(item[key].tolist() for key in keys), item["task"]]
        episodes.setdefault(int(item["episode_index"]), []).append(row)
    return [list(zip(*rows, strict=True)) for rows in episodes.values()]


def diffusion_policy(folder):
    import av
    import zarr

    if not zarr.__version__.startswith("2."):
        sys.exit(f"Diffusion Policy reads with zarr 2, and this is {zarr.__version__}")
    root = zarr.open(str(folder / "replay_buffer.zarr"), mode="r")
    keys = "state", "action", *(f"capture_{key}" for key in CAPTURE)
    ends, episodes = root["meta/episode_ends"][:], []
    # Its loader gives a row the first frame in that row's window of time.
    dt = root["data/timestamp"][1] - root["data/timestamp"][0]
    for number, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
        films = []
        for path in sorted(folder.glob(f"videos/{number}/*.mp4")):
            film = []
            with av.open(str(path)) as container:
                for frame in container.decode(video=0):
                    due = int(frame.time / dt + 1e-5) + 1 - len(film)
                    film += [frame.to_ndarray(format="rgb24")] * due
            films.append(film)
        episodes.append([*films, *(root["data"][key][start:end] for key in keys)])
    return episodes


if __name__ == "__main__":
    form, folder, result = sys.argv[1:]
    read = diffusion_policy if form == "diffusion-policy" else lerobot
    episodes = [[np.array(column) for column in episode] for episode in read(Path(folder))]
    arrays = {f"{n} {k}": array for n, each in enumerate(episodes) for k, array in enumerate(each)}
    np.savez(result, **arrays)
