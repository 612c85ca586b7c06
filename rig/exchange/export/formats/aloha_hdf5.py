"""ALOHA's HDF5 files, one for each episode, as ACT reads them."""

from collections.abc import Iterator

import msgspec
import numpy as np

from rig.catalog.episode import Episode
from rig.errors import import_extra
from rig.exchange.export.episode_job import PROVENANCE, EpisodeJob, ExportedEpisode
from rig.exchange.export.framing import picture
from rig.exchange.export.layout import Capabilities, Layout
from rig.exchange.export.manifest import Counts, EpisodeEntry
from rig.exchange.export.rows import build_rows
from rig.exchange.export.staging import Staging

h5py = import_extra("h5py", "aloha-hdf5", "hdf5")

CAPABILITIES = Capabilities(has_rows=True, depth="exact")
_FILE = "episode.hdf5"
_VECTORS = {"state": "observations/qpos", "action": "action"}
_IMAGES = {"color": "observations/images", "depth": "observations/depth"}


def write_episode(episode: Episode, job: EpisodeJob) -> Counts:
    layout = job.layout
    rows = build_rows(episode, job)
    # Through a Python file, a full disk is an ordinary OSError rather than a crash in HDF5.
    with (job.folder / _FILE).open("w+b") as raw, h5py.File(raw, "w") as file:
        file.attrs.update(
            sim=job.row.origin == "simulated",
            compress=False,
            rate_hz=layout.rate_hz,
            source_id=episode.id,
            source=job.row.source or "",
            success=job.row.status.outcome == "success",
            instruction=episode.instruction or job.row.task or "",
            provenance=(job.folder / PROVENANCE).read_text(),
        )
        for key, column in rows.vectors.items():
            dataset = file.create_dataset(_VECTORS.get(key, f"extra/{key}"), data=column)
            dataset.attrs.update(msgspec.to_builtins(layout.describe(key)))
        # ACT's loader reads qvel, whether or not the robot measures it.
        t_s = (rows.capture["t_ns"] - rows.capture["t_ns"][0]) / 1e9
        qvel = np.gradient(rows.vectors["state"], axis=0) / np.gradient(t_s).clip(1e-6)[:, None]
        dataset = file.create_dataset("observations/qvel", data=qvel.astype(np.float32))
        dataset.attrs["source"] = "differences of qpos"

        file["intervention"] = rows.intervention
        capture = file.create_group("capture")
        capture.attrs["streams"] = list(layout.specs)
        capture.update(rows.capture)
        file.create_group(_IMAGES["color"])
        for kind, group in _IMAGES.items():
            for name, camera in layout.images(kind).items():
                spec, stream = layout.specs[name], episode.streams[layout.stored[name]]
                dataset = file.create_dataset(
                    f"{group}/{camera}",
                    (rows.counts.rows, *spec.shape),
                    spec.dtype,
                    chunks=(1, *spec.shape),
                )
                if spec.scale_m:
                    dataset.attrs["scale_m"] = spec.scale_m
                for row, index in enumerate(rows.samples[name].tolist()):
                    dataset[row] = picture(stream, index, spec, layout.fits[name])
    return rows.counts


def merge(episodes: list[ExportedEpisode], layout: Layout, staging: Staging) -> None:
    for number, episode in enumerate(episodes):
        staging.adopt(episode, _FILE, f"episode_{number}.hdf5")


def notes(entries: list[EpisodeEntry], layouts: list[Layout]) -> Iterator[str]:
    yield "`qvel` is not measured: it is the differences of `qpos` over the true times"
    if len({entry.rows for entry in entries}) > 1:
        yield "the episodes differ in length and are not padded; the original ACT loader needs one"
