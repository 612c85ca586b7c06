"""What LeRobot's versions share: a table, and a video for each camera, for each episode."""

import json
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from rig.catalog.episode import Episode
from rig.errors import import_extra
from rig.exchange.export.depth import OWN_ENCODING, write_depth
from rig.exchange.export.episode_job import EpisodeJob, ExportedEpisode
from rig.exchange.export.label_columns import mixed_labels
from rig.exchange.export.layout import Capabilities, Layout
from rig.exchange.export.lerobot_features import (
    Feature,
    features_of,
    quantizations_of,
    vector_key,
    video_keys,
)
from rig.exchange.export.lerobot_names import in_lerobot_terms, replay_notes
from rig.exchange.export.manifest import Counts, EpisodeEntry
from rig.exchange.export.rows import Arrays, build_rows
from rig.exchange.export.saved_rows import adopt_rows, save_with_videos
from rig.exchange.export.staging import Staging
from rig.exchange.export.stats import DatasetStats, FeatureStats, color_histogram

pa, pq = (
    import_extra(name, "LeRobot's format", "lerobot") for name in ("pyarrow", "pyarrow.parquet")
)

CAPABILITIES = Capabilities(has_rows=True, depth="quantized", adapt=in_lerobot_terms, has_card=True)
CHUNK_FILES = 1000
_EXACT_UNTIL_S = 1024  # beyond this, float32 times are coarser than LeRobot's tolerance


class Info(Struct, kw_only=True):
    """The fields of `meta/info.json` that all versions have."""

    codebase_version: str
    robot_type: str | None
    total_episodes: int
    total_frames: int
    total_tasks: int
    chunks_size: int = CHUNK_FILES
    fps: float
    splits: dict[str, str]
    data_path: str
    video_path: str
    features: Mapping[str, Feature | dict[str, Any]]


class EpisodeRecord(Struct):
    episode_index: int
    tasks: list[str]
    length: int


class Written(NamedTuple):
    """What a version still has to put into `meta/`."""

    info: Info
    tasks: list[str]
    episodes: list[EpisodeRecord]
    episode_stats: list[FeatureStats]
    stats: FeatureStats


def write_episode(episode: Episode, job: EpisodeJob) -> Counts:
    rows, layout = build_rows(episode, job), job.layout
    histograms, errors_m, quantizations = {}, [], quantizations_of(layout)
    for name, key in video_keys(layout).items():
        stream = episode.streams[layout.stored[name]]
        frames = stream, rows.samples[name], layout.specs[name], layout.fits[name]
        if name not in quantizations:
            histograms[key] = color_histogram(*frames)
            continue
        path = job.folder / f"{layout.cameras()[name]}.mp4"
        coding = quantizations[name], layout.encodings.get(name, OWN_ENCODING)
        histograms[key], error_m = write_depth(path, *frames, layout.rate_hz, *coding)
        errors_m.append(error_m)
    counts = save_with_videos(episode, job, rows, histograms)
    counts.encoded_frames += len(errors_m) * counts.rows
    counts.depth_error_m = max(errors_m, default=0.0)
    return counts


def _arrow(column: NDArray[Any]) -> Any:
    values, width = pa.array(column.ravel()), column[0].size
    # LeRobot declares a feature of shape [1] as a scalar.
    return values if width == 1 else pa.FixedSizeListArray.from_arrays(values, width)


def _write_table(columns: Arrays, path: Path, metadata: dict[str, str] | None = None) -> None:
    table = pa.table({key: _arrow(column) for key, column in columns.items()}, metadata=metadata)
    pq.write_table(table, path)


def _has_no_times(layout: Layout) -> bool:
    return bool(layout.features) and "capture.t_ns" not in layout.features


def _as_features(columns: Arrays, entry: EpisodeEntry, layout: Layout) -> Arrays:
    """Returns the columns of the dataset of `--like`, in its order and its types."""
    done = np.arange(entry.rows) == entry.rows - 1
    known = columns | {"next.done": done, "next.success": done & (entry.outcome == "success")}
    return {
        key: known[key].astype(feature["dtype"])
        for key, feature in layout.features.items()
        if feature["dtype"] != "video"
    }


