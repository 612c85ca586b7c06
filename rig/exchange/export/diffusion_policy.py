"""Diffusion Policy's real-robot layout: a Zarr v2 replay buffer, and a folder of videos."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import zarr
from numcodecs import Blosc

from rig.catalog.episode import Episode
from rig.exchange.export.filmed import read_filmed, write_filmed
from rig.exchange.export.layout import Layout
from rig.exchange.export.manifest import Counts, EpisodeEntry
from rig.exchange.export.options import Options
from rig.exchange.export.parts import Order, Part
from rig.exchange.export.rows import build_rows
from rig.exchange.export.staging import Staging

_CHUNK_ROWS = 8192


def write_episode(episode: Episode, order: Order) -> Counts:
    return write_filmed(episode, order, build_rows(episode, order.layout), {})


def merge(parts: list[Part], options: Options, layout: Layout, staging: Staging) -> None:
    cameras = layout.images("color")
    root = zarr.open_group(staging.path("replay_buffer.zarr"), mode="w", zarr_format=2)
    root.attrs.update(msgspec.to_builtins(layout.summary()) | {"cameras": list(cameras)})
    data, meta = root.create_group("data"), root.create_group("meta")
    ends = np.cumsum([part.entry.rows for part in parts], dtype=np.int64)
    meta.create_array("episode_ends", data=ends, compressors=None)

    arrays: dict[str, Any] = {}
    for number, (part, end) in enumerate(zip(parts, ends.tolist(), strict=True)):
        (vectors, capture, _), rows = read_filmed(part), part.entry.rows
        columns = {k if k in ("state", "action") else f"extra_{k}": v for k, v in vectors.items()}
        columns |= {f"capture_{key}": column for key, column in capture.items()}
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
                )
            arrays[key][end - rows : end] = column
        staging.path(f"videos/{number}").mkdir()
        for place, camera in enumerate(cameras.values()):
            staging.adopt(part, f"{camera}.mp4", f"videos/{number}/{place}.mp4")


def remarks(episodes: list[EpisodeEntry], layouts: list[Layout]) -> Iterator[str]:
    yield "`timestamp` is row / rate, as the loader demands; the true times are in `capture_t_ns`"
    if cameras := layouts[0].images("color"):
        yield ", ".join(f"camera_{place} is {name}" for place, name in enumerate(cameras))
