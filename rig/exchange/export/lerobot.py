"""LeRobot datasets, v3.0 and v2.1. Both get one table and one video a camera for each episode."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from rig.catalog.episode import Episode
from rig.exchange.export import stats
from rig.exchange.export.filmed import read_filmed, write_filmed
from rig.exchange.export.layout import Layout, flat_name
from rig.exchange.export.lerobot_names import replay_notes
from rig.exchange.export.manifest import Counts, EpisodeEntry
from rig.exchange.export.options import Options
from rig.exchange.export.parts import Order, Part
from rig.exchange.export.rows import Arrays, build_rows
from rig.exchange.export.staging import Staging, write_json
from rig.exchange.export.video import coded_size

_CHUNK_FILES = 1000
_QUANTILE_ROWS = 500_000
_EXACT_UNTIL_S = 1024  # beyond this, float32 times are coarser than LeRobot's tolerance
_PATHS = {
    "v3.0": {
        "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
        "video_path": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
    },
    "v2.1": {
        "data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "video_path": (
            "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
        ),
    },
}


def _vector_key(vector: str) -> str:
    # Any other key under `observation.` would become an input of the policy.
    return {"state": "observation.state", "action": "action"}.get(vector, f"extra.{vector}")


def _video_key(camera: str) -> str:
    return f"observation.images.{camera}"


def write_episode(episode: Episode, order: Order) -> Counts:
    rows = build_rows(episode, order.layout)
    colours = {
        camera: stats.colour_shares(episode.streams[name], rows.samples[name])
        for name, camera in order.layout.images("color").items()
    }
    return write_filmed(episode, order, rows, colours)


def _arrow(column: NDArray[Any]) -> Any:
    values, width = pa.array(column.ravel()), column[0].size
    # LeRobot declares a feature of shape [1] as a scalar.
    return values if width == 1 else pa.FixedSizeListArray.from_arrays(values, width)


def _features(layout: Layout, columns: Arrays, fps: float) -> dict[str, Any]:
    features: dict[str, Any] = {}
    for key, column in columns.items():
        names = list(layout.specs) if key.startswith("capture.stream_") else None
        features[key] = {"dtype": column.dtype.name, "shape": [column[0].size], "names": names}
    for vector in layout.vectors:
        features[_vector_key(vector)] |= msgspec.to_builtins(layout.describe(vector))
    for name, camera in layout.images("color").items():
        width, height = coded_size(layout.specs[name])
        video = {"height": height, "width": width, "codec": "h264", "pix_fmt": "yuv420p"}
        video |= {"is_depth_map": False, "fps": fps, "channels": 3}
        features[_video_key(camera)] = {
            "dtype": "video",
            "shape": [height, width, 3],
            "names": ["height", "width", "channels"],
            "info": {f"video.{key}": value for key, value in video.items()} | {"has_audio": False},
        }
    return features


class _Statistics:
    """Gathers a dataset's statistics, episode by episode."""

    def __init__(self, total_rows: int) -> None:
        self._rows, self._stride = total_rows, -(-total_rows // _QUANTILE_ROWS)
        self._episodes: dict[str, list[stats.Stats]] = defaultdict(list)
        self._sample: dict[str, list[NDArray[Any]]] = defaultdict(list)
        self._colours: dict[str, NDArray[np.float64]] = defaultdict(lambda: np.zeros((3, 256)))

    def add(self, columns: Arrays, colours: Arrays) -> dict[str, Any]:
        """Returns the episode's own."""
        own, rows = {}, len(columns["index"])
        for key, column in columns.items():
            own[key] = stats.of_numbers(column)
            self._episodes[key].append(own[key])
            self._sample[key].append(column[columns["index"] % self._stride == 0])
        for camera, shares in colours.items():
            own[_video_key(camera)] = stats.of_colours(shares, rows)
            self._colours[_video_key(camera)] += shares * rows / self._rows
        return stats.as_lists(own)

    def total(self) -> dict[str, Any]:
        numbers = {
            key: stats.pooled(episodes, np.concatenate(self._sample[key]))
            for key, episodes in self._episodes.items()
        }
        colours = {key: stats.of_colours(it, self._rows) for key, it in self._colours.items()}
        return stats.as_lists(numbers | colours)


def merge(parts: list[Part], options: Options, layout: Layout, staging: Staging) -> None:
    release = "v3.0" if options.format == "lerobot-v3" else "v2.1"
    paths, cameras = _PATHS[release], list(layout.images("color").values())
    fps = int(layout.rate_hz) if layout.rate_hz % 1 == 0 else layout.rate_hz
    total_rows = sum(part.entry.rows for part in parts)
    statistics, first_row = _Statistics(total_rows), 0
    tasks: dict[str, int] = {}
    episodes = []
    for number, part in enumerate(parts):
        (vectors, capture, colours), rows = read_filmed(part), np.arange(part.entry.rows)
        task = part.entry.instruction or ""
        columns: Arrays = {_vector_key(key): column for key, column in vectors.items()} | {
            "timestamp": (rows / fps).astype(np.float32),
            "frame_index": rows,
            "episode_index": np.full_like(rows, number),
            "index": first_row + rows,
            "task_index": np.full_like(rows, tasks.setdefault(task, len(tasks))),
        }
        entry = {"episode_index": number, "tasks": [task], "length": len(rows)}
        episodes.append(entry | {"stats": statistics.add(columns, colours)})
        columns |= {f"capture.{key}": column for key, column in capture.items()}
        first_row += len(rows)

        chunk, file = divmod(number, _CHUNK_FILES)
        place = {"chunk_index": chunk, "file_index": file}
        place |= {"episode_chunk": chunk, "episode_index": number}
        table = pa.table({key: _arrow(column) for key, column in columns.items()})
        pq.write_table(table, staging.path(paths["data_path"].format(**place)))
        for camera in cameras:
            name = paths["video_path"].format(video_key=_video_key(camera), **place)
            staging.adopt(part, f"{camera}.mp4", name)

    info = {
        "codebase_version": release,
        "robot_type": layout.robot,
        "total_episodes": len(parts),
        "total_frames": total_rows,
        "total_tasks": len(tasks),
        "chunks_size": _CHUNK_FILES,
        "fps": fps,
        "splits": {"train": f"0:{len(parts)}"},
        **paths,
        "features": _features(layout, columns, fps),
    }
    if release == "v3.0":
        info |= {"data_files_size_in_mb": 100, "video_files_size_in_mb": 200}
        _write_v3_tables(episodes, list(tasks), cameras, fps, staging)
    else:
        info |= {"total_videos": len(parts) * len(cameras), "total_chunks": chunk + 1}
        _write_v2_lines(episodes, list(tasks), staging)
        write_json(staging.path("meta/modality.json"), _modality(layout))
    write_json(staging.path("meta/stats.json"), statistics.total())
    write_json(staging.path("meta/info.json"), info)


def _write_v3_tables(
    episodes: list[dict[str, Any]],
    tasks: list[str],
    cameras: list[str],
    fps: float,
    staging: Staging,
) -> None:
    entries, first_row = [], 0
    for episode in episodes:
        chunk, file = divmod(episode["episode_index"], _CHUNK_FILES)
        place = {"chunk_index": chunk, "file_index": file}
        span = {"from_timestamp": 0.0, "to_timestamp": episode["length"] / fps}
        groups = {
            "data": place,
            **{f"videos/{_video_key(camera)}": place | span for camera in cameras},
            **{f"stats/{key}": each for key, each in episode.pop("stats").items()},
            "meta/episodes": {"chunk_index": 0, "file_index": 0},
        }
        entries.append(
            episode
            | {"dataset_from_index": first_row, "dataset_to_index": first_row + episode["length"]}
            | {f"{group}/{key}": it for group, each in groups.items() for key, it in each.items()}
        )
        first_row += episode["length"]
    path = staging.path("meta/episodes/chunk-000/file-000.parquet")
    pq.write_table(pa.Table.from_pylist(entries), path)

    # LeRobot reads this with pandas, and takes a task's text from the index.
    kinds = {"task_index": ("int64", "int64"), "task": ("unicode", "object")}
    pandas = {
        "index_columns": ["task"],
        "column_indexes": [],
        "columns": [
            {"name": n, "field_name": n, "pandas_type": p, "numpy_type": t, "metadata": None}
            for n, (p, t) in kinds.items()
        ],
    }
    table = pa.table({"task_index": list(range(len(tasks))), "task": tasks})
    table = table.replace_schema_metadata({"pandas": json.dumps(pandas)})
    pq.write_table(table, staging.path("meta/tasks.parquet"))


def _write_v2_lines(episodes: list[dict[str, Any]], tasks: list[str], staging: Staging) -> None:
    def write(name: str, entries: Iterable[dict[str, Any]]) -> None:
        with staging.path(f"meta/{name}.jsonl").open("w") as file:
            file.writelines(json.dumps(entry) + "\n" for entry in entries)

    write("tasks", ({"task_index": number, "task": task} for number, task in enumerate(tasks)))
    write(
        "episodes_stats",
        ({"episode_index": it["episode_index"], "stats": it.pop("stats")} for it in episodes),
    )
    write("episodes", episodes)


def _modality(layout: Layout) -> dict[str, Any]:
    """Tells GR00T which columns of the state and the action belong together."""
    modality: dict[str, Any] = {"state": {}, "action": {}}
    for vector, groups in modality.items():
        start = 0
        for name, columns in groupby(layout.vectors[vector], key=lambda column: column.stream):
            end = start + len(list(columns))
            groups[flat_name(name)], start = {"start": start, "end": end}, end
    return modality | {
        "video": {it: {"original_key": _video_key(it)} for it in layout.images("color").values()},
        "annotation": {"human.task_description": {"original_key": "task_index"}},
    }


def remarks(episodes: list[EpisodeEntry], layouts: list[Layout]) -> Iterator[str]:
    yield "`timestamp` is row / fps, as LeRobot demands; the true times are in `capture.t_ns`"
    yield from replay_notes(layouts[0].vectors["action"], layouts[0].robot)
    if any(episode.duration_s > _EXACT_UNTIL_S for episode in episodes):
        yield (
            f"LeRobot's float32 times are coarse in episodes over {_EXACT_UNTIL_S} s; load this "
            "with tolerance_s=0.001"
        )
