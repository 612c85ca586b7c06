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

_FILE = "rows.npz"


class SavedRows(NamedTuple):
    vectors: Arrays
    capture: Arrays
    histograms: Arrays
    """Of each camera's colours or depths."""
    labels: Arrays
    """`source`, `success` and `intervention`."""


def save_with_videos(episode: Episode, job: EpisodeJob, rows: Rows, histograms: Arrays) -> Counts:
    layout, frames = job.layout, Counter[str]()
    for name, camera in layout.images("color").items():
        path, stream = job.folder / f"{camera}.mp4", episode.streams[layout.stored[name]]
        samples, spec, encoding = rows.samples[name], layout.specs[name], layout.encodings.get(name)
        write_mp4(path, stream, samples, spec, layout.rate_hz, frames, layout.fits[name], encoding)
    labels = {"intervention": rows.intervention}
    groups = SavedRows(rows.vectors, rows.capture, histograms, labels)._asdict()
    arrays = {f"{group}:{key}": array for group in groups for key, array in groups[group].items()}
    np.savez(job.folder / _FILE, **arrays)
    return msgspec.structs.replace(rows.counts, **frames)


def adopt_rows(episode: ExportedEpisode, staging: Staging) -> SavedRows:
    """Returns the rows, and keeps their file in the export for `--append`."""
    saved = SavedRows({}, {}, {}, {})
    with np.load(episode.folder / _FILE) as arrays:
        for name, array in arrays.items():
            group, _, key = name.partition(":")
            getattr(saved, group)[key] = array
    staging.adopt(episode, _FILE, f"rows/episode_{episode.entry.episode_index:06d}.npz")
    return saved._replace(labels=label_columns(episode.entry, saved.labels["intervention"]))
