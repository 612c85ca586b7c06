"""What LeRobot's versions share: a table, and a video for each camera, for each episode."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from rig.catalog.episode import Episode
from rig.errors import import_extra
from rig.exchange.export.episode_job import EpisodeJob, ExportedEpisode
from rig.exchange.export.layout import Capabilities, Layout
from rig.exchange.export.lerobot_names import in_lerobot_terms, replay_notes
from rig.exchange.export.manifest import Counts, EpisodeEntry
from rig.exchange.export.rows import Arrays, build_rows
from rig.exchange.export.saved_rows import load_rows, save_with_videos
from rig.exchange.export.staging import Staging
from rig.exchange.export.stats import DatasetStats, FeatureStats, color_histogram
from rig.exchange.export.video import coded_size

pa, pq = (
    import_extra(name, "LeRobot's format", "lerobot") for name in ("pyarrow", "pyarrow.parquet")
)

CAPABILITIES = Capabilities(has_rows=True, has_depth=False, adapt=in_lerobot_terms)
CHUNK_FILES = 1000
_EXACT_UNTIL_S = 1024  # beyond this, float32 times are coarser than LeRobot's tolerance


class Feature(Struct, omit_defaults=True):
    dtype: str
    shape: list[int]
    names: list[str] | None
    units: list[str] = []
    streams: list[str] = []
    source: str | None = None
    info: dict[str, object] = {}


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
    features: dict[str, Feature]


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


def vector_key(vector: str) -> str:
    # Any other key under `observation.` would become an input of the policy.
    return {"state": "observation.state", "action": "action"}.get(vector, f"extra.{vector}")


def video_key(camera: str) -> str:
    return f"observation.images.{camera}"


def write_episode(episode: Episode, job: EpisodeJob) -> Counts:
    rows = build_rows(episode, job.layout)
    histograms = {
        video_key(camera): color_histogram(episode.streams[name], rows.samples[name])
        for name, camera in job.layout.images("color").items()
    }
    return save_with_videos(episode, job, rows, histograms)


def _arrow(column: NDArray[Any]) -> Any:
    values, width = pa.array(column.ravel()), column[0].size
    # LeRobot declares a feature of shape [1] as a scalar.
    return values if width == 1 else pa.FixedSizeListArray.from_arrays(values, width)


def _features(layout: Layout, columns: Arrays, fps: float) -> dict[str, Feature]:
    features = {}
    for key, column in columns.items():
        names = list(layout.specs) if key.startswith("capture.stream_") else None
        features[key] = Feature(column.dtype.name, [column[0].size], names)
    for vector in layout.vectors:
        key, described = vector_key(vector), msgspec.structs.asdict(layout.describe(vector))
        features[key] = msgspec.structs.replace(features[key], **described)
    for name, camera in layout.images("color").items():
        width, height = coded_size(layout.specs[name])
        video = {"height": height, "width": width, "codec": "h264", "pix_fmt": "yuv420p"}
        video |= {"is_depth_map": False, "fps": fps, "channels": 3}
        info = {f"video.{key}": value for key, value in video.items()} | {"has_audio": False}
        axes = ["height", "width", "channels"]
        features[video_key(camera)] = Feature("video", [height, width, 3], axes, info=info)
    return features


def write_data(
    episodes: list[ExportedEpisode], layout: Layout, staging: Staging,
    version: str, data_path: str, video_path: str,
) -> Written:  # fmt: skip
    """Writes the tables and places the videos, at the paths that the two templates give."""
    fps = int(layout.rate_hz) if layout.rate_hz % 1 == 0 else layout.rate_hz
    stats, first_row = DatasetStats(sum(episode.entry.rows for episode in episodes)), 0
    tasks: dict[str, int] = {}
    records, episode_stats = [], []
    for number, episode in enumerate(episodes):
        saved, rows = load_rows(episode), np.arange(episode.entry.rows)
        task = episode.entry.instruction or ""
        columns: Arrays = {vector_key(key): column for key, column in saved.vectors.items()} | {
            "timestamp": (rows / fps).astype(np.float32),
            "frame_index": rows,
            "episode_index": np.full_like(rows, number),
            "index": first_row + rows,
            "task_index": np.full_like(rows, tasks.setdefault(task, len(tasks))),
        }
        records.append(EpisodeRecord(number, [task], len(rows)))
        episode_stats.append(stats.add(columns, saved.histograms))
        columns |= {f"capture.{key}": column for key, column in saved.capture.items()}
        first_row += len(rows)

        chunk, file = divmod(number, CHUNK_FILES)
        place = {"chunk_index": chunk, "file_index": file}
        place |= {"episode_chunk": chunk, "episode_index": number}
        table = pa.table({key: _arrow(column) for key, column in columns.items()})
        pq.write_table(table, staging.path(data_path.format(**place)))
        for camera in layout.images("color").values():
            name = video_path.format(video_key=video_key(camera), **place)
            staging.adopt(episode, f"{camera}.mp4", name)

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
        features=_features(layout, columns, fps),
    )
    return Written(info, list(tasks), records, episode_stats, stats.total())


def notes(entries: list[EpisodeEntry], layouts: list[Layout]) -> Iterator[str]:
    yield "`timestamp` is row / fps, as LeRobot demands; the true times are in `capture.t_ns`"
    yield from replay_notes(layouts[0].vectors["action"], layouts[0].robot)
    if any(entry.duration_s > _EXACT_UNTIL_S for entry in entries):
        yield (
            f"LeRobot's float32 times are coarse in episodes over {_EXACT_UNTIL_S} s; load this "
            "with tolerance_s=0.001"
        )
