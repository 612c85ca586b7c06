"""What travels along with each episode of an export."""

import msgspec
from msgspec import UNSET, Struct, UnsetType

from rig.catalog.episode import Episode
from rig.catalog.status import Phase
from rig.episode.labels import Label, Outcome, Span
from rig.episode.metadata import EpisodeMetadata
from rig.episode.qa import QaResult
from rig.episode.stream_metadata import StreamMetadata
from rig.exchange.column_sources import ColumnSources
from rig.exchange.export import public
from rig.exchange.export.episode_job import EpisodeJob
from rig.exchange.export.framing import Framing, framing
from rig.exchange.export.intrinsics import (
    ReportedIntrinsics,
    calibrated_intrinsics,
    fitted,
    reported_intrinsics,
)
from rig.exchange.export.layout import Layout
from rig.exchange.export.origins import column_sources


class ExportedStream(StreamMetadata, frozen=True, kw_only=True):
    recorded_as: str
    """Its name in the episode, and so in `attrs`, the calibration and the findings."""
    exported_intrinsics: ReportedIntrinsics | UnsetType = UNSET
    """As the device reported them."""
    exported_calibrated_intrinsics: ReportedIntrinsics | UnsetType = UNSET
    framing: Framing | UnsetType = UNSET
    corrected_lag_ms: float | UnsetType = UNSET


class Provenance(Struct):
    id: str
    instruction: str | None
    outcome: Outcome | None
    grade: float | None
    phases: list[Phase]
    recoveries: list[Span]
    interventions: list[Span]
    correction: int | None
    kept_ns: tuple[int, int]
    attrs: EpisodeMetadata | public.PublicMetadata
    streams: dict[str, ExportedStream]
    columns: ColumnSources
    labels: list[Label]
    qa: QaResult | public.PublicQa | None


def _exported_stream(
    episode: Episode, name: str, layout: Layout, is_public: bool
) -> ExportedStream:
    stream, spec = episode.streams[layout.stored[name]], layout.specs[name]
    metadata = public.public_stream(stream) if is_public else stream.metadata
    exported = ExportedStream(**msgspec.structs.asdict(metadata), recorded_as=stream.name)
    if not spec.is_image:
        return exported
    sizes = stream.spec, spec, layout.fits[name]
    calibrated = calibrated_intrinsics(episode, stream)
    return msgspec.structs.replace(
        exported,
        exported_intrinsics=fitted(reported_intrinsics(stream), *sizes) or UNSET,
        exported_calibrated_intrinsics=fitted(calibrated, *sizes) or UNSET,
        framing=framing(*sizes),
        corrected_lag_ms=layout.lags_ms.get(stream.name, UNSET),
    )


def provenance(episode: Episode, job: EpisodeJob) -> Provenance:
    """Returns all that is known, or with pseudonyms only the fields of `public`."""
    status, layout, pseudonyms = episode.standing, job.layout, job.pseudonyms
    streams = {n: _exported_stream(episode, n, layout, bool(pseudonyms)) for n in layout.specs}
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
        interventions=status.interventions,
        correction=job.correction,
        kept_ns=(job.kept.start_ns, job.kept.stop_ns),
        attrs=public.public_metadata(episode, pseudonyms) if pseudonyms else episode.metadata,
        streams=streams,
        columns=column_sources(layout),
        labels=public.public_labels(episode, pseudonyms) if pseudonyms else episode.labels,
        qa=public.public_qa(episode) if pseudonyms else episode.qa,
    )
