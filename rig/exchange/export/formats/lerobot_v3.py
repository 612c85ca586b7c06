"""LeRobot's v3.0, whose episodes and tasks are listed in tables."""

import json
from collections.abc import Mapping

from msgspec.structs import asdict

from rig.exchange.export import lerobot
from rig.exchange.export.episode_job import ExportedEpisode
from rig.exchange.export.layout import Layout
from rig.exchange.export.lerobot import pa, pq
from rig.exchange.export.lerobot_features import video_keys
from rig.exchange.export.staging import Staging, write_json

CAPABILITIES, write_episode, notes = lerobot.CAPABILITIES, lerobot.write_episode, lerobot.notes
_FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}"


def _write_episodes(written: lerobot.Written, videos: list[str], staging: Staging) -> None:
    rows, first_row = [], 0
    for episode, stats in zip(written.episodes, written.episode_stats, strict=True):
        chunk, file = divmod(episode.episode_index, lerobot.CHUNK_FILES)
        place = {"chunk_index": chunk, "file_index": file}
        span = {"from_timestamp": 0.0, "to_timestamp": episode.length / written.info.fps}
        groups: dict[str, Mapping[str, object]] = {
            "data": place,
            **{f"videos/{key}": place | span for key in videos},
            **{f"stats/{key}": own for key, own in stats.items()},
            "meta/episodes": {"chunk_index": 0, "file_index": 0},
        }
        rows.append(
            asdict(episode)
            | {"dataset_from_index": first_row, "dataset_to_index": first_row + episode.length}
            | {f"{group}/{key}": own[key] for group, own in groups.items() for key in own}
        )
        first_row += episode.length
    path = staging.path("meta/episodes/chunk-000/file-000.parquet")
    pq.write_table(pa.Table.from_pylist(rows), path)


def _write_tasks(tasks: list[str], staging: Staging) -> None:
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


def merge(episodes: list[ExportedEpisode], layout: Layout, staging: Staging) -> None:
    paths = f"data/{_FILE}.parquet", f"videos/{{video_key}}/{_FILE}.mp4"
    written = lerobot.write_data(episodes, layout, staging, "v3.0", *paths)
    _write_episodes(written, list(video_keys(layout).values()), staging)
    _write_tasks(written.tasks, staging)
    write_json(staging.path("meta/stats.json"), written.stats)
    sizes = {"data_files_size_in_mb": 100, "video_files_size_in_mb": 200}
    write_json(staging.path("meta/info.json"), asdict(written.info) | sizes)
