"""`--correct-lag`: how late each camera is, by the `measured_lag` check."""

from msgspec.structs import replace

from rig.catalog.episode import Episode
from rig.catalog.row import CatalogRow
from rig.catalog.status import Exclusion
from rig.errors import DamagedError
from rig.streams import device_of

# One take's figure is noisier than the pooled one, so it only decides between two frames that are
# about as near.
_LEEWAY_MS = 5


def without_lag_fault(row: CatalogRow) -> CatalogRow:
    """Returns an episode as usable if a late camera is all that it awaits review for."""
    status, causes = row.status, {(fault.check, fault.cause) for fault in row.faults}
    if causes != {("measured_lag", "camera")} or status.flags or status.conflicts:
        return row
    unusable = [reason for reason in status.unusable if reason != Exclusion.UNREVIEWED]
    waits = status.awaiting_review and row.interrupted
    return replace(row, status=replace(status, unusable=unusable, awaiting_review=waits))


def measured_lags_ms(row: CatalogRow) -> dict[str, float]:
    """Returns the lag of each stream of images that has one. Depth has that of its camera."""
    try:
        episode = Episode(row.path)
        measures = episode.qa.measures if episode.qa else {}
        depths = [name for name, stream in episode.streams.items() if stream.spec.kind == "depth"]
    except DamagedError:  # its export will fail, and say why
        return {}
    own = measures.get("lag_ms", {})
    lags_ms = own | {
        name: min(max(own.get(name, pooled_ms), pooled_ms - _LEEWAY_MS), pooled_ms + _LEEWAY_MS)
        for name, pooled_ms in measures.get("pooled_lag_ms", {}).items()
    }
    by_device = {device_of(name): lag_ms for name, lag_ms in lags_ms.items()}
    return lags_ms | {n: by_device[device_of(n)] for n in depths if device_of(n) in by_device}
