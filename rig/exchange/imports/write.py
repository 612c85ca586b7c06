"""Writes a take from another recorder the way that ours writes one."""

import hashlib
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import msgspec
from msgspec.structs import replace

from rig.episode.labels import new_label
from rig.episode.layout import sealed_folder
from rig.episode.metadata import EpisodeMetadata, ImportSource
from rig.episode.seal import seal
from rig.episode.writer import EpisodeWriter
from rig.errors import RigError
from rig.exchange.imports.describe import describe
from rig.exchange.imports.description import UNDESCRIBED, Description
from rig.exchange.imports.samples import COLOR, append_tracks
from rig.exchange.imports.take import Take
from rig.exchange.imports.timing import MAX_STEPS
from rig.quality.limits import Profile

DESCRIPTION_DIGITS = 4
"""The end of an id, which differs between imports of one episode with different options."""


def metadata_of(
    take: Take, source: ImportSource, description: Description = UNDESCRIBED
) -> EpisodeMetadata:
    """Applies the description to the take. A field is null where neither says anything."""
    if not take.tracks:
        reasons = [*(fault.text for fault in take.faults), *take.missing, *take.notes]
        why = "; ".join(reasons) or "it is empty"
        raise RigError(f"it holds no stream that can be imported ({why:.400})")
    tracks = take.tracks.values()
    start_ns = min(int(track.timing.t_ns.min()) for track in tracks)
    # The last sample lasts its period; a nanosecond less, so that no step falls on the stop.
    stop_ns = max(
        int(track.timing.t_ns.max()) + int(1e9 / max(track.spec.rate_hz or 0, take.rate_hz)) - 1
        for track in tracks
    )
    start_ns, stop_ns = take.span_ns or (start_ns, stop_ns)
    fastest_hz = max(
        take.rate_hz, *(track.spec.rate_hz or 0 for track in tracks if track.spec.is_image), 0
    )
    if (stop_ns - start_ns) / 1e9 * fastest_hz > MAX_STEPS:
        raise RigError(
            f"its times span {(stop_ns - start_ns) / 3.6e12:.0f} hours, which is over "
            f"{MAX_STEPS:,} steps",
            "correct its timestamps, or split it",
        )
    episode_id = take.identity(start_ns)
    if description != UNDESCRIBED:
        said = hashlib.sha256(
            episode_id.encode() + msgspec.json.encode(description, order="sorted")
        )
        episode_id = episode_id[:-DESCRIPTION_DIGITS] + said.hexdigest()[:DESCRIPTION_DIGITS]
    describe(take, description)
    cameras = [name for name, own in take.tracks.items() if own.spec.is_image and own.spec.rate_hz]
    cameras.sort(key=lambda name: take.tracks[name].spec.kind)  # colour first
    return EpisodeMetadata(
        **take.stated,
        id=episode_id,
        software=f"teleop-rig {version('teleop-rig')}",
        origin="imported",
        imported_from=source,
        start_ns=start_ns,
        stop_ns=stop_ns,
        rate_hz=take.rate_hz,
        reference=take.reference or next(iter(cameras), None),
        tags=take.tags,
        phases=take.phases,
        profile=Profile().model_dump(),
    )


def write(
    take: Take,
    metadata: EpisodeMetadata,
    stage: Path,
    keep_pixels: bool,
    report: Callable[[int, int], None] = lambda done, total: None,
) -> Path:
    """Seals the take under `stage`. Without pixels it is fit only to be judged.

    `report` gets the count of pictures done, and their total.
    """
    specs = {name: track.spec for name, track in take.tracks.items()}
    writer = EpisodeWriter(stage, metadata, specs, COLOR)
    append_tracks(writer, take, keep_pixels, report)
    if take.outcome:
        writer.label(new_label("outcome", take.outcome, None))
    for mark in take.marks:
        writer.label(new_label("mark", mark.label, None, t_ns=mark.t_ns))
    source = replace(
        metadata.imported_from or ImportSource(""),
        missing=take.missing,
        notes=take.notes,
        faults=take.faults,
        phases_are_tasks=take.phases_are_tasks,
    )
    writer.note(interrupted=take.interrupted, imported_from=msgspec.to_builtins(source))
    writer.commit()
    seal(writer.journal)
    return sealed_folder(stage, metadata.id)
