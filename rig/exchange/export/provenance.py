"""What travels along with each episode of an export."""

import msgspec
from msgspec import Struct

from rig.catalog.episode import Episode
from rig.catalog.status import Phase
from rig.episode.labels import Label, Outcome, Span
from rig.episode.metadata import EpisodeMetadata
from rig.episode.qa import QaResult
from rig.episode.stream_metadata import StreamMetadata
from rig.exchange.export import public
from rig.exchange.export.intrinsics import ReportedIntrinsics, reported_intrinsics
from rig.exchange.export.layout import Layout


class ExportedStream(StreamMetadata, frozen=True, kw_only=True):
    recorded_as: str
    """Its name in the episode, and so in `attrs`, the calibration and the findings."""
    exported_intrinsics: ReportedIntrinsics | msgspec.UnsetType = msgspec.UNSET


class Provenance(Struct):
    id: str
    instruction: str | None
    outcome: Outcome | None
    grade: float | None
    phases: list[Phase]
    recoveries: list[Span]
    kept_ns: tuple[int, int]
    attrs: EpisodeMetadata | public.PublicMetadata
    streams: dict[str, ExportedStream]
    labels: list[Label]
    qa: QaResult | public.PublicQa | None


def provenance(
    episode: Episode, layout: Layout, pseudonyms: public.Pseudonyms | None
) -> Provenance:
    """Returns all that is known, or with `pseudonyms` only the fields of `public`."""
    status, streams = episode.standing, {}
    for name, spec in layout.specs.items():
        stream = episode.streams[layout.stored[name]]
        metadata = public.public_stream(stream) if pseudonyms else stream.metadata
        scaled = (spec.is_image and reported_intrinsics(stream, spec)) or msgspec.UNSET
        streams[name] = ExportedStream(
            **msgspec.structs.asdict(metadata), recorded_as=stream.name, exported_intrinsics=scaled
        )
    phases = [
        msgspec.structs.replace(phase, name=public.public_name(phase.name, episode))
        for phase in status.phases
    ]
    return Provenance(
        id=episode.id,
        instruction=status.instruction or status.task,
        outcome=status.outcome,
        grade=status.grade,
        phases=phases if pseudonyms else status.phases,
        recoveries=status.recoveries,
        kept_ns=status.kept_ns,
        attrs=public.public_metadata(episode, pseudonyms) if pseudonyms else episode.metadata,
        streams=streams,
        labels=public.public_labels(episode, pseudonyms) if pseudonyms else episode.labels,
        qa=public.public_qa(episode) if pseudonyms else episode.qa,
    )
