"""Writes episodes through the real writer, without a daemon and without waiting."""

import msgspec
import numpy as np

from rig.catalog.episode import Episode
from rig.episode.labels import new_label
from rig.episode.layout import ABSENT, NONE_LOST, FrameStats, new_id, pack_row
from rig.episode.metadata import EpisodeMetadata
from rig.episode.seal import seal
from rig.episode.writer import EpisodeWriter, encoding_of
from rig.recorder.pixels import frame_encoder
from rig.storage import checksummed
from rig.streams import StreamSpec
from tests.support.harness import numbered_frame

START_NS = 1_800_000_000 * 10**9
SPECS = {
    "top/color": StreamSpec(kind="color", width=64, height=32, rate_hz=30, role="state"),
    "top/depth": StreamSpec(
        kind="depth", width=8, height=6, rate_hz=30, role="state", scale_m=1e-3
    ),
    "arm/state": StreamSpec(kind="joints", names=["a", "b"], unit="rad", rate_hz=30, role="state"),
}


def values(number):
    return {
        "top/color": numbered_frame(number, 64, 32),
        "top/depth": np.arange(48, dtype=np.uint16).reshape(6, 8) * 100 + number,
        "arm/state": np.array([number, number / 3]),
    }


def write_take(data, frames, first=0, outcome="success"):
    """Commits after every fourth frame. Returns the journal, not yet sealed."""
    start_ns = START_NS + first * 10**9
    attrs = {"id": new_id(start_ns), "start_ns": start_ns, "rate_hz": 30, "reference": "top/color"}
    attrs |= {"task": None, "instruction": None, "operator": None, "origin": "simulated"}
    writer = EpisodeWriter(data, msgspec.convert(attrs, EpisodeMetadata), SPECS, "h264")
    encoders = {
        name: frame_encoder(spec, encoding_of(spec, "h264")) if spec.is_image else bytes
        for name, spec in SPECS.items()
    }
    for number in range(frames):
        t_ns = start_ns + number * 10**9 // 30
        row = pack_row(
            t_ns,
            t_ns + 10**5,
            t_ns + 10**6,
            number,
            ABSENT,
            ABSENT,
            *NONE_LOST,
            *FrameStats(0.5, 1, 0.1),
        )
        for name, value in values(first + number).items():
            writer.append(name, row, encoders[name](value))
        if number % 4 == 3:
            writer.commit()
    writer.label(new_label("outcome", outcome, None))
    writer.note(stop_ns=start_ns + frames * 10**9 // 30, interrupted=None)
    writer.commit()
    return writer.journal


def write_episode(data, frames=12, verdict="pass", **options):
    path = seal(write_take(data, frames, **options))
    if verdict:
        (path / "qa.json").write_bytes(checksummed.dumps({"verdict": verdict}))
    return Episode(path)
