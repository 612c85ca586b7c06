"""Writes a take from another recorder the way that ours writes one."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from rig.episode.labels import new_label
from rig.episode.layout import ABSENT, NONE_LOST, FrameStats, Lost, pack_row, sealed_folder
from rig.episode.metadata import EpisodeMetadata
from rig.episode.seal import seal
from rig.episode.writer import EpisodeWriter, encoding_of
from rig.errors import RigError
from rig.exchange.imports.take import Take, Track
from rig.quality.limits import Profile
from rig.recorder.pixels import FrameAnalyzer, frame_encoder

MAX_STEPS = 5_000_000
_COMMIT_BYTES = 16 << 20
_COLOR = "h264"
_UNSTATED = (
    *("rig", "robot", "environment", "operator", "operator_session", "task", "instruction"),
    *("source", "config", "calibration_id", "calibration", "calibration_check", "clock"),
)


def root_attrs(take: Take, imported_from: dict[str, Any]) -> dict[str, Any]:
    """Null wherever the source says nothing."""
    if not take.tracks:
        why = "; ".join([*take.missing, *take.notes]) or "it is empty"
        raise RigError(f"it holds no stream that can be imported ({why:.400})")
    start_ns = min(int(it.beat.t_ns.min()) for it in take.tracks.values())
    # The last sample lasts its period; a nanosecond less, so that no step falls on the stop.
    stop_ns = max(
        int(it.beat.t_ns.max()) + int(1e9 / max(it.spec.rate_hz or 0, take.rate_hz)) - 1
        for it in take.tracks.values()
    )
    if (stop_ns - start_ns) / 1e9 * take.rate_hz > MAX_STEPS:
        raise RigError(
            f"its times span {(stop_ns - start_ns) / 3.6e12:.0f} hours, which is over "
            f"{MAX_STEPS:,} steps; correct its timestamps, or split it"
        )
    cameras = [name for name, it in take.tracks.items() if it.spec.is_image and it.spec.rate_hz]
    cameras.sort(key=lambda name: take.tracks[name].spec.kind)  # colour first
    return {
        **dict.fromkeys(_UNSTATED),
        **take.attrs,
        "id": take.identity(start_ns),
        "software": f"teleop-rig {version('teleop-rig')}",
        "origin": "imported",
        "imported_from": imported_from | {"missing": take.missing, "notes": take.notes},
        "start_ns": start_ns,
        "stop_ns": stop_ns,
        "rate_hz": take.rate_hz,
        "reference": next(iter(cameras), None),
        "hosts": {},
        "stereo": [],
        "profile": Profile().model_dump(),
        "baselines": {},
    }


def write(take: Take, attrs: dict[str, Any], stage: Path, keep_pixels: bool) -> Path:
    """Seals the take under `stage`. Without pixels it is fit only to be judged."""
    writer = EpisodeWriter(
        stage,
        msgspec.convert(attrs, EpisodeMetadata),
        {n: it.spec for n, it in take.tracks.items()},
        _COLOR,
    )
    for name, track in take.tracks.items():
        writer.note_stream(name, info=track.info, refused=0)
        _append(writer, name, track, keep_pixels)
    if take.outcome:
        writer.label(new_label("outcome", take.outcome, None))
    writer.note(interrupted=None)
    writer.commit()
    seal(writer.journal)
    return sealed_folder(stage, attrs["id"])


def _append(writer: EpisodeWriter, name: str, track: Track, keep_pixels: bool) -> None:
    spec, beat, analyzer = track.spec, track.beat, FrameAnalyzer(track.spec)
    encode = frame_encoder(spec, encoding_of(spec, _COLOR)) if spec.is_image else None
    arrivals_ns = beat.t_ns if beat.arrival_ns is None else beat.arrival_ns
    samples = zip(beat.t_ns.tolist(), arrivals_ns.tolist(), track.values, strict=True)
    lost = NONE_LOST
    for seq, (t_ns, arrival_ns, sample) in enumerate(samples):
        if sample is None:
            lost = lost.plus(Lost(rejected=1))
            continue
        if sample.shape != spec.shape or sample.dtype != np.dtype(spec.dtype):
            raise RigError(
                f"sample {seq} of {track.info['key']} is {sample.dtype} {sample.shape}, unlike the "
                f"first, {spec.dtype} {spec.shape}; split the recording there"
            )
        if encode:
            frame = np.ascontiguousarray(sample)
            stats, preview = analyzer.measure(frame, t_ns)
            content = encode(frame) if keep_pixels else b""
        else:
            stats, preview, content = FrameStats(), b"", sample.tobytes()
        row = pack_row(t_ns, arrival_ns, arrival_ns, seq, ABSENT, ABSENT, *lost, *stats)
        lost = NONE_LOST
        writer.append(name, row, content, preview)
        if writer.backlog_bytes > _COMMIT_BYTES:
            writer.commit()
