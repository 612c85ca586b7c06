"""LeRobot's v2.1, which openpi and GR00T read. Its episodes and tasks are lines of JSON."""

import json
from collections.abc import Iterable
from itertools import groupby

from msgspec.structs import asdict

from rig.exchange.export import lerobot
from rig.exchange.export.episode_job import ExportedEpisode
from rig.exchange.export.layout import Layout, flat_name
from rig.exchange.export.lerobot_features import video_keys
from rig.exchange.export.staging import Staging, write_json

CAPABILITIES = lerobot.CAPABILITIES._replace(depth=None)
write_episode, notes = lerobot.write_episode, lerobot.notes
_CHUNK, _FILE = "chunk-{episode_chunk:03d}", "episode_{episode_index:06d}"


def _modality(layout: Layout) -> dict[str, dict[str, object]]:
    """Tells GR00T which columns of the state and the action belong together."""
    modality: dict[str, dict[str, object]] = {"state": {}, "action": {}}
    for vector, groups in modality.items():
        start = 0
        for name, columns in groupby(layout.vectors[vector], key=lambda column: column.stream):
            end = start + len(list(columns))
            groups[flat_name(name)], start = {"start": start, "end": end}, end
    cameras, keys = layout.images("color"), video_keys(layout)
    return modality | {
        "video": {cameras[name]: {"original_key": key} for name, key in keys.items()},
        "annotation": {"human.task_description": {"original_key": "task_index"}},
    }


def merge(episodes: list[ExportedEpisode], layout: Layout, staging: Staging) -> None:
    def write_lines(name: str, records: Iterable[object]) -> None:
        with staging.path(f"meta/{name}.jsonl").open("w") as file:
            file.writelines(json.dumps(record) + "\n" for record in records)

    paths = f"data/{_CHUNK}/{_FILE}.parquet", f"videos/{_CHUNK}/{{video_key}}/{_FILE}.mp4"
    written = lerobot.write_data(episodes, layout, staging, "v2.1", *paths)
    write_lines("tasks", ({"task_index": n, "task": task} for n, task in enumerate(written.tasks)))
    write_lines("episodes", map(asdict, written.episodes))
    numbered = enumerate(written.episode_stats)
    write_lines("episodes_stats", ({"episode_index": n, "stats": own} for n, own in numbered))
    write_json(staging.path("meta/modality.json"), _modality(layout))
    for stats in written.stats.values():
        del stats["count"]  # only GR00T reads this file, and it indexes each statistic by column
    write_json(staging.path("meta/stats.json"), written.stats)
    totals = {
        "total_videos": len(episodes) * len(layout.images("color")),
        "total_chunks": -(-len(episodes) // lerobot.CHUNK_FILES),
    }
    write_json(staging.path("meta/info.json"), asdict(written.info) | totals)
