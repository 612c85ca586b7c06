"""Sends the episodes that a moved camera may have spoilt to review."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from rig.catalog.episode import Episode
from rig.episode.labels import Flag, add_label, new_label
from rig.episode.layout import new_id, sealed_folder
from rig.errors import RigError

log = logging.getLogger(__name__)
_DAY_NS = 86_400 * 10**9
_REMEDY = "reject it if the task depends on where the camera is"


class Drifted(NamedTuple):
    streams: tuple[str, ...]
    reason: str
    good_ns: int
    """When they were last seen in place."""


def flag(episode: Episode, drifted: Mapping[str, Drifted]) -> bool:
    """Flags an episode that ended after a stream was last in place, once for each stream."""
    flags = [label.value for label in episode.labels if label.kind == "flag"]
    flagged = {name for flag in flags if flag.check == "calibration" for name in flag.streams}
    reasons = {
        stream: f"{name}: {drift.reason}"
        for name, drift in drifted.items()
        for stream in drift.streams
        if stream not in flagged and stream in episode.streams
        if episode.metadata.stop_ns > drift.good_ns
    }
    if not reasons or episode.metadata.origin == "imported":
        return False
    text = "recorded after the last good calibration check; then " + ", and ".join(
        dict.fromkeys(reasons.values())
    )
    value = Flag("calibration", "drift", tuple(sorted(reasons)), text, _REMEDY)
    add_label(episode.path, new_label("flag", value, None))
    return True


def flag_since(data: Path, drifted: Mapping[str, Drifted]) -> list[str]:
    """Returns the ids of the episodes that got a label. Opens none that is much older."""
    if not drifted:
        return []
    # An id begins with the take's start, which may lie long before its end.
    first_id = new_id(min(drift.good_ns for drift in drifted.values()) - _DAY_NS)
    flagged = []
    first_day = sealed_folder(data, first_id).parent
    days = [day for day in data.glob("episodes/*/") if day >= first_day]
    for path in sorted(path for day in days for path in day.glob("*/")):
        try:
            if path.name >= first_id and flag(Episode(path), drifted):
                flagged.append(path.name)
        except (RigError, OSError) as error:
            log.error("cannot send %s to review: %s", path.name, error)
    return flagged