def write_data(
    episodes: list[ExportedEpisode], layout: Layout, staging: Staging,
    version: str, data_path: str, video_path: str,
) -> Written:  # fmt: skip
    """Writes the tables and places the videos, at the paths that the two templates give."""
    fps = int(layout.rate_hz) if layout.rate_hz % 1 == 0 else layout.rate_hz
    entries, keys = [episode.entry for episode in episodes], video_keys(layout)
    levels = {keys[name]: own.levels() for name, own in quantizations_of(layout).items()}
    stats, first_row = DatasetStats(sum(entry.rows for entry in entries), levels), 0
    tasks: dict[str, int] = {}
    records, episode_stats, cameras = [], [], layout.cameras()
    mixed = mixed_labels(entries)
    for number, episode in enumerate(episodes):
        saved, rows = adopt_rows(episode, staging), np.arange(episode.entry.rows)
        places, task_of_row = np.unique(saved.labels["task"], return_inverse=True)
        own_tasks = [episode.entry.tasks[place] for place in places]
        task_indices = [tasks.setdefault(task, len(tasks)) for task in own_tasks]
        columns: Arrays = {vector_key(key, layout): own for key, own in saved.vectors.items()} | {
            "timestamp": (rows / fps).astype(np.float32),
            "frame_index": rows,
            "episode_index": np.full_like(rows, number),
            "index": first_row + rows,
            "task_index": np.array(task_indices)[task_of_row],
        }
        capture = {f"capture.{key}": column for key, column in saved.capture.items()}
        labels = {key: saved.labels[key] for key in mixed}
        if layout.features:
            columns = _as_features(columns | capture | saved.labels, episode.entry, layout)
        else:
            columns |= labels
        counted = {key: column for key, column in columns.items() if key not in capture}
        records.append(EpisodeRecord(number, list(dict.fromkeys(own_tasks)), len(rows)))
        episode_stats.append(stats.add(counted, saved.histograms))
        # With the episode's fingerprint, this settles all that its tables hold.
        position = f"{number}-{first_row}-{crc32(repr((task_indices, mixed)).encode()):x}"
        first_row += len(rows)
        if _has_no_times(layout):
            streams = {"streams": json.dumps(list(layout.specs))}
            write = partial(_write_table, capture | labels, metadata=streams)
            staging.provide(
                episode, f"times-{position}", f"capture/episode_{number:06d}.parquet", write
            )
        else:
            columns |= capture

        chunk, file = divmod(number, CHUNK_FILES)
        place = {"chunk_index": chunk, "file_index": file}
        place |= {"episode_chunk": chunk, "episode_index": number}
        staging.provide(
            episode, f"table-{position}", data_path.format(**place), partial(_write_table, columns)
        )
        for name, key in keys.items():
            video = video_path.format(video_key=key, **place)
            staging.adopt(episode, f"{cameras[name]}.mp4", video)

    info = Info(
        codebase_version=version,
        robot_type=layout.robot,
        total_episodes=len(episodes),
        total_frames=first_row,
        total_tasks=len(tasks),
        fps=fps,
        splits={"train": f"0:{len(episodes)}"},
        data_path=data_path,
        video_path=video_path,
        features=layout.features or features_of(layout, columns, fps),
    )
    return Written(info, list(tasks), records, episode_stats, stats.total())


def notes(entries: list[EpisodeEntry], layouts: list[Layout]) -> Iterator[str]:
    where = "the folder `capture`" if _has_no_times(layouts[0]) else "`capture.t_ns`"
    yield f"`timestamp` is row / fps, as LeRobot demands; the true times are in {where}"
    if "action" not in layouts[0].conventions:
        yield from replay_notes(layouts[0].vectors["action"], layouts[0].robot)
    if layouts[0].images("depth"):
        yield (
            f"depth is quantized to 12 bits, with an error of at most "
            f"{max(entry.depth_error_m for entry in entries):.5f} m; LeRobot rounds it to "
            'millimetres too, unless it is given depth_output_unit="m"'
        )
    if any(entry.duration_s > _EXACT_UNTIL_S for entry in entries):
        yield (
            f"LeRobot's float32 times are coarse in episodes over {_EXACT_UNTIL_S} s; load this "
            "with tolerance_s=0.001"
        )
