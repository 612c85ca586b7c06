"""Diffusion Policy's real-robot layout: a Zarr v2 replay buffer, and a folder of videos."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import zarr
from numcodecs import Blosc

from rig.catalog.episode import Episode
from rig.exchange.export.episode_job import EpisodeJob, ExportedEpisode
from rig.exchange.export.label_columns import CONVENTIONS, mixed_labels
from rig.exchange.export.layout import Capabilities, Layout
from rig.exchange.export.manifest import Counts, EpisodeEntry
from rig.exchange.export.rows import build_rows
from rig.exchange.export.saved_rows import adopt_rows, save_with_videos
from rig.exchange.export.staging import Staging

CAPABILITIES = Capabilities(has_rows=True, depth=None)
_CHUNK_ROWS = 8192


def write_episode(episode: Episode, job: EpisodeJob) -> Counts:
    return save_with_videos(episode, job, build_rows(episode, job), {})


def merge(episodes: list[ExportedEpisode], layout: Layout, staging: Staging) -> None:
    cameras = layout.images("color")
    root = zarr.open_group(staging.path("replay_buffer.zarr"), mode="w", zarr_format=2)
    root.attrs.update(msgspec.to_builtins(layout.summary()) | {"cameras": list(cameras)})
    data, meta = root.create_group("data"), root.create_group("meta")
    ends = np.cumsum([episode.entry.rows for episode in episodes], dtype=np.int64)
    meta.create_array("episode_ends", data=ends, compressors=None)

    arrays: dict[str, Any] = {}
    mixed = mixed_labels([episode.entry for episode in episodes])
    root.attrs.update({key: CONVENTIONS[key] for key in mixed})
    for number, (episode, end) in enumerate(zip(episodes, ends.tolist(), strict=True)):
        (vectors, capture, _, labels), rows = adopt_rows(episode, staging), episode.entry.rows
        columns = {k if k in ("state", "action") else f"extra_{k}": v for k, v in vectors.items()}
        columns |= {f"capture_{key}": column for key, column in capture.items()}
        columns |= {key: labels[key] for key in mixed}
        # The loader picks frames by the difference of the first two, so it must be exact.
        columns["timestamp"] = np.arange(rows) / layout.rate_hz
        for key, column in columns.items():
            if key not in arrays:
                arrays[key] = data.create_array(
                    key,
                    shape=(int(ends[-1]), *column.shape[1:]),
                    chunks=(_CHUNK_ROWS, *column.shape[1:]),
                    dtype=column.dtype,
                    compressors=Blosc("lz4"),
                    config={"write_empty_chunks": True},
                )
            arrays[key][end - rows : end] = column
        staging.path(f"videos/{number}").mkdir()
        for place, camera in enumerate(cameras.values()):
            staging.adopt(episode, f"{camera}.mp4", f"videos/{number}/{place}.mp4")


def notes(entries: list[EpisodeEntry], layouts: list[Layout]) -> Iterator[str]:
    yield "`timestamp` is row / rate, as the loader demands; the true times are in `capture_t_ns`"
    if cameras := layouts[0].images("color"):
        yield ", ".join(f"camera_{place} is {name}" for place, name in enumerate(cameras))
