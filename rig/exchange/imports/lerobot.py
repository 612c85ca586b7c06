"""LeRobot datasets, with every feature that an episode can hold."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from rig.errors import RigError
from rig.exchange.imports.take import Beat, Listing, Take, decoded, stated_columns
from rig.exchange.inside import inside
from rig.exchange.lerobot_source import Dataset, Episode

_BOOKKEEPING = {"timestamp", "frame_index", "episode_index", "index", "task_index"}
_CHANNELS = {"state": "state", "action": "command", "actions": "command"}
_JOINTS = re.compile(r"(.*[._])?(qpos|joints?([._](pos|positions?|state))?)")


def list_episodes(root: Path) -> Listing:
    dataset = Dataset(root)
    entries = dataset.entries()
    files = () if dataset.is_v3 else dataset.root.glob("data/*/episode_*.parquet")
    unlisted = (int(it[1]) for path in files if (it := re.fullmatch(r"episode_(\d+)", path.stem)))
    numbers = {*entries, *unlisted}
    if not dataset.is_v3 or len(numbers) < dataset.info.total_episodes:
        numbers |= set(range(dataset.info.total_episodes))
    tasks, episodes, absent = _tasks(dataset), {}, []
    for number in sorted(numbers):
        entry = entries.get(number, {})
        if _is_there(dataset, number, entry):
            episodes[f"episode_{number:06d}"] = number, entry, {} if entry.get("tasks") else tasks
        else:
            absent.append(number)
    lack = f"{len(absent)} of the {len(numbers)} episodes that it lists are missing"
    return Listing(episodes, [f"{lack}: {_ranges(absent)}"] if absent else [])


def _is_there(dataset: Dataset, number: int, entry: dict[str, Any]) -> bool:
    if dataset.is_v3 and not entry:
        return False
    with dataset.explained("meta"):
        try:
            return dataset.locate(dataset.info.data_path, number, entry, "data").is_file()
        except RigError:  # it leads outside, and reading it will say so
            return True


def _tasks(dataset: Dataset) -> dict[int, str]:
    path = dataset.root / "meta" / ("tasks.parquet" if dataset.is_v3 else "tasks.jsonl")
    with dataset.explained(path):
        rows = dataset.records(path) if path.is_file() else []
        # v3.0 keeps the text as the index of a pandas table.
        return {it["task_index"]: it.get("task") or it.get("__index_level_0__", "") for it in rows}


def _ranges(numbers: list[int]) -> str:
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


@contextmanager
def read(root: Path, where: Any, rate_hz: float | None) -> Iterator[Take]:
    number, entry, tasks = where
    dataset = Dataset(root)
    episode, info = dataset.episode(number, entry), dataset.info
    rows = episode.rows
    said = entry.get("tasks")
    if not said and "task_index" in rows.column_names:
        said = [tasks.get(it) for it in rows["task_index"].unique().to_pylist()]
    task = said if isinstance(said, str) else "; ".join(map(str, filter(None, said or ()))) or None
    take = Take(info.fps, number, attrs={"task": task, "instruction": task})
    take.attrs["robot"], beat = info.robot_type, take.stamped(episode.times_ns)
    if entry.get("length", len(rows)) != len(rows):
        take.missing.append(f"it has {len(rows)} rows, and is listed with {entry['length']}")

    for key, feature in info.features.items():
        name = re.sub(r"^observations?\.(images?\.)?", "", key)
        if key in _BOOKKEEPING or key.startswith("capture."):
            continue
        if any(value for flag, value in (feature.info or {}).items() if "is_depth_map" in flag):
            take.leave_out(key, "its depth is stored as pictures, not as readings")
        elif feature.dtype == "video":
            _add_video(take, episode, key, name, beat)
        elif key not in rows.column_names:
            take.missing.append(f"the column {key} is missing")
        elif feature.dtype == "image":
            _add_pictures(take, episode, key, name, beat)
        else:
            values = np.array(rows[key].to_pylist())
            if feature.dtype.startswith("float"):  # an empty cell becomes NaN
                values = values.astype(np.float64)
            take.add_numbers(
                key,
                f"robot/{_CHANNELS.get(name, name)}",
                beat,
                values,
                kind="joints" if name in _CHANNELS or _JOINTS.fullmatch(name) else "vector",
                **stated_columns(feature.columns(), feature.units, values[0].size),
            )
            if key == "next.success" and values.any():  # all false may only mean never filled in
                take.outcome = "success"
    if any(key.startswith("capture.") for key in info.features):
        take.leave_out("capture.*", "copy the recorded episodes to keep their true times")
    yield take


def _add_video(take: Take, episode: Episode, key: str, camera: str, beat: Beat) -> None:
    if not episode.video_path(key).is_file():
        take.missing.append(f"the video of {key} is missing")
        return
    video, frames = episode.video(key), np.array(episode.rows["frame_index"].to_pylist()).ravel()
    # Where rows were cut out and the video was not, each row still names its frame.
    if not len(frames) < frames[-1] + 1 <= len(video) or frames[0] < 0:
        beat = take.fitted(key, beat, len(video))
        frames = np.arange(len(beat.t_ns))
    take.add_video(key, camera, beat, video, frames.tolist())


def _add_pictures(take: Take, episode: Episode, key: str, camera: str, beat: Beat) -> None:
    def files() -> Iterator[bytes]:
        for cell in episode.rows[key]:
            picture = cell.as_py()
            yield picture["bytes"] or inside(episode.dataset.root, picture["path"]).read_bytes()

    first = decoded(next(files()), cv2.IMREAD_ANYDEPTH)
    if first.dtype != np.uint8:
        take.leave_out(key, "it is depth with no stated scale")
        return
    for content in files():
        take.content.update(content)
    frames = (cv2.cvtColor(decoded(it), cv2.COLOR_BGR2RGB) for it in files())
    take.add_images(key, camera, beat, frames, first.shape)
