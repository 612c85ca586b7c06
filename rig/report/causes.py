"""The one cause that an episode was lost to, and whether it lies with the rig or the operator."""

from typing import NamedTuple

from rig.catalog.row import CatalogRow
from rig.catalog.rubric import RUBRIC
from rig.catalog.status import Exclusion
from rig.catalog.streams import streams_of
from rig.episode.qa import StoredFinding
from rig.streams import device_of


class Cause(NamedTuple):
    kind: str
    title: str
    remedy: str
    is_of_the_rig: bool = False
    device: str | None = None


TRIMMED = Cause("trim", "Ends trimmed in review", "start and stop each take closer to the action")
_CAMERA_REASONS = ("occluded", "picture", "calibration")
_DRIVING_FAULTS = {("joint_limits", "range"), ("tracking", "blocked"), ("motion", "idle")}
_CAUSES = {  # the nearest to the root first: a take that fails a check is often discarded
    Exclusion.DAMAGED: Cause("check", "Damaged on the disk", "restore it from a copy", True),
    Exclusion.INTERRUPTED: Cause(
        "interrupted",
        "Interrupted before the stop",
        "check the PC's power and disk space; the daemon's log says what ended each take",
        True,
    ),
    Exclusion.FAILED_CHECKS: Cause("check", "Failed the checks", "`rig check` says why", True),
    Exclusion.REJECTED: Cause(
        "review", "Rejected with no reason given", "choose the reason in `rig review`"
    ),
    Exclusion.FAILURE: Cause("outcome", "Outcome was failure", RUBRIC["incomplete"].remedy),
    Exclusion.DISCARDED: Cause(
        "discarded",
        "Discarded by the operator",
        "ask what goes wrong; for false starts, move the pedal clear of the resting foot",
    ),
}


def _is_of_the_rig(finding: StoredFinding) -> bool:
    is_of_the_driving = (finding.check, finding.cause) in _DRIVING_FAULTS
    return finding.is_of_the_setup or not (is_of_the_driving or finding.check == "episode_length")


def _of_reason(row: CatalogRow, reason: str, faults: list[StoredFinding]) -> Cause:
    """A reviewer names no device, but the finding or flag that sent it to review does."""
    if reason not in (*_CAMERA_REASONS, "data"):
        return Cause("review", *RUBRIC[reason])
    found = [stream for fault in faults if _is_of_the_rig(fault) for stream in fault.streams]
    flagged = [stream for flag in row.flags for stream in flag.streams]
    streams = flagged + found if reason == "calibration" else found + flagged
    if reason in _CAMERA_REASONS:
        cameras = {name for name, stream in streams_of(row).items() if stream.spec.width}
        streams = [stream for stream in streams if stream in cameras]
    return Cause("review", *RUBRIC[reason], True, next(map(device_of, streams), None))


def cause_of(row: CatalogRow, exclusions: list[Exclusion]) -> Cause:
    faults = sorted(row.faults, key=lambda fault: (fault.severity != "fail", fault.is_of_the_setup))
    reason = row.status.reason or next((flag.check for flag in row.flags), "")
    if Exclusion.REJECTED in exclusions and reason in RUBRIC:
        return _of_reason(row, reason, faults)
    exclusion = next(exclusion for exclusion in _CAUSES if exclusion in exclusions)
    if exclusion == Exclusion.DISCARDED:
        # An operator who hears of a fault discards the take; but not for one that is in every take.
        faults = [fault for fault in faults if not (fault.is_of_the_setup or row.status.review)]
    elif exclusion not in (Exclusion.FAILED_CHECKS, Exclusion.REJECTED):
        faults = []
    if not faults:
        return _CAUSES[exclusion]
    fault = faults[0]
    title = fault.check if fault.cause in fault.check else f"{fault.check} ({fault.cause})"
    device = next(map(device_of, fault.streams), None)
    return Cause("check", title, fault.remedy, _is_of_the_rig(fault), device)
