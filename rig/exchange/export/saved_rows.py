"""An episode as an MP4 file for each camera, and its rows in a file for the merge to gather."""

from collections import Counter
from typing import NamedTuple

import msgspec
import numpy as np

from rig.catalog.episode import Episode
from rig.exchange.export.episode_job import EpisodeJob, ExportedEpisode
from rig.exchange.export.label_columns import label_columns
from rig.exchange.export.manifest import Counts
from rig.exchange.export.rows import Arrays, Rows
from rig.exchange.export.staging import Staging
from rig.exchange.export.video import write_mp4

_FILE = "rows.msgpack"
_Packed = list[dict[str, tuple[str, tuple[int, ...], bytes]]]


class SavedRows(NamedTuple):
    vectors: Arrays
    capture: Arrays
    histograms: Arrays
    """Of each camera's colours or depths."""
    labels: Arrays
    """`source`, `success`, `intervention`, and `task`: a place in the entry's `tasks`."""


def save_with_videos(episode: Episode, job: EpisodeJob, rows: Rows, histograms: Arrays) -> Counts:
    layout, frames = job.layout, Counter[str]()
    for name, camera in layout.images("color").items():
        path, stream = job.folder / f"{camera}.mp4", episode.streams[layout.stored[name]]
        samples, spec, encoding = rows.samples[name], layout.specs[name], layout.encodings.get(name)
        write_mp4(path, stream, samples, spec, layout.rate_hz, frames, layout.fits[name], encoding)
    labels = {"intervention": rows.intervention, "task": rows.task}
    saved = SavedRows(rows.vectors, rows.capture, histograms, labels)
    # NumPy's own archive takes ten times as long to read, which an append would pay.
    packed = [
        {key: (own.dtype.str, own.shape, own.tobytes()) for key, own in group.items()}
        for group in saved
    ]
    (job.folder / _FILE).write_bytes(msgspec.msgpack.encode(packed))
    return msgspec.structs.replace(rows.counts, **frames)


def adopt_rows(episode: ExportedEpisode, staging: Staging) -> SavedRows:
    """Returns the rows, and keeps their file in the export for `--append`."""
    packed = msgspec.msgpack.decode((episode.folder / _FILE).read_bytes(), type=_Packed)
    staging.adopt(episode, _FILE, f"rows/episode_{episode.entry.episode_index:06d}.msgpack")
    vectors, capture, histograms, labels = (
        {key: np.ndarray(shape, dtype, content) for key, (dtype, shape, content) in group.items()}
        for group in packed
    )
    labels |= label_columns(episode.entry)
    return SavedRows(vectors, capture, histograms, labels)
